package health

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/gpufault"
	"github.com/gpuwarden/gpuwarden/internal/kernellog"
	"github.com/gpuwarden/gpuwarden/internal/text"
)

// refreshEvery keeps a lasting fault relevant to a pod that hangs.
const refreshEvery = 10 * time.Minute

// Scene is who was on a device when it faulted.
type Scene struct {
	// Holders held the GPU, or any GPU for an SXid. Only their identity is set.
	Holders []Holder
	// Owner is the pod of the process that the line names, or nil.
	Owner *v1alpha1.FaultPod
	// Outsider says that the process is known, and belongs to no known pod.
	Outsider bool
	// Unsure says that some pod holds a device that may be part of this GPU.
	Unsure bool
}

// Holder is a pod that held a GPU.
type Holder struct {
	Pod v1alpha1.FaultPod
	// Elsewhere says that its MIG instance is not the one that the line names.
	Elsewhere bool
}

// raiser returns the pod whose work raised the fault, if one can be named.
func (s Scene) raiser() *v1alpha1.FaultPod {
	if s.Owner != nil || s.Outsider || s.Unsure {
		return s.Owner
	}
	if near := s.pods(true); len(near) == 1 {
		return &near[0]
	}
	return nil
}

func (s Scene) pods(sameInstance bool) []v1alpha1.FaultPod {
	var pods []v1alpha1.FaultPod
	for _, holder := range s.Holders {
		if !sameInstance || !holder.Elsewhere {
			pods = append(pods, holder.Pod)
		}
	}
	return pods
}

// affected returns the pods that a line marks.
func affected(line kernellog.Line, severity gpufault.Severity, scene Scene) []v1alpha1.FaultPod {
	contained := line.Kind == gpufault.Xid && line.Code == XidContained
	switch raiser := scene.raiser(); {
	case severity == gpufault.SeverityUser && raiser == nil:
		return nil
	case severity == gpufault.SeverityUser || contained && scene.Owner != nil:
		return []v1alpha1.FaultPod{*raiser}
	}
	return scene.pods(contained)
}

func (l *Ledger) blame(f *v1alpha1.Fault, s Sighting, severity gpufault.Severity, scene Scene, counts bool) Change {
	change, raiser := Unchanged, scene.raiser()
	for _, pod := range affected(s.Line, severity, scene) {
		record := podRecord(f, pod.UID)
		if record == nil {
			if record = l.addPod(f, pod, s.At); record == nil {
				continue
			}
			change = Changed
		} else if counts && record.Ended == nil {
			// Moving the time past a pod's end would date its Event too late to count.
			record.Count++
			record.LastSeen.Time = latest(record.LastSeen.Time, s.At)
			change = max(change, Repeated)
		}
		if record.Severity == "" || severity == gpufault.SeverityCritical && record.Severity != severity {
			record.Severity, change = severity, Changed
		}
		if !record.Raised && raiser != nil && raiser.UID == pod.UID && s.Line.Kind == gpufault.Xid {
			record.Raised, change = true, Changed
		}
		if record.PID == 0 && scene.Owner != nil && scene.Owner.UID == pod.UID {
			record.PID, record.Process = s.Line.PID, text.Clip(s.Line.Process, 64)
		}
	}
	return change
}

func podRecord(f *v1alpha1.Fault, uid types.UID) *v1alpha1.FaultPod {
	for i := range f.Pods {
		if f.Pods[i].UID == uid {
			return &f.Pods[i]
		}
	}
	return nil
}

func (l *Ledger) addPod(f *v1alpha1.Fault, pod v1alpha1.FaultPod, at time.Time) *v1alpha1.FaultPod {
	if !l.roomForPod() {
		l.AddGap(v1alpha1.Gap{Cause: v1alpha1.GapTooManyFaults}, at, at)
		return nil
	}
	pod.Count, pod.FirstSeen, pod.LastSeen = 1, metav1.NewMicroTime(at), metav1.NewMicroTime(at)
	f.Pods = append(f.Pods, pod)
	return &f.Pods[len(f.Pods)-1]
}

// Extend ties each lasting fault to the pods that are on its device now, which
// holders gives. The GPU is still broken for a pod that starts later or hangs.
func (l *Ledger) Extend(now time.Time, holders func(kind gpufault.Kind, pci string) []Holder) Change {
	change := Unchanged
	for i := range l.Status.Faults {
		f := &l.Status.Faults[i]
		kind, pci, severity := l.lastingOn(f)
		if pci == "" {
			continue
		}
		for _, holder := range holders(kind, pci) {
			switch record := podRecord(f, holder.Pod.UID); {
			case holder.Pod.Ended != nil:
			case record == nil:
				if record = l.addPod(f, holder.Pod, now); record != nil {
					record.Severity, change = severity, Changed
				}
			case severity == gpufault.SeverityCritical && record.Severity != severity:
				record.Severity, change = severity, Changed
			case f.Kernel != nil && now.Sub(record.LastSeen.Time) >= refreshEvery:
				record.LastSeen, change = metav1.NewMicroTime(now), Changed
			}
		}
	}
	return change
}

// lastingOn returns the device that a fault keeps unusable, if there is one. A
// monitor's fault has no severity: its pods are recorded, but get no marks.
func (l *Ledger) lastingOn(f *v1alpha1.Fault) (kind gpufault.Kind, pci string, severity gpufault.Severity) {
	switch k := f.Kernel; {
	case !f.Fatal || f.StoreOnly || Dismissed(l.Releases, f.Episode):
	case k == nil:
		for _, gpu := range l.Status.GPUs {
			if sameDevice(f.Entities, []v1alpha1.Entity{{Type: EntityPCI, Value: gpu.PCI}, {Type: EntityUUID, Value: gpu.UUID}}) {
				return gpufault.Xid, gpu.PCI, ""
			}
		}
	case k.BootID == l.Boot.ID && k.Severity != gpufault.SeverityUser:
		return k.Kind, k.PCI, k.Severity
	}
	return "", "", ""
}

// NoteEnds records which pods have ended, as ended tells.
func (l *Ledger) NoteEnds(ended func(types.UID) (at time.Time, succeeded bool)) Change {
	change := Unchanged
	for f := range AllFaults(&l.Status) {
		for i := range f.Pods {
			if pod := &f.Pods[i]; pod.Ended == nil {
				if at, succeeded := ended(pod.UID); !at.IsZero() {
					pod.Ended, pod.Succeeded, change = new(metav1.NewTime(at)), succeeded, Changed
				}
			}
		}
	}
	return change
}

// Pods returns the UIDs of all pods that a fault was tied to.
func (l *Ledger) Pods() []types.UID {
	var uids []types.UID
	for f := range AllFaults(&l.Status) {
		for i := range f.Pods {
			uids = append(uids, f.Pods[i].UID)
		}
	}
	slices.Sort(uids)
	return slices.Compact(uids)
}

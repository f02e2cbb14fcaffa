package chaos

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/gpufault"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

const workloadLabel = "chaos.gpuwarden.io/workload"

// workload is a pod, or a Job whose two pods are a gang. It gets one attempt.
type workload struct {
	*attempt
	object client.Object
	size   int
	// doomed says that it gets a fault before it fails.
	doomed bool
}

func (r *run) startWorkload(h *host) bool {
	if h.workload != nil || r.reconnecting {
		return false
	}
	pod := r.NewPod(r.name("train"))
	pod.Spec.NodeName, pod.Labels = h.Name, map[string]string{workloadLabel: pod.Name}
	w := &workload{attempt: &attempt{}, object: pod, size: 1 + r.dice.IntN(2), doomed: r.dice.IntN(4) > 0}
	if w.size > 1 {
		w.object = gangOf(pod, w.size)
	}
	r.model.with(func() { r.model.attempts[pod.Name] = w.attempt })
	r.Must(r.Client.Create(r.Ctx(), w.object))
	h.workload = w
	return true
}

func gangOf(pod *corev1.Pod, size int) *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Annotations: map[string]string{"gpuwarden.io/gang": "true"}},
		Spec: batchv1.JobSpec{
			Parallelism: new(int32(size)), Completions: new(int32(size)), BackoffLimit: new(int32(0)),
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	}
}

// running returns a workload's pods, if they all run.
func (r *run) running(w *workload) (pods []scenario.Pod, ok bool) {
	if w == nil || w.failed {
		return nil, false
	}
	var list corev1.PodList
	r.Must(r.Client.List(r.Ctx(), &list, client.InNamespace(r.Namespace), client.MatchingLabels{workloadLabel: w.object.GetName()}))
	for i := range list.Items {
		if pod := &list.Items[i]; pod.Status.Phase == corev1.PodRunning {
			pods = append(pods, scenario.Pod{Pod: pod, Task: r.Fleet.Task(pod)})
		}
	}
	return pods, len(pods) == w.size
}

// faultOf returns the Xid that a host's workloads get. Neither holds the node.
func faultOf(h *host) (xid int, mark corev1.PodConditionType, blame gpufault.FailureKind) {
	if h.userFaults {
		return 31, v1alpha1.PodUserFault, "USER"
	}
	return 94, v1alpha1.PodHardwareFault, "SYSTEM"
}

func (r *run) faultWorkload(h *host) bool {
	w := h.workload
	if w == nil || !w.doomed || w.culprit != "" {
		return false
	}
	pods, ok := r.running(w)
	if !ok {
		return false
	}
	culprit := pick(r, pods)
	xid, _, blame := faultOf(h)
	r.model.with(func() {
		w.culprit, w.blame = culprit.Name, blame
		r.model.log(h.machine, strconv.Itoa(xid), false)
	})
	culprit.Task.Xid(xid)
	return true
}

// failWorkload waits for the agent to know of any fault: nothing ties a record to
// a pod that ended while the agent was down.
func (r *run) failWorkload(h *host) bool {
	w := h.workload
	pods, ok := r.running(w)
	if !ok || w.doomed && w.culprit == "" {
		return false
	}
	if i := slices.IndexFunc(pods, func(p scenario.Pod) bool { return p.Name == w.culprit }); i >= 0 {
		if _, mark, _ := faultOf(h); !slices.Contains(r.Marks(pods[i]), mark) || !r.allowed(func() bool { return isRecorded(r.model.healths[h.Name], pods[i]) }) {
			return false
		}
	}
	r.model.with(func() { w.failed = true })
	r.Exit(1, pods...)
	return true
}

func isRecorded(nh *v1alpha1.NodeHealth, pod scenario.Pod) bool {
	return slices.ContainsFunc(slices.Concat(nh.Status.Faults, nh.Status.History), func(f v1alpha1.Fault) bool {
		return slices.ContainsFunc(f.Pods, func(p v1alpha1.FaultPod) bool { return p.UID == pod.UID })
	})
}

// removeWorkload leaves the fault's record behind, which must bring no second Verdict.
func (r *run) removeWorkload(h *host) {
	if h.workload != nil && h.workload.failed {
		r.Must(r.Client.Delete(r.Ctx(), h.workload.object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
		h.workload = nil
	}
}

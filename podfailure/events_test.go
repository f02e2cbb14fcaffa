package podfailure_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuwarden/gpuwarden/gpufault"
	"github.com/gpuwarden/gpuwarden/podfailure"
)

type event = eventsv1.Event

// reported returns a trustworthy Event about the pod named p.
func reported(code int, offset time.Duration) event {
	return event{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "e", CreationTimestamp: at(offset)},
		Regarding:  corev1.ObjectReference{Kind: "Pod", Namespace: "ns", Name: "p", UID: "p-uid"},
		Reason:     "GPUXidError", ReportingInstance: "node", Note: gpufault.Fault{Code: code, Node: "elsewhere"}.Message(),
	}
}

func TestAnchor(t *testing.T) {
	seen := t0.Add(time.Hour)
	for name, tc := range map[string]struct {
		pod  *corev1.Pod
		want time.Time
	}{
		"the last main container to end": {
			pod("p", "Failed", containers(ended("a", 1, "", -time.Hour), ended("b", 1, "", 0), ended("c", 1, "", -time.Minute)), deleted(time.Minute)), t0,
		},
		"else the deletion": {pod("p", "Running", running("a"), deleted(0)), t0.Add(30 * time.Second)},
		"else the caller's time, and no other container's": {pod("p", "Failed", running("a"), func(p *corev1.Pod) {
			p.Status.StartTime = new(at(-time.Hour))
			p.Status.InitContainerStatuses = []corev1.ContainerStatus{ended("i", 0, "", 0)}
			p.Status.EphemeralContainerStatuses = []corev1.ContainerStatus{ended("e", 0, "", 0)}
			p.Status.ContainerStatuses[0].LastTerminationState = ended("a", 1, "", 0).State
			p.Status.ContainerStatuses[0].State.Terminated = &corev1.ContainerStateTerminated{ExitCode: 137}
		}), seen},
	} {
		t.Run(name, func(t *testing.T) { same(t, "Anchor()", tc.want, podfailure.Anchor(tc.pod, seen)) })
	}
	before := time.Now()
	if got := podfailure.Anchor(pod("p", "Failed"), time.Time{}); got.Before(before) || got.After(time.Now()) {
		t.Errorf("Anchor() with no time at all = %v, want now", got)
	}
}

func TestTrust(t *testing.T) {
	gone := func(p *corev1.Pod) { p.UID, p.Spec.NodeName = "", "" }
	for name, tc := range map[string]struct {
		edit func(*corev1.Pod, *event)
		want int
	}{
		"the note's own node plays no part":    {func(*corev1.Pod, *event) {}, 1},
		"the reason need not match the kind":   {func(_ *corev1.Pod, e *event) { e.Reason = "GPUSXidError" }, 1},
		"another reason":                       {func(_ *corev1.Pod, e *event) { e.Reason = "GpuXidError" }, 0},
		"an earlier pod of that name":          {func(_ *corev1.Pod, e *event) { e.Regarding.UID = "old" }, 0},
		"no UID":                               {func(_ *corev1.Pod, e *event) { e.Regarding.UID = "" }, 0},
		"another kind":                         {func(_ *corev1.Pod, e *event) { e.Regarding.Kind = "Node" }, 0},
		"another name":                         {func(_ *corev1.Pod, e *event) { e.Regarding.Name = "q" }, 0},
		"another namespace":                    {func(_ *corev1.Pod, e *event) { e.Regarding.Namespace = "other" }, 0},
		"another node, whatever the host says": {func(_ *corev1.Pod, e *event) { e.ReportingInstance, e.DeprecatedSource.Host = "other", "node" }, 0},
		"the host stands in for no instance":   {func(_ *corev1.Pod, e *event) { e.ReportingInstance, e.DeprecatedSource.Host = "", "node" }, 1},
		"no reporting node":                    {func(_ *corev1.Pod, e *event) { e.ReportingInstance = "" }, 0},
		"a note with no fault":                 {func(_ *corev1.Pod, e *event) { e.Note = "Xid 79" }, 0},
		"a note at the limit":                  {func(_ *corev1.Pod, e *event) { e.Note = fmt.Sprintf("%*s", podfailure.MaxNote, e.Note) }, 1},
		"a longer one":                         {func(_ *corev1.Pod, e *event) { e.Note = fmt.Sprintf("%*s", podfailure.MaxNote+1, e.Note) }, 0},
		"a pod that was never scheduled":       {func(p *corev1.Pod, e *event) { p.Spec.NodeName, e.ReportingInstance = "", "" }, 0},
		"a vanished pod goes by its name":      {func(p *corev1.Pod, _ *event) { gone(p) }, 1},
		"yet its Event needs some UID":         {func(p *corev1.Pod, e *event) { gone(p); e.Regarding.UID = "" }, 0},
		"and its node counts if it is known":   {func(p *corev1.Pod, _ *event) { p.UID, p.Spec.NodeName = "", "other" }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			p, e := pod("p", "Failed"), reported(79, 0)
			tc.edit(p, &e)
			same(t, "faults", tc.want, len(podfailure.Observations(p, []event{e})))
		})
	}
}

func TestObservedTimes(t *testing.T) {
	micro := func(offset time.Duration) metav1.MicroTime { return metav1.NewMicroTime(t0.Add(offset)) }
	for name, tc := range map[string]struct {
		edit        func(*event)
		first, last time.Duration
	}{
		"creation stands in for both":    {func(*event) {}, 0, 0},
		"the event time, though earlier": {func(e *event) { e.EventTime, e.DeprecatedFirstTimestamp = micro(-5), at(-9) }, -5, -5},
		"the older API's times":          {func(e *event) { e.DeprecatedFirstTimestamp, e.DeprecatedLastTimestamp = at(-9), at(9) }, -9, 9},
		"a series moves only the last":   {func(e *event) { e.EventTime, e.Series = micro(1), &eventsv1.EventSeries{LastObservedTime: micro(7)} }, 1, 7},
		"the latest of all is what lasts": {func(e *event) {
			e.DeprecatedLastTimestamp, e.Series = at(9), &eventsv1.EventSeries{LastObservedTime: micro(7)}
		}, 0, 9},
	} {
		t.Run(name, func(t *testing.T) {
			e := reported(79, 0)
			tc.edit(&e)
			same(t, "Observations()", []gpufault.Observation{{
				Fault:   gpufault.Fault{Code: 79, Node: "elsewhere"}.WithDefaults(),
				Created: t0, First: t0.Add(tc.first), Last: t0.Add(tc.last), Pod: "p", Event: "e",
			}}, podfailure.Observations(pod("p", "Failed"), []event{e}))
		})
	}
}

func TestClassify(t *testing.T) {
	exit1 := pod("p", "Failed", exited("a", 1, "Error"))
	for name, tc := range map[string]struct {
		pod    *corev1.Pod
		events []event
		want   string
	}{
		"a running pod has no verdict":        {pod("p", "Running"), []event{reported(79, 0)}, ""},
		"the older Event decides":             {exit1, []event{reported(48, 0), reported(79, -time.Second)}, "SYSTEM GpuFallenOffBus"},
		"a stale fault does not count":        {exit1, []event{reported(79, -time.Hour)}, "USER Error"},
		"nor does one after the failure":      {exit1, []event{reported(79, time.Hour)}, "USER Error"},
		"a kill after a user fault":           {pod("p", "Failed", exited("a", 137, "Error")), []event{reported(31, 0)}, "USER GpuXidError"},
		"a shutdown after a user fault":       {pod("p", "Failed", reason("NodeShutdown"), exited("a", 137, "Error")), []event{reported(31, 0)}, "SYSTEM NodeShutdown"},
		"an eviction is judged when it shows": {pod("p", "Failed", reason("Evicted")), []event{reported(79, time.Hour)}, "SYSTEM GpuFallenOffBus"},
	} {
		t.Run(name, func(t *testing.T) {
			got := ""
			if verdict, ok := podfailure.Classify(tc.pod, tc.events, t0.Add(time.Hour)); ok {
				got = string(verdict.Kind) + " " + verdict.Code
			}
			same(t, "Classify()", tc.want, got)
		})
	}
}

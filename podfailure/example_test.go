package podfailure_test

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"

	"github.com/gpuwarden/gpuwarden/gpufault"
	"github.com/gpuwarden/gpuwarden/podfailure"
)

// fetch stands in for an executor's own client: a pod that exited 1 after an
// Xid 79, and the Events of its namespace.
func fetch() (*corev1.Pod, []eventsv1.Event) {
	return fails("p", 0), []eventsv1.Event{reported(79, -time.Second)}
}

// All that an executor does when a pod's status changes.
func Example() {
	budget := gpufault.NewBudget(0) // kept for the life of the task

	pod, events := fetch()
	verdict, failed := podfailure.Classify(pod, events, time.Now())
	if !failed {
		return
	}
	verdict, budget = budget.Spend(verdict)
	fmt.Println(verdict.Kind, verdict.Code, "retry:", verdict.Retryable, "free retries left:", budget.System)
	// Output: SYSTEM GpuFallenOffBus retry: true free retries left: 29
}

// The pod that fails first is often only the first to notice.
func ExampleAttempts() {
	culprit, events := fetch()
	var children []podfailure.Child
	for _, pod := range []*corev1.Pod{fails("peer", -time.Second), culprit} {
		children = append(children, podfailure.Child{Pod: pod, Observations: podfailure.Observations(pod, events), Seen: time.Now()})
	}
	for _, attempt := range podfailure.Attempts(children, nil) {
		fmt.Println(attempt.Verdict.Code, "first:", attempt.First.Name, "culprit:", attempt.Culprit.Name)
	}
	// Output: GpuFallenOffBus first: peer culprit: p
}

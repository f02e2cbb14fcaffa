// Package eviction removes the pods that hang on a held GPU, for rulesets that ask.
package eviction

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/gpufault"
	"github.com/gpuwarden/gpuwarden/internal/config"
	"github.com/gpuwarden/gpuwarden/internal/kube"
	"github.com/gpuwarden/gpuwarden/podfailure"
)

type action int

const (
	leave action = iota
	evict
	forceDelete
)

// decide says what to do with a pod on a held GPU, or how long to wait.
func decide(pod *corev1.Pod, record *v1alpha1.FaultPod, hold v1alpha1.Hold, cfg *config.Evict, now time.Time) (action, time.Duration) {
	owner, _ := podfailure.ControllerOf(pod)
	// These would come straight back to the node.
	if owner.Kind == "DaemonSet" || owner.Kind == "Node" || podfailure.FinishedWork(pod) {
		return leave, 0
	}
	if pod.DeletionTimestamp != nil {
		// What is left of a force-deleted pod belongs to its finalizers.
		if cfg.ForceDeleteAfter == nil || kube.Ended(pod) && pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0 {
			return leave, 0
		}
		return once(forceDelete, pod.DeletionTimestamp.Add(time.Duration(*cfg.ForceDeleteAfter)), now)
	}
	// Evicting first would spend the retry. The mark's own event brings us back.
	unmarked := record.Severity == gpufault.SeverityCritical &&
		kube.TrueCondition(pod, v1alpha1.PodHardwareFault) == nil && kube.TrueCondition(pod, v1alpha1.PodRetriesSpent) == nil
	// A pod that came after the hold tolerates it on purpose, as a test does.
	if kube.Ended(pod) || unmarked || pod.CreationTimestamp.After(hold.Since.Time) {
		return leave, 0
	}
	return once(evict, hold.Since.Add(time.Duration(cfg.After)), now)
}

func once(a action, due, now time.Time) (action, time.Duration) {
	if now.Before(due) {
		return leave, due.Sub(now)
	}
	return a, 0
}

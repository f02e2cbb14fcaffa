package podfailure_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// t0 is when a test's first pod fails.
var t0 = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func at(offset time.Duration) metav1.Time { return metav1.NewTime(t0.Add(offset)) }

type option func(*corev1.Pod)

// pod returns a pod that has been on its node for five hours.
func pod(name string, phase corev1.PodPhase, options ...option) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name + "-uid"), CreationTimestamp: at(-5 * time.Hour)},
		Spec:       corev1.PodSpec{NodeName: "node"},
		Status:     corev1.PodStatus{Phase: phase},
	}
	for _, o := range options {
		o(p)
	}
	return p
}

func ended(name string, exit int32, reason string, offset time.Duration) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: name, State: corev1.ContainerState{
		Terminated: &corev1.ContainerStateTerminated{ExitCode: exit, Reason: reason, Message: "log", FinishedAt: at(offset)},
	}}
}

func containers(statuses ...corev1.ContainerStatus) option {
	return func(p *corev1.Pod) {
		for _, status := range statuses {
			p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: status.Name})
			p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, *status.DeepCopy())
		}
	}
}

func exited(name string, exit int32, reason string) option {
	return containers(ended(name, exit, reason, 0))
}

func running(name string) option { return containers(corev1.ContainerStatus{Name: name}) }

func annotated(key, value string) option {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

func primary(name string) option { return annotated("primary_container_name", name) }

func reason(reason string) option {
	return func(p *corev1.Pod) { p.Status.Reason, p.Status.Message = reason, "why" }
}

// deleted asks for the pod's deletion at offset, with 30 seconds' grace.
func deleted(offset time.Duration) option {
	return func(p *corev1.Pod) {
		p.DeletionTimestamp, p.DeletionGracePeriodSeconds = new(at(offset+30*time.Second)), new(int64(30))
	}
}

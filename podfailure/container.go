package podfailure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	primaryAnnotation = "primary_container_name"
	defaultAnnotation = "kubectl.kubernetes.io/default-container"
)

// FinishedWork reports whether a pod did what it was for. Its sidecars may
// still be running.
func FinishedWork(pod *corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodRunning {
		return pod.Status.Phase == corev1.PodSucceeded
	}
	unfinished := func(c corev1.ContainerStatus) bool {
		return c.State.Terminated == nil || c.State.Terminated.ExitCode != 0
	}
	if primary := containerStatus(pod, declaredPrimary(pod)); primary != nil {
		return !unfinished(*primary)
	}
	return len(pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(pod.Status.ContainerStatuses, unfinished)
}

func declaredPrimary(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[primaryAnnotation], pod.Annotations[defaultAnnotation])
}

func primaryName(pod *corev1.Pod) string {
	switch declared := declaredPrimary(pod); {
	case declared != "":
		return declared
	case hasContainer(pod, pod.Name) || containerStatus(pod, pod.Name) != nil:
		return pod.Name
	case len(pod.Spec.Containers) > 0:
		return pod.Spec.Containers[0].Name
	case len(pod.Status.ContainerStatuses) > 0:
		return pod.Status.ContainerStatuses[0].Name
	}
	return ""
}

func hasContainer(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name })
}

func containerStatus(pod *corev1.Pod, name string) *corev1.ContainerStatus {
	for i := range pod.Status.ContainerStatuses {
		if pod.Status.ContainerStatuses[i].Name == name {
			return &pod.Status.ContainerStatuses[i]
		}
	}
	return nil
}

func oomKilled(end *corev1.ContainerStateTerminated) bool {
	return strings.Contains(end.Reason, codeOOMKilled)
}

// killed reports a SIGKILL: 128+9, or -9 as an unsigned byte.
func killed(end *corev1.ContainerStateTerminated) bool {
	return end.ExitCode == 137 || end.ExitCode == 247
}

func describe(name string, end *corev1.ContainerStateTerminated) string {
	if end.ExitCode == 0 {
		return fmt.Sprintf("\r\n[%s] terminated with ExitCode 0.", name)
	}
	return describeExit(name, end)
}

func describeExit(name string, end *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("\r\n[%s] terminated with exit code (%d). Reason [%s]. Message: \n%s.", name, end.ExitCode, end.Reason, end.Message)
}

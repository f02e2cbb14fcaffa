package limits_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/test/scenario"
)

// The API server limits a note to 1 KiB, but not the message of an old-style Event,
// which is read as its note.
func TestEventNote(t *testing.T) {
	const limit = 4 << 10
	s := begin(t)
	pod := s.RunPod("p")
	s.node.Log(s.node.GPUs[1].Xid(119, 0))
	s.AwaitTaints(s.node.Name, scenario.GPUTaint)
	config := rest.CopyConfig(s.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: emitter, Groups: []string{"system:masters"}}
	asEmitter, err := client.New(config, client.Options{})
	s.Must(err)
	// Of several hardware faults, the first would decide the verdict.
	for i, size := range []int{1 << 20, 1 << 20, limit + 1, limit} {
		s.Must(asEmitter.Create(s.Ctx(), &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: s.Namespace, Name: fmt.Sprint("event-", i)},
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: s.Namespace, Name: pod.Name, UID: pod.UID},
			Type:           "Warning", Reason: "GPUXidError", Source: corev1.EventSource{Host: s.node.Name},
			Message: padded(fmt.Sprintf("[gpu-health] xid=79 pid=%d gpu_uuid=", size), "x", size),
		}))
	}
	s.awaitControllerLog("note is over 4 KiB")
	s.Exit(1, pod)
	scenario.Equal(s.Scenario, "the size of the note that counted", limit, s.AwaitVerdicts(1, nil)[0].Fault.PID)
	s.AwaitTaints(s.node.Name, scenario.GPUTaint)
}

func TestAgentsOwnNoteFits(t *testing.T) {
	s := begin(t)
	pod := s.RunPod("p")
	s.node.Log(strings.Replace(pod.Task.GPUs[0].Xid(79, pod.Task.PID), "python3", strings.Repeat("\xffx", 4000), 1))
	s.Contains(s.AwaitEvents(pod, 1)[0].Note, "xid=79", "process=")
}

package distributed_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/test/scenario"
	"github.com/gpuwarden/gpuwarden/test/sim"
)

// BenchmarkPeerRace measures how soon after the kernel line a peer in another Job
// can fail, and the restart still be free. A negative delay fails it first.
func BenchmarkPeerRace(b *testing.B) {
	for _, delay := range []time.Duration{-1500 * time.Millisecond, -300 * time.Millisecond, 0, 250 * time.Millisecond} {
		b.Run(fmt.Sprint(delay), func(b *testing.B) {
			free := 0
			for b.Loop() {
				s := scenario.New(b)
				s.Nodes(sim.NodeOptions{GPUs: 16}, "a")
				jobSet := s.Example("jobset.yaml")
				pods := s.AwaitRunning(16, attempt(0))
				// This also outlasts the Job controller's batching of the pods' starts,
				// which would otherwise fold the failure into an earlier pass.
				time.Sleep(2500 * time.Millisecond)
				steps := []func(){func() { pods[15].Task.Xid(79) }, func() { s.Exit(1, pods[0]) }}
				if delay < 0 {
					slices.Reverse(steps)
				}
				steps[0]()
				time.Sleep(delay.Abs())
				steps[1]()
				decided := scenario.Until(s, jobSet, "it has restarted or failed", func(u *unstructured.Unstructured) bool {
					state, _, _ := unstructured.NestedString(u.Object, "status", "terminalState")
					return state != "" || scenario.Status(u, "restarts") > 0
				})
				free += int(scenario.Status(decided, "restarts"))
				s.Must(s.Client.Delete(s.Ctx(), jobSet, client.PropagationPolicy("Background")))
			}
			b.ReportMetric(float64(free)/float64(b.N), "free/op")
		})
	}
}

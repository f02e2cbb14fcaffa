package limits_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/test/scenario"
	"github.com/gpuwarden/gpuwarden/test/sim"
)

func hasGap(cause v1alpha1.GapCause) func(v1alpha1.NodeHealthStatus) bool {
	return func(status v1alpha1.NodeHealthStatus) bool {
		return slices.ContainsFunc(status.Gaps, func(gap v1alpha1.Gap) bool { return gap.Cause == cause })
	}
}

func TestKernelRecord(t *testing.T) {
	const limit = 16 << 10
	s := beginHeld(t)
	// The next record has sequence number 1, and this one would free the node.
	recovery := "4,1,1,-;" + s.node.GPUs[0].XidSaying(154, 0, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)")
	s.node.LogRaw(padded(recovery, " ", limit+1))
	s.awaitStatus("it notes a gap", hasGap(v1alpha1.GapMalformed))

	// A line with no end in sight, of more than the agent may hold.
	kmsg, err := os.OpenFile(filepath.Join(s.node.Root, "dev/kmsg"), os.O_WRONLY, 0)
	s.Must(err)
	defer kmsg.Close()
	megabyte := []byte(strings.Repeat("x", 1<<20))
	for range 256 {
		_, err := kmsg.Write(megabyte)
		s.Must(err)
	}
	s.node.LogRaw("")
	s.stillHeld()

	s.node.LogRaw(padded("4,2,1,-;"+s.node.GPUs[1].Xid(48, 0), "x", limit))
	status := s.AwaitFaults(s.node.Name, "119", "79", "48").Status
	scenario.Equal(s.Scenario, "records skipped", 2, status.Gaps[0].Records)
}

func TestKernelFaultsOfANode(t *testing.T) {
	const limit = 128
	s := beginHeld(t)
	first := s.status().Faults[0].Episode
	raise := func(code, from, to int) {
		for i := from; i < to; i++ {
			s.node.Log(sim.GPU{PCI: fmt.Sprintf("%04x:01:00.0", i)}.Xid(code, 0))
		}
	}
	raise(92, 1, 2000)
	raise(79, 1, limit)
	s.AwaitHolds(s.node.Name, slices.Repeat([]v1alpha1.HoldState{v1alpha1.HoldActive}, limit)...)
	scenario.Equal(s.Scenario, "gaps at the limit", nil, s.status().Gaps)

	raise(79, limit, 10_000)
	status := s.awaitStatus("it notes a gap", hasGap(v1alpha1.GapTooManyFaults))
	scenario.Equal(s.Scenario, "faults", limit, len(status.Faults))
	scenario.Equal(s.Scenario, "the oldest", first, status.Faults[0].Episode)
	s.AwaitCondition(s.node.Name, v1alpha1.CheckXid, corev1.ConditionTrue)
	s.AwaitTaints(s.node.Name, scenario.GPUTaint)
}

func TestHistory(t *testing.T) {
	const limit = 64
	s := beginHeld(t)
	gpu := s.node.GPUs[1]
	s.node.Log(gpu.Xid(120, 0), gpu.XidSaying(154, 0, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"))
	s.awaitStatus("a hold is history", func(status v1alpha1.NodeHealthStatus) bool { return len(status.History) == 1 })

	// Each pair of events makes one entry.
	total := 1
	for _, pairs := range []int{limit - 1, 1, 128, 128, 128} {
		var events []*event
		for range pairs {
			events = append(events, mild("flap"), &event{Agent: "monitor", CheckName: "Check", IsHealthy: true})
		}
		s.Must(s.send(events...))
		total += pairs
		history := s.status().History
		scenario.Equal(s.Scenario, "entries", min(total, limit), len(history))
		scenario.Equal(s.Scenario, "the entry that held the node", []string{"120"}, history[0].Codes)
	}
	s.stillHeld()
}

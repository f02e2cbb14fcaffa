// Package limits_test takes each input to its limit and past it. Every test
// starts from a held node, which must stay held, and ends by checking the memory
// and processor time that the real binary took.
package limits_test

import (
	"context"
	"debug/buildinfo"
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/test/cluster"
	"github.com/gpuwarden/gpuwarden/test/scenario"
	"github.com/gpuwarden/gpuwarden/test/sim"
)

// emitter may write fault Events.
const emitter = "system:serviceaccount:flyte:gpu-health"

func TestMain(m *testing.M) {
	scenario.Main(m, func(ctx context.Context, w *scenario.World) error {
		return errors.Join(w.InstallCertifications(), w.Install(ctx, "eventEmitters: ["+emitter+"]", costlyRules))
	})
}

// allowance is what a process may take in one test. Processor time, unlike the
// clock's, hardly depends on what else the machine is doing.
type allowance struct{ peakMiB, cpuSeconds float64 }

// Each is three quarters or less of the chart's limit on memory.
var (
	agentAllowance      = allowance{peakMiB: 96, cpuSeconds: 5}
	controllerAllowance = allowance{peakMiB: 384, cpuSeconds: 10}
)

// raced reports whether the binary has the race detector. Go's manual says that it
// takes up to 10 times the memory and 20 times the time.
func raced(t *testing.T) bool {
	t.Helper()
	info, err := buildinfo.ReadFile(os.Getenv(cluster.EnvBinary))
	if err != nil {
		t.Fatal(err)
	}
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func (a allowance) scaled(t *testing.T) allowance {
	if raced(t) {
		return allowance{a.peakMiB * 10, a.cpuSeconds * 20}
	}
	return a
}

// meter holds a daemon to an allowance from now until the test ends. It must not die.
func (a allowance) meter(t *testing.T, who string, daemon *sim.Daemon) {
	t.Helper()
	usage := func() (peakMiB, cpuSeconds float64) {
		process, err := procfs.NewProc(daemon.PID())
		if err != nil {
			t.Fatalf("the %s has died: %v", who, err)
		}
		status, statusErr := process.NewStatus()
		stat, statErr := process.Stat()
		if err := errors.Join(statusErr, statErr); err != nil {
			t.Fatal(err)
		}
		return float64(status.VmHWM >> 20), stat.CPUTime()
	}
	_, before := usage()
	t.Cleanup(func() {
		peak, after := usage()
		t.Logf("the %s peaked at %.0f MiB and took %.1f s", who, peak, after-before)
		if a := a.scaled(t); peak > a.peakMiB || after-before > a.cpuSeconds {
			t.Errorf("the %s may take only %.0f MiB and %.0f s", who, a.peakMiB, a.cpuSeconds)
		}
	})
}

// trial is a scenario with one node. Trials run one at a time, so that each
// answers for what the controller takes.
type trial struct {
	*scenario.Scenario
	node *sim.Node
}

func begin(t *testing.T) trial {
	t.Helper()
	s := scenario.New(t)
	node := s.Node()
	agentAllowance.meter(t, "agent", node.Daemons()[0])
	controllerAllowance.meter(t, "controller", s.System.Daemons()[0])
	return trial{s, node}
}

// beginHeld starts a trial whose node is held for Xid 119 on its first GPU.
func beginHeld(t *testing.T) trial {
	t.Helper()
	s := begin(t)
	s.node.Log(s.node.GPUs[0].Xid(119, 0))
	s.AwaitHolds(s.node.Name, v1alpha1.HoldActive)
	return s
}

func (s trial) status() v1alpha1.NodeHealthStatus {
	return scenario.Now(s.Scenario, scenario.HealthObject(s.node.Name)).Status
}

func (s trial) awaitStatus(what string, ok func(v1alpha1.NodeHealthStatus) bool) v1alpha1.NodeHealthStatus {
	s.T.Helper()
	return scenario.Until(s.Scenario, scenario.HealthObject(s.node.Name), what, func(nh *v1alpha1.NodeHealth) bool { return ok(nh.Status) }).Status
}

// stillHeld checks the hold of beginHeld. It raises another fault first, so that
// agent and controller have both been through all that came before.
func (s trial) stillHeld() {
	s.T.Helper()
	s.node.Log(s.node.GPUs[1].Xid(79, 0))
	s.AwaitHolds(s.node.Name, v1alpha1.HoldActive, v1alpha1.HoldActive)
	s.AwaitTaints(s.node.Name, scenario.GPUTaint)
}

func (s trial) awaitControllerLog(part string) {
	s.T.Helper()
	s.Await(func() error {
		log, err := os.ReadFile(s.Log("gpuwarden-controller-system"))
		return errors.Join(err, scenario.Unless(strings.Contains(string(log), part), "the controller has not logged %q", part))
	})
}

// padded returns text at exactly size bytes.
func padded(text, filler string, size int) string {
	return text + strings.Repeat(filler, size-len(text))
}

// Package kernel_test runs the agent on a real kernel's /dev/kmsg, under QEMU.
// Only the guest writes to a kernel log, and only to its own.
package kernel_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/kernellog"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

// The guest has no driver, so its Xids come from user space and need this flag.
const acceptUser = "--accept-user-records"

func TestMain(m *testing.M) {
	scenario.Main(m, func(ctx context.Context, w *scenario.World) error { return w.Install(ctx) })
}

// xid asks for facility 0, the kernel's own, at the level of a warning.
func xid(code int) string {
	return fmt.Sprintf("<4>NVRM: Xid (PCI:0000:3b:00): %d, pid=0, made up", code)
}

func (m *machine) newest() kernellog.Record {
	records := m.records()
	return records[len(records)-1]
}

// awaitStored waits until the stored cursor covers a record.
func (m *machine) awaitStored(record kernellog.Record) v1alpha1.NodeHealthStatus {
	m.T.Helper()
	return scenario.Until(m.Scenario, scenario.HealthObject(m.Namespace), fmt.Sprint("its cursor is past ", record.Sequence), func(nh *v1alpha1.NodeHealth) bool {
		return nh.Status.Cursor != nil && nh.Status.Cursor.Next > record.Sequence
	}).Status
}

// raise writes an Xid, and returns the status that covers it.
func (m *machine) raise(code int) v1alpha1.NodeHealthStatus {
	m.T.Helper()
	m.write(xid(code))
	return m.awaitStored(m.find(code))
}

// find returns the latest record of an Xid.
func (m *machine) find(code int) kernellog.Record {
	m.T.Helper()
	for _, record := range slices.Backward(m.records()) {
		if "<4>"+record.Message == xid(code) {
			return record
		}
	}
	m.T.Fatalf("the log has no Xid %d", code)
	return kernellog.Record{}
}

func (m *machine) expectCounts(status v1alpha1.NodeHealthStatus, want map[int]int64) {
	m.T.Helper()
	got := map[int]int64{}
	for _, f := range status.Faults {
		got[f.Kernel.Code] += f.Count
	}
	scenario.Equal(m.Scenario, "the count of each code", want, got)
}

func TestReaderReplaysFromBoot(t *testing.T) {
	m := boot(t)
	const awkward = "tab\t, newline\n, \\x41 and \xff"
	m.write(awkward, strings.Repeat("\x01", 900))
	records := m.records()
	t.Log(len(records), "records from", records[0].Message)
	m.Contains(records[0].Message, "Linux version")
	var fromUser []string
	for i, record := range records {
		scenario.Equal(m.Scenario, "sequence", int64(i), record.Sequence)
		if record.Facility != 0 {
			fromUser = append(fromUser, record.Message)
		}
	}
	scenario.Equal(m.Scenario, "the records that are not the kernel's", []string{awkward, strings.Repeat("\x01", 900)}, fromUser)
}

func TestUserSpaceRaisesNoFaultByDefault(t *testing.T) {
	m := boot(t)
	m.write(xid(79))
	forged := m.find(79)
	scenario.Equal(m.Scenario, "the facility that the kernel gave it", 1, forged.Facility)
	m.startAgent()
	m.expectCounts(m.awaitStored(forged), map[int]int64{})

	// An agent stores its cursor only with a change, so have the NodeHealth made anew.
	m.write(xid(119))
	forged = m.find(119)
	m.Await(func() error {
		nh := scenario.Now(m.Scenario, scenario.HealthObject(m.Namespace))
		if nh.Status.Cursor != nil && nh.Status.Cursor.Next <= forged.Sequence {
			m.Must(client.IgnoreNotFound(m.Client.Delete(m.Ctx(), nh)))
		}
		return scenario.Unless(nh.Status.Cursor != nil && nh.Status.Cursor.Next > forged.Sequence, "the cursor is %+v", nh.Status.Cursor)
	})
	m.expectCounts(m.awaitStored(forged), map[int]int64{})

	m.call("Signal", syscall.SIGKILL)
	m.startAgent(acceptUser)
	m.expectCounts(m.raise(48), map[int]int64{48: 1})
}

func TestRestartGoesOnFromTheCursor(t *testing.T) {
	m := boot(t)
	before := time.Now()
	m.write(xid(79))
	m.startAgent(acceptUser)
	replayed := m.awaitStored(m.find(79))
	m.expectCounts(replayed, map[int]int64{79: 1})
	if first := replayed.Faults[0].FirstSeen; first.Sub(before).Abs() > time.Minute {
		t.Errorf("a record of %v is dated %v", before, first)
	}
	m.expectCounts(m.raise(119), map[int]int64{79: 1, 119: 1})

	m.call("Signal", syscall.SIGKILL)
	m.write(xid(119), xid(48))
	m.startAgent(acceptUser)
	status := m.awaitStored(m.find(48))
	m.expectCounts(status, map[int]int64{79: 1, 119: 2, 48: 1})
	scenario.Equal(m.Scenario, "episode", replayed.Faults[0].Episode, status.Faults[0].Episode)
	scenario.Equal(m.Scenario, "gaps", nil, status.Gaps)
}

// A read gives EPIPE once the kernel has overwritten the record that it was at.
func TestOverrunIsAGapAndReadingGoesOn(t *testing.T) {
	m := boot(t)
	m.startAgent(acceptUser)
	stored := m.raise(79).Cursor.Next
	m.call("Signal", syscall.SIGSTOP)
	unread := m.newest().Sequence + 1
	var flood []string
	for i := range 20_000 {
		flood = append(flood, "<6>noise "+strconv.Itoa(i))
	}
	m.write(append(flood, xid(119))...)
	oldest := m.records()[0].Sequence
	m.call("Signal", syscall.SIGCONT)

	status := m.awaitStored(m.find(119))
	m.expectCounts(status, map[int]int64{79: 1, 119: 1})
	// The two are equal unless the kernel has logged something of its own meanwhile.
	least, most := oldest-unread, m.records()[0].Sequence-stored
	if gaps := status.Gaps; len(gaps) != 1 || gaps[0].Cause != v1alpha1.GapOverrun || gaps[0].Records < least || gaps[0].Records > most {
		t.Fatalf("the gaps are %+v, want an overrun of %d to %d records", gaps, least, most)
	}
	t.Log(status.Gaps[0].Records, "records were lost")
	if console := m.console(); strings.Contains(console, "reading the kernel log") {
		t.Errorf("the agent took the overrun for a failure:\n%s", console)
	}
}

func TestGuestRefusesAnUnmarkedKernel(t *testing.T) {
	m := powerOn(t, "")
	m.Await(func() error {
		return scenario.Unless(strings.Contains(m.console(), "refusing to run"), "the console says:\n%s", m.console())
	})
}

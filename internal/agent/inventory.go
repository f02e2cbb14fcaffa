package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/health"
)

const (
	inventoryEvery = 2 * time.Second
	// rereadEvery is long because each read of a GPU with no UUID logs a kernel line.
	rereadEvery = time.Minute
)

// awaitInventory starts following the driver's list of GPUs, and waits a moment
// for the first. Nothing waits for its end: a sick driver can block a read for good.
func (a *agent) awaitInventory(ctx context.Context) {
	first := newSignal()
	go func() {
		known := map[string]reading{}
		for {
			known = a.readInventory(known)
			first.raise()
			if !a.pause(ctx, inventoryEvery, nil) {
				return
			}
		}
	}()
	a.pause(ctx, inventoryEvery, first)
}

type reading struct {
	gpu v1alpha1.GPU
	at  time.Time
}

// readInventory reads only the GPUs that are new or still lack a UUID.
func (a *agent) readInventory(before map[string]reading) map[string]reading {
	addresses, problem := a.Procfs.Addresses()
	now := map[string]reading{}
	var gpus []v1alpha1.GPU
	for _, address := range addresses {
		r, known := before[address]
		if !known || r.gpu.UUID == "" && a.clock.Since(r.at) > rereadEvery {
			var err error
			if r.gpu, err = a.Procfs.GPU(address); err != nil {
				problem = err
			} else {
				r.at = a.clock.Now()
			}
		}
		now[address], gpus = r, append(gpus, r.gpu)
	}
	if problem != nil {
		problem = fmt.Errorf("reading the driver's GPUs: %w; the driver is not loaded, or --host-proc is not the host's /proc", problem)
	}
	driver, partitioned := a.Procfs.Driver(), a.Procfs.Partitioned()
	s := a.state
	s.update(func(now time.Time) health.Change {
		s.tracker.SetPartitioned(partitioned)
		change := s.ledger.SetGPUs(gpus, driver)
		if change == health.Changed {
			s.revisit(now)
		}
		return max(change, s.setProblem(v1alpha1.ProblemDriver, problem))
	})
	return now
}

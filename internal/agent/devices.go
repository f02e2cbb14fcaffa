package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwarden/gpuwarden/api/v1alpha1"
	"github.com/gpuwarden/gpuwarden/internal/attribution"
	"github.com/gpuwarden/gpuwarden/internal/health"
)

const (
	listEvery   = 10 * time.Second
	listTimeout = 5 * time.Second
	// listSpacing keeps well under the kubelet's limit of 100 calls a second.
	listSpacing = 50 * time.Millisecond
	// catchUpTimeout is the longest that a slow kubelet can delay a fault.
	catchUpTimeout = 250 * time.Millisecond
	slicesEvery    = 10 * time.Minute
)

// allocationPoller keeps the state's view of who holds which device current.
type allocationPoller struct {
	*agent

	mu sync.Mutex
	// asked and answered number the calls, so that a slow answer cannot undo a later one.
	asked, answered int
	// uuids holds the GPU of each DRA device, as of slicesRead.
	uuids      map[string]string
	slicesRead time.Time
}

func (p *allocationPoller) run(ctx context.Context) {
	for {
		if allocations := p.list(ctx, listTimeout); p.readSlices(ctx, allocations) {
			continue
		}
		if !p.pause(ctx, listSpacing, nil) || !p.pause(ctx, listEvery, p.state.list) {
			return
		}
	}
}

// catchUp keeps a fault from being blamed on an answer that is known to be stale.
func (p *allocationPoller) catchUp(ctx context.Context) {
	if moved, listed := p.state.moves(); listed < moved {
		p.list(ctx, catchUpTimeout)
	}
}

func (p *allocationPoller) list(ctx context.Context, timeout time.Duration) attribution.Allocations {
	p.mu.Lock()
	p.asked++
	call := p.asked
	p.mu.Unlock()
	moves, _ := p.state.moves()

	var allocations attribution.Allocations
	err := errNoSocket
	if p.PodResourcesSocket != "" {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if allocations, err = attribution.ListAllocations(ctx, p.PodResourcesSocket); err != nil {
			err = fmt.Errorf("%w; until the kubelet's pod-resources directory is mounted, only faults that name a process reach a pod", err)
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if call < p.answered || ctx.Err() != nil {
		return nil
	}
	p.answered = call
	for _, devices := range allocations {
		for i := range devices {
			if uuid := p.uuids[devices[i].ID]; uuid != "" {
				devices[i].UUID = uuid
			}
		}
	}
	p.state.setAllocations(allocations, err, moves)
	return allocations
}

// readSlices looks up the GPUs behind DRA devices, and reports whether it did.
func (p *allocationPoller) readSlices(ctx context.Context, allocations attribution.Allocations) bool {
	due := false
	for _, devices := range allocations {
		for _, device := range devices {
			age := p.clock.Since(p.slicesRead)
			due = due || device.Claimed && (age > slicesEvery || device.UUID == "" && age > listEvery)
		}
	}
	if !due {
		return false
	}
	p.slicesRead = p.clock.Now()
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var slices resourcev1.ResourceSliceList
	if err := p.client.List(ctx, &slices, client.MatchingFields{"spec.nodeName": p.Node, "spec.driver": attribution.DRADriver}); err != nil {
		log.Error(err, "Going by device names, since ResourceSlices cannot be listed")
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.uuids = attribution.SliceUUIDs(slices.Items)
	return true
}

var errNoSocket = errors.New("--pod-resources-socket is empty, so only faults that name a process reach a pod")

func (s *state) moves() (moved, listed int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.podMoves, s.listedMoves
}

// setAllocations takes in the answer to a call made after the given count of moves.
func (s *state) setAllocations(allocations attribution.Allocations, err error, moves int) {
	s.update(func(now time.Time) health.Change {
		// A failed call counts too, or a dead kubelet would delay every line.
		s.listedMoves = moves
		change := s.setProblem(v1alpha1.ProblemPodResources, err)
		if err == nil && s.tracker.SetAllocations(allocations) {
			change = max(change, s.revisit(now))
		}
		var unplaced error
		if ids := s.tracker.Unplaced(s.ledger.Status.GPUs); len(ids) > 0 {
			unplaced = fmt.Errorf("cannot tell which GPU these devices are on, so only faults that name a process reach their pods: %s", strings.Join(ids, ", "))
		}
		return max(change, s.setProblem(v1alpha1.ProblemMapping, unplaced))
	})
}

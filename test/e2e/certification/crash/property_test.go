package crash_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwarden/gpuwarden/internal/config"
	"github.com/gpuwarden/gpuwarden/test/scenario"
)

var seeds = flag.Uint64("seeds", 4, "how many random histories to play")

var nodes = []string{"a", "b"}

// history makes random changes. Two with one seed make the same ones, as long as
// their monitors leave the same state.
type history struct {
	*rig
	random *rand.Rand
	made   int
}

func pick[T any](h *history, items ...T) T { return items[h.random.IntN(len(items))] }

func (h *history) change() string {
	listed, certs := h.state().Listed, h.certifications()
	switch roll := h.random.IntN(10); {
	case roll < 2 && len(listed) > 0:
		pair := pick(h, listed...)
		h.releaseByHand(pair)
		return "unlist " + pair
	case roll < 4 && len(listed) > 0:
		pair := pick(h, listed...)
		h.releaseByCommand(pair)
		return "release " + pair
	case roll < 6 && len(certs) > 1:
		name := pick(h, certs...).Name
		h.delete(name)
		return "delete " + name
	}
	h.made++
	name := fmt.Sprint("run-", h.made)
	var outcomes []scenario.Outcome
	for _, variant := range pick(h, []string{"x"}, []string{"y"}, []string{"x", "y"}) {
		outcome, failing := scenario.Outcome{Variant: variant}, h.random.IntN(3) > 0
		for _, node := range pick(h, nodes, nodes[:1], nodes[1:]) {
			if failing {
				reason := pick(h, "WorkloadFailed", "WorkloadFailed", "ThresholdViolation")
				outcome.Failed = append(outcome.Failed, config.FailedNode{Name: h.node(node), Reason: reason, Message: name})
			} else {
				outcome.Passed = append(outcome.Passed, h.node(node))
			}
		}
		outcomes = append(outcomes, outcome)
	}
	// Some arrive out of order, and some tie.
	at := h.made + h.random.IntN(3)
	h.Certify(name, hour(at), outcomes...)
	return h.short(fmt.Sprint(name, " at ", at, outcomes))
}

// limp kills each monitor after the first write that changes anything, so a new
// monitor starts from every state on the way. It returns how many it killed.
func (r *rig) limp() (kills int) {
	r.T.Helper()
	before := r.state()
	for writes := int64(1); r.killedAfter(writes); kills++ {
		// A monitor repeats an event that it cannot know to have arrived.
		after := r.state()
		if writes++; !cmp.Equal(before, after) {
			before, writes = after, 1
		}
		r.Must(scenario.Unless(kills < 200, "the monitors get nowhere: %+v", after))
	}
	return kills
}

func TestAMonitorKilledAtEveryWriteReachesTheSameState(t *testing.T) {
	for seed := range *seeds {
		to := []sink{pipeline, connector}[seed%2]
		t.Run(fmt.Sprint("seed ", seed, " to the ", to), func(t *testing.T) {
			t.Parallel()
			steady := &history{rig: newRig(t, to, nodes...), random: rand.New(rand.NewPCG(seed, 0))}
			killed := &history{rig: newRig(t, to, nodes...), random: rand.New(rand.NewPCG(seed, 0))}
			kills := 0
			for step := range 7 {
				for range 1 + step%2 {
					t.Log(steady.change())
					killed.change()
				}
				steady.settle()
				want := steady.state()
				kills += killed.limp()
				killed.same("the state", want, killed.expect(want.Listed...))
			}
			if t.Logf("killed %d monitors", kills); kills < 7 {
				t.Error("that is too few to show anything")
			}
		})
	}
}

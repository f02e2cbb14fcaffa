package crash_test

import (
	"testing"

	"github.com/gpuwarden/gpuwarden/internal/config"
)

// Each story is played once for each write of the pass that follows the switch.
func TestAConnectorsHoldFollowsTheMode(t *testing.T) {
	letGo := func(r *rig) {
		r.config.Mode = config.ModeObserve
		r.settle()
		r.same("the connector's faults", map[string]string{}, r.state().Faults)
	}
	for name, story := range map[string]struct {
		from, to config.Mode
		after    func(*rig)
	}{
		"observing takes the failure back": {config.ModeEnforce, config.ModeObserve, letGo},
		"also if it has recovered meanwhile": {config.ModeEnforce, config.ModeObserve, func(r *rig) {
			r.delete("first")
			letGo(r)
		}},
		"also if it was released meanwhile": {config.ModeEnforce, config.ModeObserve, func(r *rig) {
			r.releaseByHand(pairA)
			letGo(r)
		}},
		"enforcing again sends it again": {config.ModeEnforce, config.ModeObserve, func(r *rig) {
			r.config.Mode = config.ModeEnforce
			r.expect(pairA)
		}},
		"enforcing sends what was observed": {config.ModeObserve, config.ModeEnforce, func(r *rig) { r.expect(pairA) }},
		"observing again takes that back":   {config.ModeObserve, config.ModeEnforce, letGo},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for writes, killed := int64(1), true; killed; writes++ {
				r := newRig(t, connector, "a")
				r.config.Mode = story.from
				r.fail("first", 1, "a")
				r.settle()
				r.config.Mode = story.to
				killed = r.killedAfter(writes)
				story.after(r)
			}
		})
	}
}

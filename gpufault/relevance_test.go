package gpufault_test

import (
	"slices"
	"testing"
	"time"

	"github.com/gpuwarden/gpuwarden/gpufault"
)

var anchor = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func TestRelevantAt(t *testing.T) {
	at, missing := anchor.Add, time.Time{}
	for name, tc := range map[string]struct {
		created, last time.Time
		want          bool
	}{
		"began before the failure and goes on":   {at(-time.Minute), at(11 * time.Minute), true},
		"began long before and goes on":          {at(-40 * time.Minute), anchor, true},
		"last seen 30 minutes before":            {at(-90 * time.Minute), at(-30 * time.Minute), true},
		"last seen a second earlier than that":   {at(-90 * time.Minute), at(-30*time.Minute - time.Second), false},
		"created 2 minutes after":                {at(2 * time.Minute), at(time.Hour), true},
		"created a second later than that":       {at(2*time.Minute + time.Second), at(time.Hour), false},
		"a late Event is judged by its fault":    {at(5 * time.Minute), at(-10 * time.Second), true},
		"a replay of an old line does not count": {anchor, at(-time.Hour), false},
		"a missing creation takes the other end": {missing, anchor, true},
		"a missing creation is not an early one": {missing, at(time.Hour), false},
		"a missing last takes the other end":     {anchor, missing, true},
		"no time at all does not count":          {missing, missing, false},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, "RelevantAt()", tc.want, gpufault.Observation{Created: tc.created, Last: tc.last}.RelevantAt(anchor))
		})
	}
}

func TestRelevantOrdersByCreationThenFirstSightThenNames(t *testing.T) {
	early, late := anchor.Add(-time.Minute), anchor
	observations := []gpufault.Observation{
		{Fault: gpufault.Fault{Code: 5}, Created: late, First: late, Pod: "b", Event: "b"},
		{Fault: gpufault.Fault{Code: 4}, Created: late, First: late, Pod: "b", Event: "a"},
		{Fault: gpufault.Fault{Code: 3}, Created: late, First: late, Pod: "a", Event: "z"},
		{Fault: gpufault.Fault{Code: 2}, Created: late, First: early, Pod: "z"},
		{Fault: gpufault.Fault{Code: 1}, Created: early, First: late, Last: late.Add(time.Hour), Pod: "z"},
		{Fault: gpufault.Fault{Code: 9}, Created: anchor.Add(-time.Hour)},
	}
	before := slices.Clone(observations)
	same(t, "Relevant()", xids(1, 2, 3, 4, 5), gpufault.Relevant(observations, anchor))
	same(t, "the input", before, observations)
}

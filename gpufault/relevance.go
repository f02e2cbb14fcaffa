package gpufault

import (
	"cmp"
	"slices"
	"time"
)

// The window around a failure in which a fault counts.
const (
	// Lookback is how long before the failure a fault may have last been seen.
	Lookback = 30 * time.Minute
	// Lag is how long after the failure a fault may first be reported.
	Lag = 2 * time.Minute
)

// Observation is a fault as one Event reported it. A zero time is a missing one.
type Observation struct {
	Fault Fault
	// Created is when the Event was stored.
	Created time.Time
	// First and Last are when the emitter saw the fault.
	First, Last time.Time
	// Pod and Event are names. They only break ties in order.
	Pod, Event string
}

// RelevantAt reports whether the fault counts toward a failure at anchor.
func (o Observation) RelevantAt(anchor time.Time) bool {
	from, until := o.Created, o.Last
	if until.IsZero() {
		until = from
	}
	// An Event written late is judged by when its fault was last seen.
	if from.IsZero() || until.Before(from) {
		from = until
	}
	return !from.IsZero() && !from.After(anchor.Add(Lag)) && !until.Before(anchor.Add(-Lookback))
}

// Compare orders observations as [Classify] expects them: oldest Event first.
func (o Observation) Compare(other Observation) int {
	return cmp.Or(
		o.Created.Compare(other.Created),
		o.First.Compare(other.First),
		cmp.Compare(o.Pod, other.Pod),
		cmp.Compare(o.Event, other.Event),
	)
}

// Relevant returns the faults that count toward a failure at anchor, in order.
func Relevant(observations []Observation, anchor time.Time) []Fault {
	var faults []Fault
	for _, o := range slices.SortedStableFunc(slices.Values(observations), Observation.Compare) {
		if o.RelevantAt(anchor) {
			faults = append(faults, o.Fault)
		}
	}
	return faults
}

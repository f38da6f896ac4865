package health

import (
	"slices"
	"time"

	"hpcanary/results"
)

// NodeTally adds up node-milliseconds, from a check's timeline and the runs that it was made of.
// It is zero for a check that counts no nodes.
//
// While there is no count, all nodes are down if the check is, and otherwise unknown. The machine is then taken
// to have as many nodes as at the last count, or as at the first if there has been none yet.
func (t Timeline) NodeTally(runs []Run, period results.Period) Tally {
	first := slices.IndexFunc(runs, func(run Run) bool { return run.Nodes.Total > 0 })
	if first < 0 {
		return Tally{}
	}
	counter := nodeCounter{timeline: t, period: period, at: period.From, total: runs[first].Nodes.Total}
	for _, run := range runs[first:] {
		count := run.Nodes
		if count.Total <= 0 || !run.From.Before(period.To) {
			continue
		}
		counter.advance(run.From, NodeCount{})
		counter.total = count.Total
		if run.Status.Up() {
			counter.downBefore = count.Total - count.Available - count.Unknown
		}
		counter.advance(run.Until, count)
	}
	counter.advance(period.To, NodeCount{})
	return counter.tally
}

// nodeCounter walks through a period, and adds up its node-milliseconds.
type nodeCounter struct {
	timeline Timeline
	period   results.Period
	tally    Tally
	// at is how far it has come, and total is the size of the machine there.
	at    time.Time
	total int
	// downBefore is how many nodes were down when the check was last up. An excuse for a later outage does not cover them.
	downBefore int
}

// advance adds the time up to a moment, in all of which the count held. A zero count means that there was none.
func (c *nodeCounter) advance(until time.Time, count NodeCount) {
	stretch := results.Period{From: c.at, To: until}.Within(c.period)
	c.timeline.Each(stretch, func(from, to int64, state TimeState) { c.add(to-from, state, count) })
	c.at = results.Later(c.at, until)
}

// add takes some milliseconds in which the check was in one state.
func (c *nodeCounter) add(length int64, state TimeState, count NodeCount) {
	addNodes := func(as TimeState, nodes int) { c.tally[as] += length * int64(nodes) }
	isDown := state == TimeDown || state == TimeExcused
	switch {
	case state == TimeScheduled:
		addNodes(TimeScheduled, c.total)
	case state == TimeUnknown || (count.Total == 0 && !isDown):
		addNodes(TimeUnknown, c.total)
	default:
		down := c.total - count.Available - count.Unknown
		excused := 0
		if state == TimeExcused {
			excused = max(down-c.downBefore, 0)
		}
		addNodes(TimeUp, count.Available)
		addNodes(TimeUnknown, count.Unknown)
		addNodes(TimeDown, down-excused)
		addNodes(TimeExcused, excused)
	}
}

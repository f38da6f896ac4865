package doctor

import (
	"context"
	"fmt"
	"math"
	"slices"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// clock is how far a node is ahead of this host, at the least; behind, if negative.
type clock struct {
	node    remote.Node
	seconds float64
}

// readClock keeps a node's first reading. That may be as old as the exchange took, so a node is called behind
// only by what the delay cannot explain.
func (c *clusterExam) readClock(node remote.Node, vitals results.Measures, took float64) {
	offset, known := vitals.Get(results.ValueClockOffset)
	if known && !slices.ContainsFunc(c.clocks, func(read clock) bool { return read.node == node }) {
		c.clocks = append(c.clocks, clock{node: node, seconds: max(offset, min(offset+took, 0))})
	}
}

func (c *clusterExam) examineClocks(context.Context) {
	const noticeable, mungeLimit = 5.0, 300.0
	fine := len(c.clocks) > 0 && c.settings.Login != nil
	for _, read := range c.clocks {
		gap := math.Abs(read.seconds)
		if gap <= noticeable {
			continue
		}
		fine = false
		direction := "ahead of"
		if read.seconds < 0 {
			direction = "behind"
		}
		status := results.Warn
		if gap > mungeLimit {
			status = results.Fail
		}
		c.add(Step{
			Step:    "clock",
			Target:  read.node.String(),
			Status:  status,
			Reason:  results.ReasonLimit,
			Message: fmt.Sprintf("%s is %s %s this host", read.node, units.Format(gap, units.Seconds), direction),
			Fix:     "run chrony or another NTP client on both; certificates, MUNGE and the times of incidents rest on it",
		})
	}
	if fine {
		c.add(passed("clock", "", "no login node that answered is more than 5s from this host"))
	}
}

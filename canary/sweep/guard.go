package sweep

import (
	"fmt"
	"math"

	"hpcanary/canary"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

const (
	// widening is how many nodes may be in flight for each that has come back.
	widening = 8
	// mostHungInAll stops a check even though other nodes pass.
	mostHungInAll = 32
	// wholeMachine stands in for a block's name, and counts the nodes of all blocks.
	wholeMachine = "\x00"
)

// hangGuard keeps a hung file system, or a hang that is in every GPU driver, from leaving a process stuck on every node.
// It counts the results of each check that may hang, in each block and on the whole machine.
type hangGuard map[checkInBlock]hangCounts

type checkInBlock struct {
	check int
	block string
}

type hangCounts struct{ tested, passed, hung int }

func (g hangGuard) counts(check int, block string) hangCounts {
	return g[checkInBlock{check: check, block: block}]
}

func (g hangGuard) note(check int, block string, result results.Result) {
	for _, where := range []string{block, wholeMachine} {
		counts := g.counts(check, where)
		counts.tested++
		if result.Status.Up() {
			counts.passed++
		} else if result.Reason == results.ReasonHung {
			counts.hung++
		}
		g[checkInBlock{check: check, block: where}] = counts
	}
}

// stops says why the check must not be tried on any more of the block's nodes, or returns nil if it may be.
func (g hangGuard) stops(check int, block string) *fault.Error {
	all := g.counts(check, wholeMachine)
	near := g.counts(check, block)
	switch {
	case all.hung >= canary.MostHung && all.passed == 0:
		return notTried(fmt.Sprintf("it hung on %d nodes and passed on none", all.hung))
	case near.hung >= canary.MostHung && near.passed == 0:
		return notTried(fmt.Sprintf("it hung on %d nodes near it and passed on none", near.hung))
	case all.hung >= mostHungInAll:
		return notTried(fmt.Sprintf("it has hung on %d nodes", all.hung))
	}
	return nil
}

func notTried(why string) *fault.Error {
	return fault.Unknown(results.ReasonHung, "", "not tried: "+why)
}

// room is how many of the block's nodes may be in flight for the check.
// Proven means that the check has come back there without only hanging, so that more than a first few may go.
func (g hangGuard) room(check int, block string) (nodes int, proven bool) {
	counts := g.counts(check, block)
	switch {
	case counts.passed == 0 && (counts.tested == 0 || counts.hung > 0):
		return canary.MostHung - counts.hung, false
	case block != wholeMachine:
		return math.MaxInt, true
	case counts.hung == 0:
		return widening * counts.tested, true
	}
	cameBack := counts.tested - counts.hung
	// At the rate of hangs so far, this many more nodes would just reach the bound.
	untilBound := (mostHungInAll - counts.hung) * counts.tested / counts.hung
	return max(min(widening*cameBack, untilBound), 1), true
}

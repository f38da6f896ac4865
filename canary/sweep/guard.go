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
	wholeMachine  = "\x00"
)

// guard keeps a hung file system from leaving a process stuck on every node.
type guard map[guarded]tally

type guarded struct {
	check int
	block string
}

type tally struct{ tested, passed, hung int }

func (g guard) note(check int, block string, result results.Result) {
	for _, key := range []guarded{{check, block}, {check, wholeMachine}} {
		count := g[key]
		count.tested++
		if result.Status.Up() {
			count.passed++
		} else if result.Reason == results.ReasonHung {
			count.hung++
		}
		g[key] = count
	}
}

// stops says why the check is not to be tried on any more of the block's nodes, if it is not.
func (g guard) stops(check int, block string) *fault.Error {
	switch all, own := g[guarded{check, wholeMachine}], g[guarded{check, block}]; {
	case all.hung >= canary.MostHung && all.passed == 0:
		return notTried(fmt.Sprintf("it hung on %d nodes and passed on none", all.hung))
	case own.hung >= canary.MostHung && own.passed == 0:
		return notTried(fmt.Sprintf("it hung on %d nodes near it and passed on none", own.hung))
	case all.hung >= mostHungInAll:
		return notTried(fmt.Sprintf("it has hung on %d nodes", all.hung))
	}
	return nil
}

func notTried(why string) *fault.Error {
	return fault.Unknown(results.ReasonHung, "", "not tried: "+why)
}

// room is how many of the block's nodes may be in flight for the check. Proven means that it is more than a few.
func (g guard) room(check int, block string) (nodes int, proven bool) {
	count := g[guarded{check, block}]
	switch {
	case count.passed == 0 && (count.tested == 0 || count.hung > 0):
		return canary.MostHung - count.hung, false
	case block == wholeMachine && count.hung > 0: // as many as would, at the rate so far, just reach the bound
		return max(min(widening*(count.tested-count.hung), (mostHungInAll-count.hung)*count.tested/count.hung), 1), true
	case block == wholeMachine:
		return widening * count.tested, true
	}
	return math.MaxInt, true
}

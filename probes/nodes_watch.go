package probes

import (
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/ledger"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// nodeSighting is the memo of what a nodes check saw last. Each drain begins when its nodes were first seen in it.
type nodeSighting struct {
	At     int64          `json:"at"`
	Nodes  string         `json:"nodes"`
	Drains []ledger.Drain `json:"drains"`
}

// keepWatch writes into the ledger which nodes are out of service. What was seen last holds until now, unless a round was missed.
func keepWatch(round Round, check string, machine *batch.Machine, at time.Time) {
	key := "watch/" + check
	last, _ := store.LoadMemo[nodeSighting](round.Memory, key) // without it, the time since then is unknown
	if round.Origin != results.Scheduled || at.Unix() == last.At {
		return
	}
	since := at.Sub(ledger.Time(last.At))
	if since < 0 || since > 2*round.Interval+time.Minute {
		last = nodeSighting{At: at.Unix()}
	}
	now := last.next(machine, at.Unix())
	store.SaveMemo(round.Memory, key, now)
	for hour := ledger.HourOf(last.At); hour <= now.At; hour += ledger.Hour {
		held := ledger.Span{From: last.At, To: now.At}.Within(ledger.Span{From: hour, To: hour + ledger.Hour})
		seen := ledger.Watch{Nodes: now.Nodes, Spans: []ledger.Span{held}}
		for _, drain := range last.Drains {
			drain.To = held.To
			seen.Drains = append(seen.Drains, drain)
		}
		if hour == ledger.HourOf(now.At) {
			seen.Drains = append(seen.Drains, now.Drains...)
		}
		_ = round.Ledger.Update(hour, func(page *ledger.Page) { page.AddWatch(seen) }) // the store reports its own troubles
	}
}

func (s nodeSighting) next(machine *batch.Machine, at int64) nodeSighting {
	began := map[ledger.Drain]int64{}
	for _, drain := range s.Drains {
		for node := range hostlist.Set(drain.Nodes) {
			began[ledger.Drain{Nodes: node, State: drain.State, Reason: drain.Reason}] = drain.From
		}
	}
	var all []string
	var out []ledger.Drain
	for _, set := range machine.NodeSets {
		nodes, _ := hostlist.Expand(set.Names) // the agent folded them
		all = append(all, nodes...)
		if !set.State.IsOut() {
			continue
		}
		for _, node := range nodes {
			drain := ledger.Drain{Nodes: node, State: string(set.State), Reason: plaintext.Line(set.Reason, ledger.LongestReason)}
			from, isKnown := began[drain]
			if !isKnown {
				from = at
			}
			drain.Span = ledger.Span{From: from, To: at}
			drain.IsPlanned = set.State == batch.NodeMaintenance
			out = append(out, drain)
		}
	}
	return nodeSighting{At: at, Nodes: hostlist.Fold(all), Drains: ledger.FoldDrains(out)}
}

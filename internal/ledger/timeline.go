package ledger

import (
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// State is what a stretch of time was.
type State uint8

// Busy and Degraded are up too. Unknown was seen and could not be told, and Missing was not seen; both are unknown time.
// Excused is downtime that the adjusted figures leave out.
const (
	Missing State = iota
	Unknown
	Up
	Busy
	Degraded
	Down
	Excused
	Scheduled
	states
)

// Span lasts from the end of the one before it until To, in Unix milliseconds.
type Span struct {
	To    int64
	State State
}

// Timeline covers its period without a gap.
type Timeline struct {
	From  int64
	Spans []Span
}

func (t *Timeline) end() int64 {
	if len(t.Spans) == 0 {
		return t.From
	}
	return t.Spans[len(t.Spans)-1].To
}

func (t *Timeline) extend(to int64, state State) {
	switch last := len(t.Spans) - 1; {
	case to <= t.end():
	case last >= 0 && t.Spans[last].State == state:
		t.Spans[last].To = to
	default:
		t.Spans = append(t.Spans, Span{to, state})
	}
}

func stateOf(run health.Run) State {
	switch {
	case run.Status == results.Fail:
		return Down
	case !run.Status.Up():
		return Unknown
	case run.IsDegraded():
		return Degraded
	case run.Reason == results.ReasonBusy:
		return Busy
	}
	return Up
}

// NewTimeline takes runs that are InOrder, and the Union of the scheduled time, which lies over whatever was seen.
func NewTimeline(runs []health.Run, scheduled []health.Period, period health.Period) Timeline {
	timeline, end := Timeline{From: period.From.UnixMilli()}, period.To.UnixMilli()
	for _, run := range health.During(runs, period) {
		timeline.extend(run.From.UnixMilli(), Missing)
		timeline.extend(min(run.Until.UnixMilli(), end), stateOf(run))
	}
	timeline.extend(end, Missing)
	return timeline.overlaid(scheduled, func(State) State { return Scheduled })
}

// Excusing sets apart the downtime in the periods, which must be a Union.
func (t Timeline) Excusing(periods []health.Period) Timeline {
	return t.overlaid(periods, func(state State) State {
		if state == Down {
			return Excused
		}
		return state
	})
}

func (t Timeline) overlaid(periods []health.Period, change func(State) State) Timeline {
	if len(periods) == 0 {
		return t
	}
	mask := Timeline{From: t.From}
	for _, period := range periods {
		mask.extend(min(period.From.UnixMilli(), t.end()), Missing)
		mask.extend(min(period.To.UnixMilli(), t.end()), Up)
	}
	mask.extend(t.end(), Missing)
	return zip(t, mask, func(state, masked State) State {
		if masked == Up {
			return change(state)
		}
		return state
	})
}

// Supposing takes all unknown time to have been that.
func (t Timeline) Supposing(supposed State) Timeline {
	return zip(t, t, func(state, _ State) State {
		if state == Unknown || state == Missing {
			return supposed
		}
		return state
	})
}

// zip takes two timelines of the same period.
func zip(a, b Timeline, join func(a, b State) State) Timeline {
	joined := Timeline{From: a.From, Spans: make([]Span, 0, max(len(a.Spans), len(b.Spans)))}
	for i, j := 0, 0; i < len(a.Spans) && j < len(b.Spans); {
		to := min(a.Spans[i].To, b.Spans[j].To)
		joined.extend(to, join(a.Spans[i].State, b.Spans[j].State))
		if a.Spans[i].To == to {
			i++
		}
		if b.Spans[j].To == to {
			j++
		}
	}
	return joined
}

// These are ARGO's orders, in which the leftmost wins. Excused time lies where it is excused
// only if no member is down without an excuse (all of), or if one that is excused might have been up (any of).
var (
	allOf = []State{Down, Excused, Scheduled, Missing, Unknown, Degraded, Busy, Up}
	anyOf = []State{Up, Busy, Degraded, Excused, Down, Unknown, Scheduled, Missing}
)

// Combine gives a service's timeline from its members'.
func Combine(members []Timeline, anyOne bool) Timeline {
	order, combined := allOf, members[0]
	if anyOne {
		order = anyOf
	}
	for _, member := range members[1:] {
		combined = zip(combined, member, func(a, b State) State { return order[min(slices.Index(order, a), slices.Index(order, b))] })
	}
	return combined
}

// Each visits the spans that lie in the period, cut to it.
func (t Timeline) Each(period health.Period, visit func(from, to int64, state State)) {
	from, to := max(period.From.UnixMilli(), t.From), period.To.UnixMilli()
	first, _ := slices.BinarySearchFunc(t.Spans, from, func(span Span, at int64) int {
		if span.To > at {
			return 1
		}
		return -1
	})
	for _, span := range t.Spans[first:] {
		if from >= to {
			return
		}
		visit(from, min(span.To, to), span.State)
		from = span.To
	}
}

// Tally adds up the part that lies in the period.
func (t Timeline) Tally(period health.Period) (tally Tally) {
	t.Each(period, func(from, to int64, state State) { tally[state] += to - from })
	return tally
}

// Outages has only the edges of a timeline to go by, so it knows no last good or last bad verdict.
func (t Timeline) Outages() []health.Outage {
	var runs []health.Run
	from := t.From
	for _, span := range t.Spans {
		status := [states]results.Status{
			Up: results.Pass, Busy: results.Pass, Degraded: results.Pass, Down: results.Fail, Excused: results.Fail,
		}[span.State]
		runs, from = append(runs, health.Run{From: time.UnixMilli(from), Until: time.UnixMilli(span.To), Finding: results.Finding{Status: status}}), span.To
	}
	outages := health.Outages(runs)
	for i := range outages {
		outages[i].LastBad = time.Time{}
	}
	return outages
}

// NodeTally counts node-milliseconds, and is zero for a check that counts no nodes. Time without a count
// is down or unknown, as the check was, for as many nodes as were last counted, or else are counted next.
func (t Timeline) NodeTally(runs []health.Run, period health.Period) (tally Tally) {
	first := slices.IndexFunc(runs, func(run health.Run) bool { return run.Nodes.Total > 0 })
	if first < 0 {
		return tally
	}
	// An excuse does not cover the nodes that were down before its incident.
	total, downBefore, at := runs[first].Nodes.Total, 0, period.From
	advance := func(to time.Time, count health.NodeCount) {
		t.Each(health.Period{From: at, To: to}.Within(period), func(from, to int64, state State) {
			length, down := to-from, total-count.Available-count.Unknown
			switch {
			case state == Scheduled:
				tally[Scheduled] += length * int64(total)
				return
			case state == Unknown || (count.Total == 0 && state != Down && state != Excused):
				tally[Unknown] += length * int64(total)
				return
			case state == Excused:
				tally[Excused] += length * int64(max(down-downBefore, 0))
				down = min(down, downBefore)
			}
			tally[Up] += length * int64(count.Available)
			tally[Unknown] += length * int64(count.Unknown)
			tally[Down] += length * int64(down)
		})
		at = health.Later(at, to)
	}
	for _, run := range runs[first:] {
		if count := run.Nodes; count.Total > 0 && run.From.Before(period.To) {
			advance(run.From, health.NodeCount{})
			if total = count.Total; run.Status.Up() {
				downBefore = total - count.Available - count.Unknown
			}
			advance(run.Until, count)
		}
	}
	advance(period.To, health.NodeCount{})
	return tally
}

// WithoutDegraded takes degraded time as plainly up.
func (t Timeline) WithoutDegraded() Timeline {
	plain := Timeline{From: t.From}
	for _, span := range t.Spans {
		if span.State == Degraded {
			span.State = Up
		}
		plain.extend(span.To, span.State)
	}
	return plain
}

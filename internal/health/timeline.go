package health

import (
	"slices"
	"time"

	"hpcanary/results"
)

// TimeState is what a stretch of time was.
type TimeState uint8

// Busy and Degraded are up too. Unknown was seen and could not be told, and Missing was not seen; both are unknown time.
// Excused is downtime that the adjusted figures leave out.
const (
	TimeMissing TimeState = iota
	TimeUnknown
	TimeUp
	TimeBusy
	TimeDegraded
	TimeDown
	TimeExcused
	TimeScheduled
	timeStates
)

// Span lasts from the end of the one before it until To, in Unix milliseconds.
type Span struct {
	To    int64
	State TimeState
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

func (t *Timeline) extend(to int64, state TimeState) {
	switch last := len(t.Spans) - 1; {
	case to <= t.end():
	case last >= 0 && t.Spans[last].State == state:
		t.Spans[last].To = to
	default:
		t.Spans = append(t.Spans, Span{to, state})
	}
}

func stateOf(run Run) TimeState {
	switch {
	case run.Status == results.Fail:
		return TimeDown
	case !run.Status.Up():
		return TimeUnknown
	case run.IsDegraded():
		return TimeDegraded
	case run.Reason == results.ReasonBusy:
		return TimeBusy
	}
	return TimeUp
}

// NewTimeline takes runs that are InOrder, and the Union of the scheduled time, which lies over whatever was seen.
func NewTimeline(runs []Run, scheduled []results.Period, period results.Period) Timeline {
	timeline := Timeline{From: period.From.UnixMilli()}
	end := period.To.UnixMilli()
	for _, run := range During(runs, period) {
		timeline.extend(run.From.UnixMilli(), TimeMissing)
		timeline.extend(min(run.Until.UnixMilli(), end), stateOf(run))
	}
	timeline.extend(end, TimeMissing)
	return timeline.overlaid(scheduled, func(TimeState) TimeState { return TimeScheduled })
}

// Excusing sets apart the downtime in the periods, which must be a Union.
func (t Timeline) Excusing(periods []results.Period) Timeline {
	return t.overlaid(periods, func(state TimeState) TimeState {
		if state == TimeDown {
			return TimeExcused
		}
		return state
	})
}

func (t Timeline) overlaid(periods []results.Period, change func(TimeState) TimeState) Timeline {
	if len(periods) == 0 {
		return t
	}
	mask := Timeline{From: t.From}
	for _, period := range periods {
		mask.extend(min(period.From.UnixMilli(), t.end()), TimeMissing)
		mask.extend(min(period.To.UnixMilli(), t.end()), TimeUp)
	}
	mask.extend(t.end(), TimeMissing)
	return zip(t, mask, func(state, masked TimeState) TimeState {
		if masked == TimeUp {
			return change(state)
		}
		return state
	})
}

// Supposing takes all unknown time to have been that.
func (t Timeline) Supposing(supposed TimeState) Timeline {
	return zip(t, t, func(state, _ TimeState) TimeState {
		if state == TimeUnknown || state == TimeMissing {
			return supposed
		}
		return state
	})
}

// zip takes two timelines of the same period.
func zip(a, b Timeline, join func(a, b TimeState) TimeState) Timeline {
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
	allOf = []TimeState{TimeDown, TimeExcused, TimeScheduled, TimeMissing, TimeUnknown, TimeDegraded, TimeBusy, TimeUp}
	anyOf = []TimeState{TimeUp, TimeBusy, TimeDegraded, TimeExcused, TimeDown, TimeUnknown, TimeScheduled, TimeMissing}
)

// CombineTimelines gives a service's timeline from its members'.
func CombineTimelines(members []Timeline, anyOne bool) Timeline {
	order, combined := allOf, members[0]
	if anyOne {
		order = anyOf
	}
	for _, member := range members[1:] {
		combined = zip(combined, member, func(a, b TimeState) TimeState { return order[min(slices.Index(order, a), slices.Index(order, b))] })
	}
	return combined
}

// Each visits the spans that lie in the period, cut to it.
func (t Timeline) Each(period results.Period, visit func(from, to int64, state TimeState)) {
	from := max(period.From.UnixMilli(), t.From)
	to := period.To.UnixMilli()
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
func (t Timeline) Tally(period results.Period) (tally Tally) {
	t.Each(period, func(from, to int64, state TimeState) { tally[state] += to - from })
	return tally
}

// Outages has only the edges of a timeline to go by, so it knows no last good or last bad verdict.
func (t Timeline) Outages() []Outage {
	var runs []Run
	from := t.From
	for _, span := range t.Spans {
		status := [timeStates]results.Status{
			TimeUp: results.Pass, TimeBusy: results.Pass, TimeDegraded: results.Pass, TimeDown: results.Fail, TimeExcused: results.Fail,
		}[span.State]
		runs = append(runs, Run{From: time.UnixMilli(from), Until: time.UnixMilli(span.To), Finding: results.Finding{Status: status}})
		from = span.To
	}
	outages := Outages(runs)
	for i := range outages {
		outages[i].LastBad = time.Time{}
	}
	return outages
}

// NodeTally counts node-milliseconds, and is zero for a check that counts no nodes. Time without a count
// is down or unknown, as the check was, for as many nodes as were last counted, or else are counted next.
func (t Timeline) NodeTally(runs []Run, period results.Period) (tally Tally) {
	first := slices.IndexFunc(runs, func(run Run) bool { return run.Nodes.Total > 0 })
	if first < 0 {
		return tally
	}
	// An excuse does not cover the nodes that were down before its incident.
	total := runs[first].Nodes.Total
	downBefore := 0
	at := period.From
	advance := func(to time.Time, count NodeCount) {
		t.Each(results.Period{From: at, To: to}.Within(period), func(from, to int64, state TimeState) {
			length := to - from
			down := total - count.Available - count.Unknown
			switch {
			case state == TimeScheduled:
				tally[TimeScheduled] += length * int64(total)
				return
			case state == TimeUnknown || (count.Total == 0 && state != TimeDown && state != TimeExcused):
				tally[TimeUnknown] += length * int64(total)
				return
			case state == TimeExcused:
				tally[TimeExcused] += length * int64(max(down-downBefore, 0))
				down = min(down, downBefore)
			}
			tally[TimeUp] += length * int64(count.Available)
			tally[TimeUnknown] += length * int64(count.Unknown)
			tally[TimeDown] += length * int64(down)
		})
		at = results.Later(at, to)
	}
	for _, run := range runs[first:] {
		if count := run.Nodes; count.Total > 0 && run.From.Before(period.To) {
			advance(run.From, NodeCount{})
			total = count.Total
			if run.Status.Up() {
				downBefore = total - count.Available - count.Unknown
			}
			advance(run.Until, count)
		}
	}
	advance(period.To, NodeCount{})
	return tally
}

// WithoutDegraded takes degraded time as plainly up.
func (t Timeline) WithoutDegraded() Timeline {
	plain := Timeline{From: t.From}
	for _, span := range t.Spans {
		if span.State == TimeDegraded {
			span.State = TimeUp
		}
		plain.extend(span.To, span.State)
	}
	return plain
}

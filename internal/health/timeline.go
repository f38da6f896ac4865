package health

import (
	"slices"
	"sort"
	"time"

	"hpcanary/results"
)

// TimeState is what a stretch of time counts as.
type TimeState uint8

const (
	// TimeMissing has no verdict, and TimeUnknown has one that could not tell. Reports give both as unknown time.
	TimeMissing TimeState = iota
	TimeUnknown
	// TimeUp, TimeBusy and TimeDegraded all count as up.
	TimeUp
	TimeBusy
	TimeDegraded
	TimeDown
	// TimeExcused is downtime that the adjusted figures leave out.
	TimeExcused
	// TimeScheduled lies in a maintenance window.
	TimeScheduled

	timeStateCount
)

// Span lasts from the end of the one before it until To, in Unix milliseconds.
type Span struct {
	To    int64
	State TimeState
}

// Timeline gives each millisecond of a period exactly one state. It begins at From, in Unix milliseconds.
type Timeline struct {
	From  int64
	Spans []Span
}

// NewTimeline makes a check's timeline from its runs, which must be InOrder, and its scheduled time,
// which must be a Union. Scheduled time takes the place of whatever was seen in it.
func NewTimeline(runs []Run, scheduled []results.Period, period results.Period) Timeline {
	timeline := Timeline{From: period.From.UnixMilli()}
	end := period.To.UnixMilli()
	for _, run := range During(runs, period) {
		timeline.extend(run.From.UnixMilli(), TimeMissing)
		timeline.extend(min(run.Until.UnixMilli(), end), timeStateOf(run))
	}
	timeline.extend(end, TimeMissing)
	return timeline.changedIn(scheduled, func(TimeState) TimeState { return TimeScheduled })
}

func timeStateOf(run Run) TimeState {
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

func (t *Timeline) end() int64 {
	if len(t.Spans) == 0 {
		return t.From
	}
	return t.Spans[len(t.Spans)-1].To
}

// extend gives a state to the time from the timeline's end up to a moment. It does nothing if that moment is not later.
func (t *Timeline) extend(to int64, state TimeState) {
	if to <= t.end() {
		return
	}
	last := len(t.Spans) - 1
	if last >= 0 && t.Spans[last].State == state {
		t.Spans[last].To = to
	} else {
		t.Spans = append(t.Spans, Span{To: to, State: state})
	}
}

// Excusing returns the timeline with the downtime in the periods excused. They must be a Union.
func (t Timeline) Excusing(periods []results.Period) Timeline {
	return t.changedIn(periods, func(state TimeState) TimeState {
		if state == TimeDown {
			return TimeExcused
		}
		return state
	})
}

// Supposing returns the timeline as it would be had all unknown time been in that state.
func (t Timeline) Supposing(supposed TimeState) Timeline {
	return t.replacing(supposed, TimeUnknown, TimeMissing)
}

// WithoutDegraded returns the timeline with its degraded time as plainly up.
func (t Timeline) WithoutDegraded() Timeline { return t.replacing(TimeUp, TimeDegraded) }

// replacing puts one state in the place of some others.
func (t Timeline) replacing(replacement TimeState, replaced ...TimeState) Timeline {
	changed := Timeline{From: t.From, Spans: make([]Span, 0, len(t.Spans))}
	for _, span := range t.Spans {
		if slices.Contains(replaced, span.State) {
			span.State = replacement
		}
		changed.extend(span.To, span.State)
	}
	return changed
}

// changedIn applies a change to the states that lie in the periods, which must be a Union.
func (t Timeline) changedIn(periods []results.Period, change func(TimeState) TimeState) Timeline {
	if len(periods) == 0 {
		return t
	}
	const outside, inside = TimeMissing, TimeUp // any two states would do
	mask := Timeline{From: t.From}
	for _, period := range periods {
		mask.extend(min(period.From.UnixMilli(), t.end()), outside)
		mask.extend(min(period.To.UnixMilli(), t.end()), inside)
	}
	mask.extend(t.end(), outside)
	return merge(t, mask, func(state, side TimeState) TimeState {
		if side == inside {
			return change(state)
		}
		return state
	})
}

// merge walks two timelines of the same period together, and gives each moment the state that choose makes of their two.
func merge(a, b Timeline, choose func(a, b TimeState) TimeState) Timeline {
	merged := Timeline{From: a.From, Spans: make([]Span, 0, max(len(a.Spans), len(b.Spans)))}
	for i, j := 0, 0; i < len(a.Spans) && j < len(b.Spans); {
		to := min(a.Spans[i].To, b.Spans[j].To)
		merged.extend(to, choose(a.Spans[i].State, b.Spans[j].State))
		if a.Spans[i].To == to {
			i++
		}
		if b.Spans[j].To == to {
			j++
		}
	}
	return merged
}

// A service has the first state in its order that any member has. These are ARGO's orders, with excused time added.
// A service that needs all members is excused only if none is down without an excuse.
// One that needs any member is excused as soon as one is, since that member might otherwise have been up.
var (
	allOfOrder = []TimeState{TimeDown, TimeExcused, TimeScheduled, TimeMissing, TimeUnknown, TimeDegraded, TimeBusy, TimeUp}
	anyOfOrder = []TimeState{TimeUp, TimeBusy, TimeDegraded, TimeExcused, TimeDown, TimeUnknown, TimeScheduled, TimeMissing}
)

// CombineTimelines makes a service's timeline from those of its members, of which there must be at least one.
// The service needs all of them, unless needsAny is set.
func CombineTimelines(members []Timeline, needsAny bool) Timeline {
	order := allOfOrder
	if needsAny {
		order = anyOfOrder
	}
	firstInOrder := func(a, b TimeState) TimeState {
		if slices.Index(order, a) < slices.Index(order, b) {
			return a
		}
		return b
	}
	combined := members[0]
	for _, member := range members[1:] {
		combined = merge(combined, member, firstInOrder)
	}
	return combined
}

// Each visits the spans that lie in the period, cut to it. The times are in Unix milliseconds.
func (t Timeline) Each(period results.Period, visit func(from, to int64, state TimeState)) {
	from := max(period.From.UnixMilli(), t.From)
	to := period.To.UnixMilli()
	first := sort.Search(len(t.Spans), func(i int) bool { return t.Spans[i].To > from })
	for _, span := range t.Spans[first:] {
		if from >= to {
			return
		}
		visit(from, min(span.To, to), span.State)
		from = span.To
	}
}

// Tally adds up the part of the timeline that lies in the period.
func (t Timeline) Tally(period results.Period) (tally Tally) {
	t.Each(period, func(from, to int64, state TimeState) { tally[state] += to - from })
	return tally
}

// Outages finds the outages of a service. A timeline has no verdicts, so they have no LastGood or LastBad.
func (t Timeline) Outages() []Outage {
	var runs []Run
	from := t.From
	for _, span := range t.Spans {
		run := Run{From: time.UnixMilli(from), Until: time.UnixMilli(span.To)}
		run.Status = span.State.status()
		runs = append(runs, run)
		from = span.To
	}
	outages := Outages(runs)
	for i := range outages {
		outages[i].LastBad = time.Time{}
	}
	return outages
}

// status is unknown for scheduled time, which neither begins an outage nor ends one.
func (s TimeState) status() results.Status {
	switch s {
	case TimeUp, TimeBusy, TimeDegraded:
		return results.Pass
	case TimeDown, TimeExcused:
		return results.Fail
	default:
		return results.Unknown
	}
}

package trial

import (
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// Clock is where a trial stands in time. Its Period is zero until every named check has a result.
type Clock struct {
	// Period is the attempt that counts, to its planned end.
	results.Period
	// Began is the start of the first attempt.
	Began time.Time `json:"began,omitzero"`
	// Stoppages are the outages that extended or restarted it.
	Stoppages []results.Period `json:"stoppages"`
	// Exhausted means that it would have had to run past max_duration.
	Exhausted bool `json:"exhausted"`
	// Awaited are the checks that have no result yet.
	Awaited []string `json:"awaited,omitempty"`
}

// readClock takes books that run from the trial's creation to now.
func (t *Terms) readClock(books *report.History, created time.Time) Clock {
	clock := Clock{Began: created, Stoppages: []results.Period{}}
	now := books.Now
	for _, check := range t.Named(books.Rules) {
		if runs := health.During(books.Runs(check), results.Period{From: created, To: now}); len(runs) > 0 {
			clock.Began = results.Later(clock.Began, runs[0].From)
		} else {
			clock.Awaited = append(clock.Awaited, check)
		}
	}
	if clock.Awaited != nil {
		return Clock{Awaited: clock.Awaited, Stoppages: clock.Stoppages}
	}
	clock.Period = results.Period{From: clock.Began, To: clock.Began.Add(t.Duration)}
	if t.OnOutage == Count {
		return clock
	}
	latest := clock.Began.Add(t.MaxDuration)
	for _, outage := range t.stoppages(books, results.Period{From: clock.Began, To: results.Earlier(now, latest)}) {
		if !outage.From.Before(clock.To) {
			break
		}
		clock.Stoppages, clock.To = append(clock.Stoppages, outage), clock.To.Add(outage.Length())
		if t.OnOutage == Restart {
			clock.Period = results.Period{From: outage.To, To: outage.To.Add(t.Duration)}
		}
	}
	clock.Exhausted = clock.To.After(latest)
	if clock.Exhausted {
		clock.To = latest
	}
	return clock
}

// stoppages joins the downtime of the outages that are long enough, and that no note or reason excuses.
func (t *Terms) stoppages(books *report.History, period results.Period) []results.Period {
	var found []results.Period
	for _, line := range books.Report(t.Subjects()).Lines() {
		for _, outage := range line.Timeline.Outages() {
			lasted := results.Period{From: outage.FirstBad, To: outage.Until}.Within(period)
			if report.Millis(line.Timeline.Tally(lasted)[health.TimeDown]).Duration() <= t.LongerThan {
				continue
			}
			line.Timeline.Each(lasted, func(from, to int64, state health.TimeState) {
				if state == health.TimeDown {
					found = append(found, results.Period{From: time.UnixMilli(from).UTC(), To: time.UnixMilli(to).UTC()})
				}
			})
		}
	}
	return slices.Clip(results.Union(found))
}

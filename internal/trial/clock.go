package trial

import (
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// Clock is where a trial stands in time. Its Period is zero until every scheduled check has a result.
type Clock struct {
	// Period is the attempt that counts, to its planned end. A restart begins a new attempt.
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

// readClock takes the history from the trial's creation to now.
func (t *Terms) readClock(history *report.History, created time.Time) Clock {
	clock := Clock{Began: created, Stoppages: []results.Period{}}
	sinceCreation := results.Period{From: created, To: history.Now}
	for _, check := range t.ScheduledChecks(history.Rules) {
		runs := health.During(history.Runs(check), sinceCreation)
		if len(runs) > 0 {
			clock.Began = results.Later(clock.Began, runs[0].From)
		} else {
			clock.Awaited = append(clock.Awaited, check)
		}
	}
	if clock.Awaited != nil {
		clock.Began = time.Time{}
		return clock
	}
	clock.Period = results.Period{From: clock.Began, To: clock.Began.Add(t.Duration)}
	if t.OnOutage == Count {
		return clock
	}

	latestEnd := clock.Began.Add(t.MaxDuration)
	soFar := results.Period{From: clock.Began, To: results.Earlier(history.Now, latestEnd)}
	for _, outage := range t.stoppages(history, soFar) {
		if !outage.From.Before(clock.To) {
			break
		}
		clock.Stoppages = append(clock.Stoppages, outage)
		if t.OnOutage == Restart {
			clock.Period = results.Period{From: outage.To, To: outage.To.Add(t.Duration)}
		} else {
			clock.To = clock.To.Add(outage.Length())
		}
	}
	clock.Exhausted = clock.To.After(latestEnd)
	if clock.Exhausted {
		clock.To = latestEnd
	}
	return clock
}

// stoppages joins the downtime of the outages that are long enough, and that no note or reason excuses.
func (t *Terms) stoppages(history *report.History, period results.Period) []results.Period {
	var found []results.Period
	addIfDown := func(from, to int64, state health.TimeState) {
		if state == health.TimeDown {
			found = append(found, results.Period{From: time.UnixMilli(from).UTC(), To: time.UnixMilli(to).UTC()})
		}
	}
	for _, line := range history.Report(t.Subjects()).Lines() {
		for _, outage := range line.Timeline.Outages() {
			lasted := results.Period{From: outage.FirstBad, To: outage.Until}.Within(period)
			if downtimeIn(line.Timeline, lasted) > t.LongerThan {
				line.Timeline.Each(lasted, addIfDown)
			}
		}
	}
	return slices.Clip(results.Union(found))
}

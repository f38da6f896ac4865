package status

import (
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

const (
	// A page reads no more raw results than these allow. A longer range is drawn from the days' summaries.
	longestRaw = 7 * 24 * time.Hour
	mostRaw    = 200_000
	mostSlots  = 96
	mostShown  = 15
)

// Detail is a check's past.
type Detail struct {
	results.Period
	// Slots begin later than the period if it has too many results. IsCut says so.
	Slots []Slot
	IsCut bool
	// Troubles are the latest first.
	Troubles []health.Episode
}

// Slot is the times of the results in a period that were up.
type Slot struct {
	results.Period
	health.Timings
}

// Detail reads the store.
func (v View) Detail(check string, length time.Duration) (Detail, error) {
	detail := Detail{Period: results.Period{From: v.Now.Add(-length), To: v.Now}}
	raw := results.Period{From: v.Now.Add(-min(length, longestRaw)), To: v.Now}
	read, err := v.History.Store.Latest(check, v.History.Vantage, raw, mostRaw)
	if err != nil {
		return detail, err
	}
	width := max(length/mostSlots, v.History.Rules.Of(check).Interval.Duration())
	var episodes health.Episodes
	slots := map[time.Time]*health.Summariser{}
	err = v.History.Store.Scan(check, v.History.Vantage, read, func(result results.Result) {
		if result.Reason != results.ReasonBusy {
			episodes.Add(result)
		}
		if start := result.Start.Truncate(width).UTC(); length <= longestRaw {
			if slots[start] == nil {
				slots[start] = new(health.Summariser)
				detail.Slots = append(detail.Slots, Slot{Period: results.Period{From: start, To: start.Add(width)}})
			}
			slots[start].Add(result)
		}
	})
	for i, slot := range detail.Slots {
		detail.Slots[i].Timings = slots[slot.From].Summary().Timings()
	}
	detail.Troubles = latestTroubles(episodes.List(), health.During(v.History.Runs(check), detail.Period))
	detail.IsCut = length <= longestRaw && read.From.After(raw.From)
	if length <= longestRaw || err != nil {
		return detail, err
	}
	books, err := v.History.Open([]string{check}, detail.Period)
	for _, day := range books.Trend(check) {
		detail.Slots = append(detail.Slots, Slot{results.Period{From: day.Day, To: day.Day.Add(24 * time.Hour)}, day.Timings})
	}
	return detail, err
}

// latestTroubles falls back on the runs, which outlive the raw results and know no targets.
func latestTroubles(episodes []*health.Episode, runs []health.Run) (troubles []health.Episode) {
	oldest := results.AllTime().To
	for _, episode := range episodes {
		troubles = append(troubles, *episode)
		oldest = results.Earlier(oldest, episode.Start)
	}
	for _, run := range runs {
		if run.Status == results.Fail && run.Last.Before(oldest) {
			troubles = append(troubles, health.Episode{Result: results.Result{Finding: run.Finding, Start: run.From}, Count: run.Count, Last: run.Last})
		}
	}
	slices.SortStableFunc(troubles, func(a, b health.Episode) int { return b.Last.Compare(a.Last) })
	return troubles[:min(len(troubles), mostShown)]
}

// Hour counts the rounds at one hour of the day that failed, and those that warned.
type Hour struct{ Failed, Warned float64 }

// ByHour spreads a run's rounds evenly over it. Busy is no trouble.
func (v View) ByHour(check string, period results.Period) (hours [24]Hour) {
	const step = 15 * time.Minute // every zone's hours begin on one
	for _, run := range health.During(v.History.Runs(check), period) {
		urgency := health.Urgency(run.Finding)
		span := results.Period{From: run.From, To: run.Last.Add(time.Millisecond)}
		if urgency != results.Fail && urgency != results.Warn {
			continue
		}
		shown := span.Within(period)
		for at := shown.From.Truncate(step); at.Before(shown.To); at = at.Add(step) {
			hour := &hours[at.In(v.Now.Location()).Hour()]
			rounds := float64(run.Count) * float64(shown.Within(results.Period{From: at, To: at.Add(step)}).Length()) / float64(span.Length())
			if urgency == results.Fail {
				hour.Failed += rounds
			} else {
				hour.Warned += rounds
			}
		}
	}
	return hours
}

package status

import (
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

const (
	// A page reads no more raw results than these two allow. A longer range is drawn from the days' summaries.
	longestRaw = 7 * 24 * time.Hour
	mostRaw    = 200_000

	mostSlots    = 96
	mostEpisodes = 15
)

// Detail is a check's past, for its page.
type Detail struct {
	results.Period
	Slots []Slot
	// IsCut means that the period has too many results, so the Slots begin later than it does.
	IsCut bool
	// Episodes are the times at which it did not pass, the latest first.
	Episodes []health.Episode
}

// Slot is one step of a chart: how long the results took that were up in its period.
type Slot struct {
	results.Period
	health.Timings
}

// Detail reads from the store what a check did in the last length of time.
func (v View) Detail(check string, length time.Duration) (Detail, error) {
	source := v.History.Source
	detail := Detail{Period: results.Period{From: v.Now.Add(-length), To: v.Now}}
	wanted := results.Period{From: v.Now.Add(-min(length, longestRaw)), To: v.Now}
	readable, err := source.Store.ShortenToLatest(check, source.Vantage, wanted, mostRaw)
	if err != nil {
		return detail, err
	}

	isFromRaw := length <= longestRaw
	interval := source.Rules.Of(check).Interval.Duration()
	slots := slotBuilder{width: max(length/mostSlots, interval), byStart: map[time.Time]*health.Summariser{}}
	var episodes health.Episodes
	err = source.Store.Scan(check, source.Vantage, readable, func(result results.Result) {
		if result.Reason != results.ReasonBusy {
			episodes.Add(result)
		}
		if isFromRaw {
			slots.add(result)
		}
	})
	runs := health.During(v.History.Runs(check), detail.Period)
	detail.Episodes = latestEpisodes(episodes.List(), runs)
	detail.Slots = slots.finish()
	detail.IsCut = isFromRaw && readable.From.After(wanted.From)
	if isFromRaw || err != nil {
		return detail, err
	}

	history, err := source.Open([]string{check}, detail.Period)
	for _, day := range history.Trend(check) {
		period := results.Period{From: day.Day, To: day.Day.Add(24 * time.Hour)}
		detail.Slots = append(detail.Slots, Slot{Period: period, Timings: day.Timings})
	}
	return detail, err
}

// slotBuilder sums up raw results in slots of one width. It makes no slot for a time without results.
type slotBuilder struct {
	width   time.Duration
	starts  []time.Time
	byStart map[time.Time]*health.Summariser
}

func (b *slotBuilder) add(result results.Result) {
	start := result.Start.Truncate(b.width).UTC()
	if b.byStart[start] == nil {
		b.byStart[start] = new(health.Summariser)
		b.starts = append(b.starts, start)
	}
	b.byStart[start].Add(result)
}

func (b *slotBuilder) finish() (slots []Slot) {
	for _, start := range b.starts {
		period := results.Period{From: start, To: start.Add(b.width)}
		slots = append(slots, Slot{Period: period, Timings: b.byStart[start].Summary().Timings()})
	}
	return slots
}

// latestEpisodes adds the failed runs from before the oldest episode. Runs outlive the raw results, but know no targets.
func latestEpisodes(episodes []*health.Episode, runs []health.Run) (latest []health.Episode) {
	oldest := results.AllTime().To
	for _, episode := range episodes {
		latest = append(latest, *episode)
		oldest = results.Earlier(oldest, episode.Start)
	}
	for _, run := range runs {
		if run.Status == results.Fail && run.Last.Before(oldest) {
			first := results.Result{Finding: run.Finding, Start: run.From}
			latest = append(latest, health.Episode{Result: first, Count: run.Count, Last: run.Last})
		}
	}
	slices.SortStableFunc(latest, func(a, b health.Episode) int { return b.Last.Compare(a.Last) })
	return latest[:min(len(latest), mostEpisodes)]
}

// Hour counts the rounds at one hour of the day that failed, and those that warned.
type Hour struct{ Failed, Warned float64 }

// ByHour counts a check's bad rounds by the hour of the day. It takes a run's rounds to be spread evenly over it.
// A busy queue is not counted.
func (v View) ByHour(check string, period results.Period) (hours [24]Hour) {
	const step = 15 * time.Minute // in every zone, hours begin on a quarter of an hour of UTC
	for _, run := range health.During(v.History.Runs(check), period) {
		urgency := health.Urgency(run.Finding)
		if urgency != results.Fail && urgency != results.Warn {
			continue
		}
		whole := results.Period{From: run.From, To: run.Last.Add(time.Millisecond)}
		shown := whole.Within(period)
		for at := shown.From.Truncate(step); at.Before(shown.To); at = at.Add(step) {
			part := shown.Within(results.Period{From: at, To: at.Add(step)})
			rounds := float64(run.Count) * float64(part.Length()) / float64(whole.Length())
			hour := &hours[at.In(v.Now.Location()).Hour()]
			if urgency == results.Fail {
				hour.Failed += rounds
			} else {
				hour.Warned += rounds
			}
		}
	}
	return hours
}

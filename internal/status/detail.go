package status

import (
	"cmp"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

const (
	// A chart over a range longer than longestRaw is drawn from the days' summaries. A page reads no more than mostRaw results.
	longestRaw = 7 * 24 * time.Hour
	mostRaw    = 200_000

	mostSlots = 96
)

// Detail is a check's past, for its page. All of it is of one moment, so that its parts agree.
type Detail struct {
	results.Period
	Timeline health.Timeline
	Hours    [24]Hour
	Slots    []Slot
	// IsCut means that the period has too many results, so the Slots begin later than it does.
	IsCut bool
	// Episodes are the times at which it did not pass that reach into the period, each from its true start.
	// Those that still stand come first, and then the latest.
	Episodes []Episode
}

// Episode is a time at which a target, or the whole check, did not pass.
type Episode struct {
	health.Episode
	// Stands means that it is still how things are.
	Stands bool
}

// Slot is one step of a chart: how long the results took that were up in its period.
type Slot struct {
	results.Period
	health.Timings
}

// Detail reads from the store what a check did in the last length of time.
func (v View) Detail(check string, length time.Duration) (Detail, error) {
	source := v.History.Source
	period := results.Period{From: v.Now.Add(-length), To: v.Now}
	detail := Detail{Period: period, Timeline: v.Timeline(v.TopicOf(check), period), Hours: v.byHour(check, period)}
	isFromRaw := length <= longestRaw
	interval := source.Rules.Of(check).Interval.Duration()
	slots := slotBuilder{width: max(length/mostSlots, interval), byStart: map[time.Time]*health.Summariser{}}

	vantage := source.Vantage
	if configured := v.Plan.Check(check); configured != nil && configured.IsForOneProber() {
		vantage = cmp.Or(v.History.Joint.Speakers[check].Vantage, vantage)
	}
	allowance := mostRaw
	for _, stretch := range slices.Backward(v.stretchesToRead(check, period)) {
		readable, err := source.Store.ShortenToLatest(check, vantage, stretch, max(allowance, 0))
		if err != nil {
			return detail, err
		}
		reader := episodeReader{runs: health.During(v.History.Record.Runs[check], stretch)}
		err = source.Store.Scan(check, vantage, readable, func(result results.Result) {
			allowance--
			reader.add(result)
			if isFromRaw && period.Holds(result.Start) {
				slots.add(result)
			}
		})
		if err != nil {
			return detail, err
		}
		detail.Episodes = append(detail.Episodes, v.episodesIn(period, check, reader.finish())...)
		detail.IsCut = detail.IsCut || (isFromRaw && readable.From.After(period.From))
	}
	slices.SortStableFunc(detail.Episodes, compareEpisodes)
	if isFromRaw {
		detail.Slots = slots.finish()
		return detail, nil
	}

	history, err := source.Open([]string{check}, period)
	for _, day := range history.Trend(check) {
		period := results.Period{From: day.Day, To: day.Day.Add(24 * time.Hour)}
		detail.Slots = append(detail.Slots, Slot{Period: period, Timings: day.Timings})
	}
	return detail, err
}

// stretchesToRead are the period's last days, and the whole of each spell of trouble that reaches into it. They are a Union.
func (v View) stretchesToRead(check string, period results.Period) []results.Period {
	const shortestPause = time.Hour // spells that are nearer than this are read in one go
	stretches := []results.Period{{From: results.Later(period.From, period.To.Add(-longestRaw)), To: period.To}}
	for _, spell := range health.Spells(v.History.Record.Runs[check]) {
		if spell.Within(period).Length() > 0 {
			spell.To = results.Earlier(spell.To.Add(shortestPause), period.To)
			stretches = append(stretches, spell)
		}
	}
	return results.Union(stretches)
}

// episodeReader finds episodes in raw results. Where those are pruned, too many or not yet stored, it takes the runs in their place.
type episodeReader struct {
	episodes health.Episodes
	// runs are those that the results have yet to pass, and read is the start of the last result so far.
	runs []health.Run
	read time.Time
}

func (r *episodeReader) add(result results.Result) {
	start := result.Start.Truncate(time.Millisecond)
	for len(r.runs) > 0 && r.runs[0].From.Before(start) {
		run := r.runs[0]
		if run.From.After(r.read) {
			r.episodes.AddRun(run, results.Period{From: run.From, To: start})
		}
		if run.Last.After(start) {
			break
		}
		r.runs = r.runs[1:]
	}
	r.read = start
	r.episodes.Add(result)
}

func (r *episodeReader) finish() []*health.Episode {
	for _, run := range r.runs {
		if run.Last.After(r.read) {
			r.episodes.AddRun(run, results.Period{From: r.read, To: results.AllTime().To})
		}
	}
	return r.episodes.List()
}

// episodesIn keeps the episodes that reach into the period or still stand, but none of a busy queue.
func (v View) episodesIn(period results.Period, check string, episodes []*health.Episode) (kept []Episode) {
	suspects := v.State(check).Suspects()
	for _, episode := range episodes {
		_, isSuspect := slices.BinarySearch(suspects, episode.Target)
		stands := !episode.HasEnded && (!episode.Until.Before(v.Now) || isSuspect)
		if episode.Reason != results.ReasonBusy && (stands || episode.Until.After(period.From)) {
			kept = append(kept, Episode{Episode: *episode, Stands: stands})
		}
	}
	return kept
}

func compareEpisodes(a, b Episode) int {
	switch {
	case a.Stands == b.Stands:
		return b.Start.Compare(a.Start)
	case a.Stands:
		return -1
	}
	return 1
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

// Hour counts the rounds at one hour of the day that failed, and those that warned.
type Hour struct{ Failed, Warned int }

// byHour counts a check's bad rounds by the hour of the day. It takes a run's rounds to be spread evenly over it.
// A busy queue is not counted.
func (v View) byHour(check string, period results.Period) (hours [24]Hour) {
	const step = 15 * time.Minute // in every zone, hours begin on a quarter of an hour of UTC
	for _, run := range health.During(v.History.Runs(check), period) {
		urgency := health.Urgency(run.Finding)
		if urgency != results.Fail && urgency != results.Warn {
			continue
		}
		spacing := max(run.Last.Sub(run.From)/time.Duration(max(run.Count-1, 1)), time.Millisecond)
		roundsBefore := func(moment time.Time) int { return min(int((moment.Sub(run.From)+spacing-1)/spacing), run.Count) }
		shown := period.Within(results.Period{From: run.From, To: run.Last.Add(time.Millisecond)})
		for at := shown.From.Truncate(step); at.Before(shown.To); at = at.Add(step) {
			part := shown.Within(results.Period{From: at, To: at.Add(step)})
			rounds := roundsBefore(part.To) - roundsBefore(part.From)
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

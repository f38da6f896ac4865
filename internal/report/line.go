package report

import (
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// views are the timelines of a check or service. A service's best and worst case are
// combined from its members': one that is down may hide another that was not seen.
// Unblocked is as seen, with all blocked time unknown.
type views struct{ seen, best, worst, disputed, unblocked health.Timeline }

func viewsOf(timeline, unblocked health.Timeline, excused, disputed []results.Period) views {
	excused = results.Union(excused)
	seen := timeline.Excusing(excused)
	return views{
		seen,
		seen.Supposing(health.TimeUp),
		timeline.Supposing(health.TimeDown).Excusing(excused),
		timeline.Excusing(results.Union(disputed)),
		unblocked,
	}
}

func (b *History) combine(service config.Service, all map[string]views) views {
	each := func(pick func(views) health.Timeline) health.Timeline {
		var members []health.Timeline
		for _, name := range service.Members {
			member, known := all[name]
			if !known {
				unseen := health.NewTimeline(nil, b.Scheduled(name), b.period)
				member = viewsOf(unseen, unseen, nil, nil)
			}
			members = append(members, pick(member))
		}
		return health.CombineTimelines(members, service.Any)
	}
	return views{
		each(func(v views) health.Timeline { return v.seen }), each(func(v views) health.Timeline { return v.best }),
		each(func(v views) health.Timeline { return v.worst }), each(func(v views) health.Timeline { return v.disputed }),
		each(func(v views) health.Timeline { return v.unblocked }),
	}
}

// raw takes excused time back to be downtime.
func raw(tally health.Tally) health.Tally {
	tally[health.TimeDown], tally[health.TimeExcused] = tally[health.TimeDown]+tally[health.TimeExcused], 0
	return tally
}

func (b *History) ratios(name string, seen, best, worst health.Tally) Ratios {
	by := b.Rules
	ratios := Ratios{
		Availability: seen.Availability(by), AvailabilityBest: best.Availability(by), AvailabilityWorst: worst.Availability(by),
		Reliability: seen.Reliability(by), ReliabilityBest: best.Reliability(by), ReliabilityWorst: worst.Reliability(by), Coverage: seen.Coverage(),
	}
	if at := slices.IndexFunc(by.Targets, func(target config.AvailabilityTarget) bool { return target.Of == name }); at >= 0 {
		wanted := by.Targets[at].AtLeast
		ratios.Target = &Target{wanted, ratios.Availability.Reaches(wanted), ratios.AvailabilityWorst.Reaches(wanted) == ratios.AvailabilityBest.Reaches(wanted)}
	}
	return ratios
}

func (b *History) line(name string, of views, outages []Outage) Line {
	seen := of.seen.Excusing(b.Stoppages).Tally(b.period)
	best := of.best.Excusing(b.Stoppages).Tally(b.period)
	worst := of.worst.Excusing(b.Stoppages).Tally(b.period)
	line := Line{
		Up: Millis(seen.Up()), Down: Millis(raw(seen)[health.TimeDown]), Scheduled: Millis(seen[health.TimeScheduled]), Unknown: Millis(seen.Unknown()), Busy: Millis(seen[health.TimeBusy]),
		Ratios:   b.ratios(name, raw(seen), raw(best), raw(worst)),
		Adjusted: Adjusted{Millis(seen[health.TimeExcused]), Millis(of.disputed.Tally(b.period)[health.TimeExcused]), b.ratios(name, seen, best, worst)},
		Outages:  []Outage{}, Timeline: of.seen.Excusing(b.Stoppages), Unstopped: of.seen, Worst: of.worst,
	}
	line.Degraded = Millis(seen[health.TimeDegraded])
	line.Blocked = line.Down - Millis(of.unblocked.Tally(b.period)[health.TimeDown])
	for _, outage := range outages {
		outage.Down = Millis(raw(of.seen.Tally(results.Period{From: outage.FirstBad, To: outage.Until}))[health.TimeDown])
		if outage.Down > 0 {
			line.Outages, line.Longest = append(line.Outages, outage), max(line.Longest, outage.Down)
		}
	}
	if count := Millis(len(line.Outages)); count > 0 {
		line.MTBF, line.MTTR = new(line.Up/count), new((line.Down+count-1)/count)
	}
	return line
}

func (b *History) serviceLine(name string, of views) Line {
	var outages []Outage
	for _, outage := range of.seen.Outages() {
		outages = append(outages, Outage{Outage: outage})
	}
	line := b.line(name, of, outages)
	line.Service = name
	return line
}

// charge is time in which a check's downtime belongs to an incident.
type charge struct {
	results.Period
	incident *health.Incident
}

// charges takes the check's own incidents, and those that took it down.
func (b *History) charges(check string, incidents []*health.Incident) (found []charge) {
	for _, incident := range incidents {
		own, shadows := incident.Charges(b.Rules)
		if incident.Check == check {
			for _, period := range own {
				found = append(found, charge{period, incident})
			}
			continue
		}
		for _, shadow := range shadows {
			for _, run := range health.During(b.Record.Runs[check], shadow) {
				if run.Status == results.Fail && shadow.Holds(run.Last) { // its last failure holds until it is tried again
					shadow.To = results.Later(shadow.To, run.Until)
				}
			}
			found = append(found, charge{shadow, incident})
		}
	}
	slices.SortStableFunc(found, func(a, b charge) int { return a.From.Compare(b.From) })
	return found
}

// rulingEnds finds where an incident became something that its note's author had not seen: it
// failed for a new reason, or again after an hour without a failure.
func (b *History) rulingEnds(incident health.Incident, ruling health.Note) (end time.Time, isCut bool) {
	var reasons []results.Reason
	for _, run := range health.During(b.Record.Runs[incident.Check], incident.Period()) {
		switch {
		case run.Status != results.Fail:
			continue
		case run.From.Before(ruling.To):
			reasons = append(reasons, run.Reason)
		case !slices.Contains(reasons, run.Reason) || run.From.Sub(end) > time.Hour:
			return run.From, true
		}
		end = run.Until
	}
	return end, false
}

// Excuses reports whether the moment lies in a part of the incident that an undisputed note puts on an excused party.
func (b *History) Excuses(incident health.Incident, moment time.Time) bool {
	ruling, noted := incident.Ruling()
	if !noted || incident.Severity != health.Down || ruling.Disputed || !slices.Contains(b.Rules.Excused, ruling.Responsible) ||
		!incident.Period().Holds(moment) {
		return false
	}
	end, isCut := b.rulingEnds(incident, ruling)
	return !isCut || moment.Before(end)
}

// ruledTime lets a check's own incident keep the time that it shares with a cause's.
func (b *History) ruledTime(check string, charges []charge) (excused, disputed []results.Period) {
	for _, one := range charges {
		ruling, noted := one.incident.Ruling()
		if !noted {
			continue
		}
		parts := []results.Period{one.Period}
		if end, isCut := b.rulingEnds(*one.incident, ruling); isCut {
			parts[0].To = results.Earlier(one.To, end)
		}
		for _, own := range charges {
			if last := &parts[len(parts)-1]; one.incident.Check != check && own.incident.Check == check && own.Within(*last).Length() > 0 {
				rest := results.Period{From: own.To, To: last.To}
				last.To = own.From
				parts = append(parts, rest)
			}
		}
		if ruling.Disputed {
			disputed = append(disputed, parts...)
		} else if slices.Contains(b.Rules.Excused, ruling.Responsible) {
			excused = append(excused, parts...)
		}
	}
	return excused, disputed
}

func (b *History) checkLine(check string, incidents []*health.Incident) (Line, views) {
	account := b.accounts[check]
	charges := b.charges(check, incidents)
	excused, disputed := b.ruledTime(check, charges)
	runs := b.Runs(check)
	for _, run := range runs {
		if run.Status == results.Fail && slices.Contains(b.Rules.ExcusedReasons, run.Reason) {
			excused = append(excused, results.Period{From: run.From, To: run.Until})
		}
	}
	excused = append(excused, b.excusedByReason(check)...)
	timeline := health.NewTimeline(runs, b.Scheduled(check), b.period)
	if b.Rules.AreFirstEdition() {
		timeline = timeline.WithoutDegraded()
	}
	seen := viewsOf(timeline, health.NewTimeline(b.Record.Runs[check], b.Scheduled(check), b.period), excused, disputed)
	var outages []Outage
	for _, outage := range health.Outages(runs) {
		for len(charges) > 0 && !charges[0].To.After(outage.FirstBad) {
			charges = charges[1:]
		}
		outages = append(outages, Outage{Outage: outage, Reason: outage.Reason})
		if len(charges) > 0 && charges[0].From.Before(outage.Until) {
			outages[len(outages)-1].Incident = charges[0].incident.ID
		}
	}
	line := b.line(check, seen, outages)
	line.Check = check
	line.Timeouts = account.Timings.Timeouts
	line.Trend = account.Trend
	if count := health.CountJobs(account.Jobs, b.period); count != (health.JobCount{}) {
		line.Jobs = &Jobs{count, health.Ratio{Part: int64(count.Passed), Whole: int64(count.Passed + count.Failed)}}
	}
	if nodes := line.Timeline.NodeTally(runs, b.period); nodes.Total() > 0 && b.mayCountNodes(check) {
		line.NodeHours = b.nodeHours(check, nodes)
		line.Target, line.Adjusted.Target = nil, nil // it is the node-hours'
	}
	for _, measure := range account.Timings.Measures {
		line.Latency = append(line.Latency, Latency{
			measure.Name, measure.Count(), units.Measured(measure.Percentile(0.5)), units.Measured(measure.Percentile(0.95)), units.Measured(measure.Percentile(0.99)), measure.Max,
		})
	}
	if whole := slices.IndexFunc(line.Latency, func(latency Latency) bool { return latency.Measure == health.WholeTime }); whole > 0 {
		line.Latency = slices.Concat(line.Latency[whole:whole+1], line.Latency[:whole], line.Latency[whole+1:])
	}
	return line, seen
}

// excusedByReason gives the time in which a check was blocked by a failure that the rules excuse.
func (b *History) excusedByReason(check string) (excused []results.Period) {
	if len(b.Rules.ExcusedReasons) == 0 || b.Rules.AreFirstEdition() {
		return nil
	}
	for _, needed := range b.Rules.Needed(check) {
		for _, run := range b.Record.Runs[needed] {
			if run.Status == results.Fail && slices.Contains(b.Rules.ExcusedReasons, run.Reason) {
				excused = append(excused, results.Period{From: run.From, To: run.Until})
			}
		}
	}
	return excused
}

// mayCountNodes is false for a check that is known to test something else, whatever its values are named.
func (b *History) mayCountNodes(check string) bool {
	part := b.Rules.Of(check).Tests.Part
	return part == "" || part == results.PartQueues
}

func (b *History) nodeHours(check string, tally health.Tally) *NodeHours {
	hours := func(millis int64) float64 { return float64(millis) / float64(time.Hour.Milliseconds()) }
	ratios := func(of health.Tally) Ratios {
		return b.ratios(check, of, of.Supposing(health.TimeUp), of.Supposing(health.TimeDown))
	}
	return &NodeHours{hours(tally.Up()), hours(raw(tally)[health.TimeDown]), hours(tally[health.TimeScheduled]), hours(tally.Unknown()), ratios(raw(tally)), ratios(tally)}
}

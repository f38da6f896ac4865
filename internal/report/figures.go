package report

import (
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// timelines are all that the figures of a check or a service are counted from.
//
// A service's best and worst case are combined from those of its members, and not worked
// out from its own timeline. There, a member that is down may hide another that was not seen.
type timelines struct {
	// seen is what happened. In best all of its unknown time is up, and in worst it is down. All three set excused time apart.
	seen, best, worst health.Timeline
	// disputed sets the disputed downtime apart instead, as if it were excused.
	disputed health.Timeline
	// unblocked has all blocked time as unknown, so that the difference from seen is the blocked time.
	unblocked health.Timeline
}

func newTimelines(timeline, unblocked health.Timeline, excused, disputed []results.Period) timelines {
	excused = results.Union(excused)
	seen := timeline.Excusing(excused)
	return timelines{
		seen:      seen,
		best:      seen.Supposing(health.TimeUp),
		worst:     timeline.Supposing(health.TimeDown).Excusing(excused),
		disputed:  timeline.Excusing(results.Union(disputed)),
		unblocked: unblocked,
	}
}

func (h *History) checkTimelines(check string, charges []charge) timelines {
	scheduled := h.Scheduled(check)
	timeline := health.NewTimeline(h.Runs(check), scheduled, h.period)
	if h.Rules.AreFirstEdition() {
		timeline = timeline.WithoutDegraded()
	}
	unblocked := health.NewTimeline(h.Record.Runs[check], scheduled, h.period)
	excused, disputed := h.notedTime(check, charges)
	excused = append(excused, h.excusedByReason(check)...)
	return newTimelines(timeline, unblocked, excused, disputed)
}

// serviceTimelines combines the members' timelines. A member that has none counts as never seen.
func (h *History) serviceTimelines(service config.Service, byName map[string]timelines) timelines {
	var seen, best, worst, disputed, unblocked []health.Timeline
	for _, name := range service.Members {
		member, isKnown := byName[name]
		if !isKnown {
			unseen := health.NewTimeline(nil, h.Scheduled(name), h.period)
			member = newTimelines(unseen, unseen, nil, nil)
		}
		seen = append(seen, member.seen)
		best = append(best, member.best)
		worst = append(worst, member.worst)
		disputed = append(disputed, member.disputed)
		unblocked = append(unblocked, member.unblocked)
	}
	return timelines{
		seen:      health.CombineTimelines(seen, service.Any),
		best:      health.CombineTimelines(best, service.Any),
		worst:     health.CombineTimelines(worst, service.Any),
		disputed:  health.CombineTimelines(disputed, service.Any),
		unblocked: health.CombineTimelines(unblocked, service.Any),
	}
}

func (h *History) serviceLine(name string, of timelines) Line {
	var outages []Outage
	for _, outage := range of.seen.Outages() {
		outages = append(outages, Outage{Outage: outage})
	}
	line := h.line(name, of, outages)
	line.Service = name
	return line
}

func (h *History) checkLine(check string, of timelines, charges []charge) Line {
	account := h.accounts[check]
	runs := h.Runs(check)
	line := h.line(check, of, outagesWithIncidents(runs, charges))
	line.Check = check
	line.Timeouts = account.Timings.Timeouts
	line.Trend = account.Trend
	line.Latency = latenciesOf(account.Timings)
	line.UserJobs = h.userJobsOf([]string{check})
	h.addVantages(&line)

	jobs := health.CountJobs(account.Jobs, h.period)
	if jobs != (health.JobCount{}) {
		success := health.Ratio{Part: int64(jobs.Passed), Whole: int64(jobs.Passed + jobs.Failed)}
		line.Jobs = &Jobs{JobCount: jobs, Success: success}
	}
	nodeTime := line.Timeline.NodeTally(runs, h.period)
	if nodeTime.Total() > 0 && h.mayCountNodes(check) {
		line.NodeHours = h.nodeHours(check, nodeTime)
		// The check's target is held against its node-hours instead.
		line.Target = nil
		line.Adjusted.Target = nil
	}
	return line
}

// outagesWithIncidents lists a check's outages, each with the first incident that is charged with any of its time.
func outagesWithIncidents(runs []health.Run, charges []charge) (outages []Outage) {
	for _, found := range health.Outages(runs) {
		for len(charges) > 0 && !charges[0].To.After(found.FirstBad) {
			charges = charges[1:]
		}
		outage := Outage{Outage: found, Reason: found.Reason}
		if len(charges) > 0 && charges[0].From.Before(found.Until) {
			outage.Incident = charges[0].incident.ID
		}
		outages = append(outages, outage)
	}
	return outages
}

// line works out the figures that checks and services have in common.
func (h *History) line(name string, of timelines, outages []Outage) Line {
	timeline := of.seen.Excusing(h.Stoppages)
	seen := timeline.Tally(h.period)
	best := of.best.Excusing(h.Stoppages).Tally(h.period)
	worst := of.worst.Excusing(h.Stoppages).Tally(h.period)
	down := Millis(unadjusted(seen)[health.TimeDown])
	line := Line{
		Up:        Millis(seen.Up()),
		Down:      down,
		Scheduled: Millis(seen[health.TimeScheduled]),
		Unknown:   Millis(seen.Unknown()),
		Busy:      Millis(seen[health.TimeBusy]),
		Degraded:  Millis(seen[health.TimeDegraded]),
		Blocked:   down - Millis(of.unblocked.Tally(h.period)[health.TimeDown]),
		Ratios:    h.ratios(name, unadjusted(seen), unadjusted(best), unadjusted(worst)),
		Adjusted: Adjusted{
			Excused:  Millis(seen[health.TimeExcused]),
			Disputed: Millis(of.disputed.Tally(h.period)[health.TimeExcused]),
			Ratios:   h.ratios(name, seen, best, worst),
		},
		Timeline:  timeline,
		Unstopped: of.seen,
		Worst:     of.worst,
	}
	line.setOutages(outages, of.seen)
	return line
}

// setOutages keeps the outages that have downtime in the timeline, and works out the means.
func (l *Line) setOutages(outages []Outage, timeline health.Timeline) {
	l.Outages = []Outage{}
	for _, outage := range outages {
		tally := timeline.Tally(results.Period{From: outage.FirstBad, To: outage.Until})
		outage.Down = Millis(unadjusted(tally)[health.TimeDown])
		if outage.Down > 0 {
			l.Outages = append(l.Outages, outage)
			l.Longest = max(l.Longest, outage.Down)
		}
	}
	// The time up is rounded down and the time down is rounded up, so that neither flatters.
	if count := Millis(len(l.Outages)); count > 0 {
		l.MTBF = new(l.Up / count)
		l.MTTR = new((l.Down + count - 1) / count)
	}
}

// unadjusted counts a tally's excused time as downtime again.
func unadjusted(tally health.Tally) health.Tally {
	tally[health.TimeDown] += tally[health.TimeExcused]
	tally[health.TimeExcused] = 0
	return tally
}

// ratios applies the rules' formulae, and the target of the named check or service if it has one.
func (h *History) ratios(name string, seen, best, worst health.Tally) Ratios {
	ratios := Ratios{
		Availability:      seen.Availability(h.Rules),
		AvailabilityBest:  best.Availability(h.Rules),
		AvailabilityWorst: worst.Availability(h.Rules),
		Reliability:       seen.Reliability(h.Rules),
		ReliabilityBest:   best.Reliability(h.Rules),
		ReliabilityWorst:  worst.Reliability(h.Rules),
		Coverage:          seen.Coverage(),
	}
	at := slices.IndexFunc(h.Rules.Targets, func(target config.AvailabilityTarget) bool { return target.Of == name })
	if at >= 0 {
		wanted := h.Rules.Targets[at].AtLeast
		ratios.Target = &Target{
			AtLeast: wanted,
			Met:     ratios.Availability.Reaches(wanted),
			Certain: ratios.AvailabilityWorst.Reaches(wanted) == ratios.AvailabilityBest.Reaches(wanted),
		}
	}
	return ratios
}

// latenciesOf puts the whole first, and then the phases.
func latenciesOf(timings health.Timings) (latencies []Latency) {
	for _, measure := range timings.Measures {
		latency := Latency{
			Measure: measure.Name,
			Count:   measure.Count(),
			P50:     units.Measured(measure.Percentile(0.5)),
			P95:     units.Measured(measure.Percentile(0.95)),
			P99:     units.Measured(measure.Percentile(0.99)),
			Max:     measure.Max,
		}
		if measure.Name == health.WholeTime {
			latencies = slices.Insert(latencies, 0, latency)
		} else {
			latencies = append(latencies, latency)
		}
	}
	return latencies
}

// mayCountNodes is false for a check that is known to test something else, whatever its values are named.
func (h *History) mayCountNodes(check string) bool {
	part := h.Rules.Of(check).Tests.Part
	return part == "" || part == results.PartQueues
}

// nodeHours takes a tally of node-milliseconds.
func (h *History) nodeHours(check string, tally health.Tally) *NodeHours {
	hours := func(millis int64) float64 { return float64(millis) / float64(time.Hour.Milliseconds()) }
	ratiosOf := func(seen health.Tally) Ratios {
		return h.ratios(check, seen, seen.Supposing(health.TimeUp), seen.Supposing(health.TimeDown))
	}
	return &NodeHours{
		Up:        hours(tally.Up()),
		Down:      hours(unadjusted(tally)[health.TimeDown]),
		Scheduled: hours(tally[health.TimeScheduled]),
		Unknown:   hours(tally.Unknown()),
		Ratios:    ratiosOf(unadjusted(tally)),
		Adjusted:  ratiosOf(tally),
	}
}

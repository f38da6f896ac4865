package trial

import (
	"fmt"
	"math"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// judgeAvailability adds the clauses on each check and service whose availability the terms name.
func (j *judging) judgeAvailability() {
	lines := j.Figures.Lines()
	for _, terms := range j.Availability {
		var line report.Line
		at := slices.IndexFunc(lines, func(line report.Line) bool { return line.Name() == terms.Of })
		if at >= 0 {
			line = lines[at]
		}
		var unknownShare Clause
		isSeenEnough := true
		if terms.MaxUnknown != nil {
			unknownShare = j.unknownShareClause(terms, line)
			isSeenEnough = unknownShare.Status.Up()
		}
		if terms.AtLeast != nil {
			j.Clauses = append(j.Clauses, j.availabilityClause(terms, line, isSeenEnough))
		}
		if terms.LongestOutage != nil {
			j.Clauses = append(j.Clauses, j.longestOutageClause(terms, line, isSeenEnough))
		}
		if terms.MaxUnknown != nil {
			j.Clauses = append(j.Clauses, unknownShare)
		}
	}
}

// weight is how many nodes a moment counts for, on average. It is 1 unless the figures are in node-hours.
func (j *judging) weight(coverage health.Ratio) float64 {
	elapsed := max(j.elapsed.Length().Milliseconds(), 1)
	return max(float64(coverage.Whole)/float64(elapsed), 1)
}

// withRestUp is the ratio at the trial's end, if all goes well from now on.
func (j *judging) withRestUp(ratio, coverage health.Ratio) health.Ratio {
	rest := int64(float64(j.left.Milliseconds()) * j.weight(coverage))
	return health.Ratio{Part: ratio.Part + rest, Whole: ratio.Whole + rest}
}

// availabilityClause passes only if the target is met with all unknown time down, and fails only if it is missed with all of it up.
func (j *judging) availabilityClause(terms Availability, line report.Line, isSeenEnough bool) Clause {
	_, ratios := line.Headline()
	worst := ratios.AvailabilityWorst
	best := ratios.AvailabilityBest
	target := *terms.AtLeast
	clause := newClause(availabilityKind, terms.Of, target, units.Ratio, false)
	if line.NodeHours != nil {
		clause.Kind = nodeHoursKind
	}
	if ratios.Availability.Whole > 0 {
		clause.setFigure(ratios.Availability.Float())
	}
	clause.Message = fmt.Sprintf("%s at worst and %s at best, with %s seen", worst, best, ratios.Coverage)
	if ratios.Coverage.Part == ratios.Coverage.Whole {
		clause.Message = "no time is unknown"
	}
	passes := isSeenEnough && worst.Reaches(target)
	fails := best.Whole > 0 && !best.Reaches(target)
	clause.decide(passes, fails)

	worstAtEnd := j.withRestUp(worst, ratios.Coverage)
	clause.Possible = worstAtEnd.Reaches(target)
	spareMillis := (float64(worstAtEnd.Part) - target*float64(worstAtEnd.Whole)) / j.weight(ratios.Coverage)
	clause.Allowance = new(math.Floor(spareMillis+1e-6) / 1000)
	bestAtEnd := j.withRestUp(best, ratios.Coverage)
	if j.left > 0 && bestAtEnd.Reaches(target) {
		clause.withdrawFailure()
	}
	return clause
}

// unknownShareClause never fails, since too much unknown time is the prober's fault. It only stays unknown.
func (j *judging) unknownShareClause(terms Availability, line report.Line) Clause {
	_, ratios := line.Headline()
	seen := ratios.Coverage
	clause := newClause(unknownShareKind, terms.Of, *terms.MaxUnknown, units.Ratio, true)
	if seen.Whole > 0 {
		clause.setFigure(float64(seen.Whole-seen.Part) / float64(seen.Whole))
	}
	leastSeen := 1 - clause.Target
	clause.decide(seen.Reaches(leastSeen), false)
	clause.Possible = j.withRestUp(seen, seen).Reaches(leastSeen)
	if !clause.Status.Up() {
		clause.Message = "the prober saw too little"
	}
	return clause
}

// longestOutageClause passes only if no unknown time could hide a longer outage.
func (j *judging) longestOutageClause(terms Availability, line report.Line, isSeenEnough bool) Clause {
	limit := *terms.LongestOutage
	seen := longestOutageIn(line.Unstopped)
	worst := longestOutageIn(line.Worst)
	// Failures on either side of unknown time may have been two outages.
	best := longestOutageIn(line.Unstopped.Supposing(health.TimeUp))
	clause := newClause(longestOutageKind, terms.Of, limit.Seconds(), units.Seconds, true)
	clause.setFigure(seen.Seconds())
	clause.Possible = worst <= limit
	if worst > seen {
		clause.Message = "unknown time could hide one of " + units.FormatWholeSeconds(worst)
	}
	passes := isSeenEnough && worst <= limit && j.elapsed.Length() > 0
	clause.decide(passes, best > limit)
	return clause
}

func longestOutageIn(timeline health.Timeline) (longest time.Duration) {
	for _, outage := range timeline.Outages() {
		lasted := results.Period{From: outage.FirstBad, To: outage.Until}
		longest = max(longest, downtimeIn(timeline, lasted))
	}
	return longest
}

func downtimeIn(timeline health.Timeline, period results.Period) time.Duration {
	tally := timeline.Tally(period)
	return report.Millis(tally[health.TimeDown]).Duration()
}

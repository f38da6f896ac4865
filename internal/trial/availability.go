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

func (j *judging) judgeAvailability() {
	lines := j.Figures.Lines()
	for _, terms := range j.Availability {
		var line report.Line
		if at := slices.IndexFunc(lines, func(line report.Line) bool { return line.Name() == terms.Of }); at >= 0 {
			line = lines[at]
		}
		_, ratios := line.Headline()
		isSeenEnough := true
		var unknown []Clause
		if terms.MaxUnknown != nil {
			unknown = []Clause{j.unknownShare(terms, ratios.Coverage)}
			isSeenEnough = unknown[0].Status.Up()
		}
		if terms.AtLeast != nil {
			j.Clauses = append(j.Clauses, j.availability(terms, line, isSeenEnough))
		}
		if terms.LongestOutage != nil {
			j.Clauses = append(j.Clauses, j.longestOutage(terms, line, isSeenEnough))
		}
		j.Clauses = append(j.Clauses, unknown...)
	}
}

// weight is how many nodes a moment counts for, on average.
func (j *judging) weight(coverage health.Ratio) float64 {
	return max(float64(coverage.Whole)/float64(max(j.elapsed.Length().Milliseconds(), 1)), 1)
}

// withRestUp is the ratio at the end, if all goes well from now on.
func (j *judging) withRestUp(ratio, coverage health.Ratio) health.Ratio {
	rest := int64(float64(j.left.Milliseconds()) * j.weight(coverage))
	return health.Ratio{Part: ratio.Part + rest, Whole: ratio.Whole + rest}
}

// availability passes only in the worst case, and fails only in the best.
func (j *judging) availability(terms Availability, line report.Line, isSeenEnough bool) Clause {
	_, ratios := line.Headline()
	target := *terms.AtLeast
	clause := newClause(availabilityKind, terms.Of, target, units.Ratio, false)
	if line.NodeHours != nil {
		clause.Kind = nodeHoursKind
	}
	if ratios.Availability.Whole > 0 {
		clause.setFigure(ratios.Availability.Float())
	}
	clause.Message = fmt.Sprintf("%s at worst and %s at best, with %s seen", ratios.AvailabilityWorst, ratios.AvailabilityBest, ratios.Coverage)
	if ratios.Coverage.Part == ratios.Coverage.Whole {
		clause.Message = "no time is unknown"
	}
	clause.decide(isSeenEnough && ratios.AvailabilityWorst.Reaches(target), ratios.AvailabilityBest.Whole > 0 && !ratios.AvailabilityBest.Reaches(target))
	atEnd := j.withRestUp(ratios.AvailabilityWorst, ratios.Coverage)
	clause.Possible = atEnd.Reaches(target)
	clause.Allowance = new(math.Floor((float64(atEnd.Part)-target*float64(atEnd.Whole))/j.weight(ratios.Coverage)+1e-6) / 1000)
	if atBest := j.withRestUp(ratios.AvailabilityBest, ratios.Coverage); j.left > 0 && atBest.Reaches(target) {
		clause.decideLater()
	}
	return clause
}

// unknownShare never fails: it is the prober that was at fault.
func (j *judging) unknownShare(terms Availability, coverage health.Ratio) Clause {
	clause := newClause(unknownShareKind, terms.Of, *terms.MaxUnknown, units.Ratio, true)
	if coverage.Whole > 0 {
		clause.setFigure(float64(coverage.Whole-coverage.Part) / float64(coverage.Whole))
	}
	clause.decide(coverage.Reaches(1-clause.Target), false)
	clause.Possible = j.withRestUp(coverage, coverage).Reaches(1 - clause.Target)
	if !clause.Status.Up() {
		clause.Message = "the prober saw too little"
	}
	return clause
}

// longestOutage takes unknown time as down to see whether it could hide a longer one.
func (j *judging) longestOutage(terms Availability, line report.Line, isSeenEnough bool) Clause {
	longest := func(timeline health.Timeline) (length time.Duration) {
		for _, outage := range timeline.Outages() {
			length = max(length, report.Millis(timeline.Tally(results.Period{From: outage.FirstBad, To: outage.Until})[health.TimeDown]).Duration())
		}
		return length
	}
	limit := *terms.LongestOutage
	seen := longest(line.Unstopped)
	worst := longest(line.Worst)
	clause := newClause(longestOutageKind, terms.Of, limit.Seconds(), units.Seconds, true)
	clause.setFigure(seen.Seconds())
	clause.Possible = worst <= limit
	if worst > seen {
		clause.Message = "unknown time could hide one of " + units.FormatWholeSeconds(worst)
	}
	// Failures on either side of unknown time may have been two outages.
	clause.decide(isSeenEnough && worst <= limit && j.elapsed.Length() > 0, longest(line.Unstopped.Supposing(health.TimeUp)) > limit)
	return clause
}

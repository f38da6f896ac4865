package report

import (
	"fmt"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Outcome says how a figure stands against its bound. It passes only if it would with all that is in doubt
// against it, and fails only if it would with all of that in its favour.
type Outcome struct {
	config.Bound
	// Figure is nil without evidence.
	Figure  *float64       `json:"figure"`
	Status  results.Status `json:"status"`
	Message string         `json:"message"`
}

// decide takes the figure as it was seen, and as it may have been at worst and at best.
func (o *Outcome) decide(seen, worst, best float64) {
	isMet := func(figure float64) bool {
		return figure == o.Limit || (figure < o.Limit) == o.Bound.Figure.IsCeiling()
	}
	o.Figure = &seen
	if isMet(worst) {
		o.Status = results.Pass
	} else if !isMet(best) {
		o.Status = results.Fail
	}
}

// outcomes leaves out the bounds of what has no line.
func (h *History) outcomes(lines []Line) (outcomes []Outcome) {
	for _, bound := range h.Rules.Bounds {
		at := slices.IndexFunc(lines, func(line Line) bool { return line.Name() == bound.Of })
		if at < 0 {
			continue
		}
		outcome := Outcome{Bound: bound, Status: results.Unknown}
		if h.Rules.ReadsRecords(bound.Of) && bound.Figure != config.MaxOutages {
			h.judgeUserJobs(&outcome, lines[at].UserJobs)
		} else {
			h.judgeOutages(&outcome, lines[at])
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes
}

// judgeOutages leaves out the outages that are wholly excused. A gap of more than one interval may hide another.
func (h *History) judgeOutages(outcome *Outcome, line Line) {
	var interval time.Duration
	for _, check := range h.Rules.UnderlyingChecks([]string{outcome.Of}) {
		if check == outcome.Of || line.Service != "" {
			interval = max(interval, h.Rules.Of(check).Interval.Duration())
		}
	}
	period := h.untilNow(h.period)
	var outages, gaps int
	for _, outage := range line.Unstopped.Outages() {
		if line.Unstopped.Tally(results.Period{From: outage.FirstBad, To: outage.Until})[health.TimeDown] > 0 {
			outages++
		}
	}
	line.Unstopped.Supposing(health.TimeUnknown).Each(period, func(from, to int64, state health.TimeState) {
		if state == health.TimeUnknown && to-from > interval.Milliseconds() {
			gaps++
		}
	})
	tally := line.Unstopped.Tally(period)
	up := Millis(tally.Up()).Duration().Seconds()
	unknown := Millis(tally.Unknown()).Duration().Seconds()
	outcome.Message = plaintext.Plural(outages, "outage") + " in " + units.FormatWholeSeconds(Millis(tally.Up()).Duration()) + " up"
	if gaps > 0 {
		outcome.Message += "; " + plaintext.Plural(gaps, "gap") + " in what was seen could hide more"
	}
	switch {
	case up == 0 && outages == 0:
		outcome.Message = "nothing was seen"
	case outcome.Bound.Figure == config.MaxOutages:
		outcome.decide(float64(outages), float64(outages+gaps), float64(outages))
	default:
		outcome.decide(between(up, outages), between(up, outages+gaps), bestBetween(up+unknown, outages, outcome.Limit))
	}
}

// between is the mean time between failures. Without any, all that is proven is the time itself.
func between(seconds float64, failures int) float64 { return seconds / float64(max(failures, 1)) }

// bestBetween is between, but for a time without a failure, which cannot miss the limit.
func bestBetween(seconds float64, failures int, limit float64) float64 {
	if failures == 0 {
		return limit
	}
	return between(seconds, failures)
}

// judgeUserJobs counts the likely failures at worst, and only the certain ones at best.
func (h *History) judgeUserJobs(outcome *Outcome, jobs *UserJobs) {
	figure := outcome.Bound.Figure
	switch {
	case !h.hasSettled(jobs, outcome.Of):
		outcome.Message = "the records of some of the time have not been read, or not yet a second time"
	case figure == config.MinUtilisation && (jobs.totals.Measured < jobs.totals.Seconds):
		outcome.Message = "the records do not show the running jobs, or the machine's nodes; a nodes check can count those"
	case figure == config.MinUtilisation:
		outcome.decide(jobs.Utilisation.Float(), jobs.Utilisation.Float(), jobs.Utilisation.Float())
		outcome.Message = fmt.Sprintf("of %s node-hours", units.Format(inHours(jobs.totals.Capacity), units.Count))
	case jobs.Ended == 0 || (figure == config.MaxNodeHoursLost && jobs.NodeHours == 0):
		outcome.Message = "no user's job has ended"
	case figure == config.MaxJobsLost:
		lost := float64(jobs.SystemFailed+jobs.SystemLikely) / float64(jobs.Ended)
		outcome.decide(lost, lost, float64(jobs.SystemFailed)/float64(jobs.Ended))
		outcome.Message = fmt.Sprintf("of %d runs, %d for certain and %d likely", jobs.Ended, jobs.SystemFailed, jobs.SystemLikely)
	case figure == config.MaxNodeHoursLost:
		lost := jobs.NodeHoursLost / jobs.NodeHours
		outcome.decide(lost, lost, jobs.NodeHoursCertain/jobs.NodeHours)
		hours := func(value float64) string { return units.Format(value, units.Count) }
		const format = "%s of %s node-hours, and %s for certain"
		outcome.Message = fmt.Sprintf(format, hours(jobs.NodeHoursLost), hours(jobs.NodeHours), hours(jobs.NodeHoursCertain))
	default:
		seconds := float64(jobs.totals.Seconds)
		seen := between(seconds, jobs.Failures)
		outcome.decide(seen, seen, bestBetween(seconds, jobs.certainFailures, outcome.Limit))
		failures := plaintext.Plural(jobs.Failures, "failure")
		outcome.Message = fmt.Sprintf("%s cost users' jobs, %d for certain", failures, jobs.certainFailures)
	}
}

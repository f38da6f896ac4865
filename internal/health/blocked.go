package health

import (
	"maps"
	"slices"

	"hpcanary/results"
)

// Charged returns the runs as the figures count them: a check is down while it is blocked by a check that is down.
// Any other blocked time stays unknown, and so does all of it under the first release's rules.
func (r Record) Charged() map[string][]Run {
	if r.Rules.AreFirstEdition() {
		return r.Runs
	}
	charged := maps.Clone(r.Runs)
	downtimes := map[string][]results.Period{} // each needed check's is worked out once
	for check, runs := range r.Runs {
		if !slices.ContainsFunc(runs, isBlocked) {
			continue
		}
		var down []results.Period
		for _, needed := range r.Rules.Needed(check) {
			if _, isKnown := downtimes[needed]; !isKnown {
				downtimes[needed] = r.downtimeOf(needed)
			}
			down = append(down, downtimes[needed]...)
		}
		charged[check] = failWhereBlocked(runs, results.Union(down))
	}
	return charged
}

func isBlocked(run Run) bool {
	return run.Status == results.Unknown && run.Reason == results.ReasonBlocked
}

// downtimeOf lists the times in which the check failed, outside its scheduled time.
func (r Record) downtimeOf(check string) (periods []results.Period) {
	for _, run := range Without(r.Runs[check], r.scheduled(check)) {
		if run.Status == results.Fail {
			periods = append(periods, run.period())
		}
	}
	return periods
}

// failWhereBlocked splits each blocked run, and makes failures of the parts that lie in the downtime, which must be a Union.
func failWhereBlocked(runs []Run, down []results.Period) []Run {
	charged := make([]Run, 0, len(runs))
	for _, run := range runs {
		if !isBlocked(run) {
			charged = append(charged, run)
			continue
		}
		failing := run
		failing.Status = results.Fail
		rest := run.period()
		for _, period := range endingAfter(down, run.From) {
			part := period.Within(rest)
			if part.Length() == 0 {
				break
			}
			charged = appendPart(charged, run, results.Period{From: rest.From, To: part.From})
			charged = appendPart(charged, failing, part)
			rest.From = part.To
		}
		charged = appendPart(charged, run, rest)
	}
	return charged
}

package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// downIncidents derives the incidents of each check that was down. A check's failures open none in its scheduled time,
// or while a check that it needs has an incident. That incident lists it as blocked instead.
func (r Record) downIncidents(now time.Time) []Incident {
	checks := slices.Sorted(maps.Keys(r.Runs))
	needed := map[string][]string{}
	for _, check := range checks {
		needed[check] = r.Rules.Needed(check)
	}
	// Needs include indirect ones, so a check has more than any check that it needs. This sort puts those before it.
	slices.SortStableFunc(checks, func(a, b string) int { return len(needed[a]) - len(needed[b]) })

	byCheck := map[string][]Incident{}
	for _, check := range checks {
		explained := r.scheduled(check)
		for _, name := range needed[check] {
			for i := range byCheck[name] {
				blocker := &byCheck[name][i]
				_, shadows := blocker.Charges(r.Rules)
				if failsOrIsBlockedIn(r.Runs[check], shadows) {
					blocker.Blocked = append(blocker.Blocked, check)
					explained = append(explained, shadows...)
				}
			}
		}
		runs := Without(r.runsUpTo(check, now), results.Union(explained))
		byCheck[check] = r.downIncidentsOf(check, runs, now)
	}
	var all []Incident
	for _, check := range checks {
		all = append(all, byCheck[check]...)
	}
	return all
}

func failsOrIsBlockedIn(runs []Run, periods []results.Period) bool {
	for _, period := range periods {
		if slices.ContainsFunc(During(runs, period), func(run Run) bool { return Blocks(run.Finding) }) {
			return true
		}
	}
	return false
}

// downIncidentsOf derives one check's incidents, for each cause apart.
func (r Record) downIncidentsOf(check string, runs []Run, now time.Time) (incidents []Incident) {
	causes := causesOf(runs)
	for _, cause := range distinctCauses(runs, causes) {
		outages := Outages(withOnlyCause(cause, runs, causes))
		found := r.downSeries(check, cause, outages, now)
		incidents = append(incidents, found.incidents(now)...)
	}
	return incidents
}

// downSeries sets up the rules by which a check's outages of one cause become incidents.
func (r Record) downSeries(check string, cause results.Cause, outages []Outage, now time.Time) series {
	rule := r.Rules.Of(check)
	interval := rule.Interval.Duration()
	found := series{check: check, rule: rule, severity: Down, cause: cause, areAlike: haveSameReasonAndTargets}
	if r.Rules.AreFirstEdition() {
		found.areAlike = alwaysAlike
	}
	enoughFailures := r.failuresNeeded(rule, cause)
	longEnough := time.Duration(rule.After+1) * interval
	found.opensIncident = func(outage Outage) bool {
		return outage.Failures >= enoughFailures || outage.heldSoFar(now) > longEnough
	}
	for _, outage := range outages {
		found.lastRecovery = results.Later(found.lastRecovery, outage.FirstGood)
		// An outage may have no verdict of its own: the last failure in a window, or in a needed check's incident, holds on past it.
		// That counts only if it lasts.
		if outage.Failures > 0 || outage.Held > 3*interval {
			found.outages = append(found.outages, outage)
		}
	}
	return found
}

// failuresNeeded is how many failures in a row open an incident. Where a check fails to log in,
// it takes at least as many as for the login check that it needs: one lost login must not page through a job.
func (r Record) failuresNeeded(rule config.CheckRule, cause results.Cause) int {
	needed := rule.After
	if cause.Part != results.PartName && cause.Part != results.PartLogin {
		return needed
	}
	for _, other := range r.Rules.Checks {
		if other.Tests.Part == results.PartLogin && slices.Contains(rule.Needs, other.Name) {
			needed = max(needed, other.After)
		}
	}
	return needed
}

// haveSameReasonAndTargets needs only one target in common, and none if either outage names no targets.
func haveSameReasonAndTargets(earlier, later Outage) bool {
	if earlier.Reason != later.Reason {
		return false
	}
	if len(earlier.targets) == 0 || len(later.targets) == 0 {
		return true
	}
	return slices.ContainsFunc(later.targets, func(target string) bool {
		_, isFound := slices.BinarySearch(earlier.targets, target)
		return isFound
	})
}

// causesOf returns the cause of each run that failed, at the run's own index.
// A failure that names no cause, as in the first release, takes that of the next failure in its outage.
func causesOf(runs []Run) []results.Cause {
	causes := make([]results.Cause, len(runs))
	var next results.Cause
	for i, run := range slices.Backward(runs) {
		if run.Status.Up() {
			next = results.Cause{}
		} else if run.Status == results.Fail {
			next = cmp.Or(wholeOf(run.Troubles).Cause, next)
			causes[i] = next
		}
	}
	return causes
}

func distinctCauses(runs []Run, causes []results.Cause) (distinct []results.Cause) {
	for i, run := range runs {
		if run.Status == results.Fail && !slices.Contains(distinct, causes[i]) {
			distinct = append(distinct, causes[i])
		}
	}
	return distinct
}

// withOnlyCause returns the runs as they bear on one cause. A failure of another cause becomes a pass if it
// got past this one's part, as a controller's refusal shows that the login works. Otherwise it becomes unknown.
func withOnlyCause(cause results.Cause, runs []Run, causes []results.Cause) []Run {
	isCopy := false
	for i := range runs {
		if runs[i].Status != results.Fail || causes[i] == cause {
			continue
		}
		if !isCopy {
			runs = slices.Clone(runs)
			isCopy = true
		}
		runs[i].Status = results.Unknown
		if comesBefore(cause.Part, causes[i].Part) {
			runs[i].Status = results.Pass
		}
	}
	return runs
}

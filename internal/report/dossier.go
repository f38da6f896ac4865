package report

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// clueReach is how far before and after an incident's start similar failures are looked for.
const clueReach = 31 * 24 * time.Hour

// Dossier is all that is known of an incident.
type Dossier struct {
	health.Incident
	Down Millis `json:"down_seconds"`
	// DegradedFor is how long its check was degraded, in an incident of that severity.
	DegradedFor Millis `json:"-"`
	// Failed are the targets that failed in it at all, and Passed those that only passed.
	Failed []string `json:"failed_targets"`
	Passed []string `json:"passed_targets"`
	// Pruned means that its raw results are gone, so that those lists are not known.
	Pruned bool `json:"pruned"`
	// FailedNodes are those of Failed that are neither links nor storage targets.
	FailedNodes []string `json:"-"`
	// Error is the first failure, as it was recorded.
	Error string `json:"error"`
	// Latest is the last failure, if that has another reason than the first.
	Latest results.Finding `json:"latest_error,omitzero"`
	// Working are the checks that were seen up in it. Failing are those that did not, and that are no part of this incident.
	Working []string       `json:"working"`
	Failing []OtherFailure `json:"also_failing"`
	Clues   []Clue         `json:"in_common"`
	// OtherJobsFailed counts the users' jobs that failed in its time and on its nodes, and that nothing puts on the system.
	OtherJobsFailed int `json:"other_jobs_failed,omitempty"`
	// Command is the command line that runs the check again. The caller sets it.
	Command string `json:"command"`
}

// OtherFailure is another check that failed during an incident.
type OtherFailure struct {
	Check  string         `json:"check"`
	Reason results.Reason `json:"reason"`
	Since  time.Time      `json:"since"`
	// Degraded means that it is up, and has met the incident's fault on some of its targets.
	Degraded bool `json:"degraded,omitempty"`
}

// Dossier reads the raw results around an incident. GroupOf gives a node's room, switch or block, and may be nil.
func (h *History) Dossier(incident health.Incident, groupOf func(node string) string) (Dossier, error) {
	dossier := h.newDossier(incident)
	around := results.Period{From: incident.FirstBad.Add(-clueReach), To: incident.FirstBad.Add(clueReach)}
	failures := failureHistory{reason: incident.Reason, zone: h.Rules.Zone(), groupOf: groupOf}
	var targets []results.Result
	hasFailed := map[string]bool{}
	scanErr := h.Store.Scan(incident.Check, h.witnessOf(incident), around, func(result results.Result) {
		if result.Status != results.Pass || len(result.Notes) > 0 {
			result = health.Clean(result)
		}
		failures.add(result)
		if !result.IsVerdict() {
			targets = append(targets, result)
			return
		}
		if dossier.isShownBy(result) && incident.Period().Holds(result.Start) {
			dossier.addRound(targets, result, hasFailed)
		}
		targets = targets[:0]
	})
	h.addOtherChecks(&dossier, dossier.Pruned)
	dossier.listTargets(hasFailed)

	costErr := h.addCost(&dossier)
	coincidences, otherErr := h.coincidences(incident, around)
	dossier.Clues = append(dossier.Clues, failures.clues(incident.Period())...)
	dossier.Clues = append(dossier.Clues, coincidences...)
	return dossier, cmp.Or(scanErr, otherErr, costErr)
}

// Brief makes a dossier from the check's latest round alone. It reads nothing, and has no clues.
func (h *History) Brief(incident health.Incident, latest health.State) Dossier {
	dossier := h.newDossier(incident)
	hasFailed := map[string]bool{}
	if dossier.isShownBy(latest.Verdict) {
		dossier.addRound(latest.Targets, latest.Verdict, hasFailed)
	}
	h.addOtherChecks(&dossier, true)
	dossier.listTargets(hasFailed)
	return dossier
}

// newDossier fills in what the runs say. The dossier counts as pruned until a round is added to it.
func (h *History) newDossier(incident health.Incident) Dossier {
	dossier := Dossier{
		Incident: incident,
		Error:    incident.Message,
		Pruned:   true,
		Working:  []string{},
		Failing:  []OtherFailure{},
		Clues:    []Clue{},
	}
	tally := h.tallyOf(incident.Check, h.Record.Runs[incident.Check], h.untilNow(incident.Period()))
	if incident.Severity == health.Down {
		dossier.Down = Millis(tally[health.TimeDown])
	} else {
		dossier.DegradedFor = Millis(tally[health.TimeDegraded])
	}
	return dossier
}

// addOtherChecks says how the checks fared that are no part of the incident. LacksRaw means that no raw results are to be read.
func (h *History) addOtherChecks(dossier *Dossier, lacksRaw bool) {
	lasted := h.untilNow(dossier.Period())
	for _, check := range h.Checks {
		if !dossier.Touches(check) {
			wasSeenUp := func(run health.Run) bool { return run.Status.Up() && h.hasVerdictIn(lasted, check, run, lacksRaw) }
			dossier.addOtherCheck(check, h.accounts[check].Runs, lasted, wasSeenUp)
		}
	}
}

// hasVerdictIn reports whether one of a run's verdicts began in the period. Passes on either side of it prove nothing.
// A run keeps only the times of its first and last, so for the others it takes the raw results, or else a period too long to miss.
func (h *History) hasVerdictIn(period results.Period, check string, run health.Run, lacksRaw bool) bool {
	switch {
	case period.Holds(run.From) || period.Holds(run.Last):
		return true
	case run.Last.Before(period.From) || run.Count <= 2:
		return false
	case lacksRaw:
		spacing := run.Last.Sub(run.From) / time.Duration(run.Count-1)
		return period.Length() >= 2*max(spacing, h.Rules.Of(check).Interval.Duration())
	}
	found := errors.New("a verdict was found")
	err := h.Store.History(check, period.From, period.To, func(result results.Result) error {
		if result.IsVerdict() && slices.Contains(h.Vantages(), result.Vantage) && result.Origin == results.Scheduled {
			return found
		}
		return nil
	})
	return errors.Is(err, found) // what cannot be read was not seen
}

// addOtherCheck lists a check as failing or as working in the time that the incident lasted, if its runs show either.
// While the incident has not closed, a check that is up again is judged only by how it stands now.
func (d *Dossier) addOtherCheck(check string, runs []health.Run, lasted results.Period, wasSeenUp func(health.Run) bool) {
	during := health.During(runs, lasted)
	if len(during) == 0 {
		return
	}
	last := len(during) - 1
	if d.Standing != health.Closed && during[last].Status.Up() {
		during = during[last:]
	}
	failed := slices.IndexFunc(during, func(run health.Run) bool { return run.Status == results.Fail })
	degraded := slices.IndexFunc(during, func(run health.Run) bool { return run.HasFaultIn(d.Cause) })
	switch {
	case failed >= 0:
		outages := health.Outages(runs)
		at := slices.IndexFunc(outages, func(outage health.Outage) bool { return !outage.LastBad.Before(during[failed].From) })
		d.Failing = append(d.Failing, OtherFailure{Check: check, Reason: outages[at].Reason, Since: outages[at].FirstBad})
	case degraded >= 0:
		run := during[degraded]
		d.Failing = append(d.Failing, OtherFailure{Check: check, Reason: run.Reason, Since: run.From, Degraded: true})
	case slices.ContainsFunc(during, wasSeenUp):
		d.Working = append(d.Working, check)
	}
}

// isShownBy reports whether a round's verdict may show this incident's fault, and not another of the same time.
func (d *Dossier) isShownBy(verdict results.Result) bool {
	if d.Severity == health.Degraded {
		return verdict.Status.Up()
	}
	cause := health.State{Verdict: verdict}.Cause()
	return verdict.Status == results.Fail && (cause == d.Cause || cause == results.Cause{})
}

// isAtFault reports whether a target's result is a part of the incident. A degraded incident has only the targets that it names.
func (d *Dossier) isAtFault(target results.Result) bool {
	if d.Severity == health.Degraded {
		_, isOwn := slices.BinarySearch(d.Targets, target.Target)
		return isOwn && target.IsFault()
	}
	return target.Status == results.Fail
}

// addRound takes a round of the incident. HasFailed gets true for each target that has failed, and false for one that has only been up.
func (d *Dossier) addRound(targets []results.Result, verdict results.Result, hasFailed map[string]bool) {
	d.noteLatest(targets)
	for _, target := range targets {
		target = health.Clean(target)
		if !d.isAtFault(target) {
			if target.Status.Up() && !hasFailed[target.Target] {
				hasFailed[target.Target] = false
			}
			continue
		}
		if d.Pruned { // this is the first failure of the first round
			d.Error = health.MessageWithTarget(target)
			d.Pruned = false
		}
		if !hasFailed[target.Target] && results.ScopeOf(target) == results.ScopeNode {
			d.FailedNodes = append(d.FailedNodes, target.Target)
		}
		hasFailed[target.Target] = true
	}
	// A job without targets failed on the node that ran it.
	node := health.SoleNode(verdict)
	if node != "" && verdict.Status == results.Fail && len(targets) == 0 && !hasFailed[node] {
		hasFailed[node] = true
		d.FailedNodes = append(d.FailedNodes, node)
	}
	d.Pruned = false
}

// listTargets sets Failed and Passed, from the rounds that were added and from the targets that the incident itself names.
func (d *Dossier) listTargets(hasFailed map[string]bool) {
	for _, target := range d.Targets {
		hasFailed[target] = true
	}
	if d.Severity == health.Degraded && len(d.Targets) > 0 { // it names all that failed, so no raw results are needed
		d.Pruned = false
	}
	d.Failed = []string{}
	d.Passed = []string{}
	for _, target := range slices.Sorted(maps.Keys(hasFailed)) {
		if hasFailed[target] {
			d.Failed = append(d.Failed, target)
		} else {
			d.Passed = append(d.Passed, target)
		}
	}
}

// noteLatest keeps a round's failure that is of another kind than the incident began with, since it may need another action.
func (d *Dossier) noteLatest(targets []results.Result) {
	if !slices.ContainsFunc(targets, d.isAtFault) {
		return
	}
	d.Latest = results.Finding{}
	isOfOtherKind := func(target results.Result) bool { return d.isAtFault(target) && target.Reason != d.Reason }
	if at := slices.IndexFunc(targets, isOfOtherKind); at >= 0 && !d.Pruned {
		latest := health.Clean(targets[at])
		d.Latest = latest.Finding
		d.Latest.Message = health.MessageWithTarget(latest)
	}
}

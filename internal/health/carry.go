package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// Round is what one round saw of a check, with all that it takes to set it beside the rounds before.
type Round struct {
	State
	// Repeated are the targets, and "" for the check as a whole, whose results only repeat an earlier answer.
	Repeated []string
	// CauseOf says where the fault of a result lies.
	CauseOf func(results.Result) results.Cause
	// Matters is false for a result that is no trouble of the check's, whatever its status.
	Matters func(results.Result) bool
	// HasLeft is asked of each target with a fault that the round did not see. It is given the target's last result.
	HasLeft func(last results.Result) bool
	// LastGood is when a target was last seen to be up, or zero.
	LastGood func(target string) time.Time
	// IsSample means that the round's nodes are a few of many, and that others are taken to work.
	// Their failure then degrades the check.
	IsSample bool
}

// After gives the state of the check: each target as it was last seen, by this round or else by those before.
func (r Round) After(before State) State {
	state := State{Verdict: r.Verdict, Targets: slices.Clip(r.Targets)}
	seen := r.seenTargets()
	var troubles troubleList
	wasFaulty := hostlist.SetOf(before.Suspects())
	for _, result := range seen {
		if result.Status == results.Pass || onlyWaits(result.Finding) || !r.Matters(result) {
			continue
		}
		trouble := r.troubleOf(result)
		if result.IsFault() && !wasFaulty[result.Target] {
			trouble.LastGood = r.LastGood(result.Target)
		}
		troubles.add(trouble, result.Target)
	}
	state.Targets = append(state.Targets, r.carry(before, seen, &troubles)...)
	state.Verdict.Troubles = troubles.sorted()
	r.conclude(&state.Verdict, before)
	return state
}

func (r Round) troubleOf(result results.Result) results.Trouble {
	trouble := results.Trouble{Finding: result.Finding, Cause: r.CauseOf(r.sourceOf(result))}
	if r.isRepeated(result) {
		trouble.Sighting = results.Repeated
	}
	if trouble.Cause.Part == results.PartSubmitHost {
		trouble.SubmitHosts = Listed(result, results.NoteCannotSubmit)
	}
	return trouble
}

// isRepeated is also true of a verdict whose every failing target only repeats an earlier answer.
func (r Round) isRepeated(result results.Result) bool {
	if !result.IsVerdict() || len(r.Repeated) == 0 || slices.Contains(r.Repeated, "") {
		return slices.Contains(r.Repeated, result.Target)
	}
	repeated := hostlist.SetOf(r.Repeated)
	return !slices.ContainsFunc(r.Targets, func(target results.Result) bool { return target.IsFault() && !repeated[target.Target] })
}

// sourceOf gives the target that a verdict has its finding from, or else the result itself.
func (r Round) sourceOf(result results.Result) results.Result {
	for _, target := range r.Targets {
		if result.IsVerdict() && target.Status != results.Pass && target.Reason == result.Reason && target.Phase == result.Phase {
			return target
		}
	}
	return result
}

// seenTargets includes the nodes that a job passed on without giving them results of their own.
func (r Round) seenTargets() []results.Result {
	first, ran := r.Verdict.Notes.Get(results.NoteNode)
	if len(r.Targets) > 0 || !ran || !r.Verdict.Status.Up() || IsOngoing(r.Verdict) {
		return r.Targets
	}
	all, _ := r.Verdict.Notes.Get(results.NoteNodes)
	nodes, _ := hostlist.Expand(cmp.Or(all, first)) // a list that cannot be read clears no node
	seen := make([]results.Result, len(nodes))
	for i, node := range nodes {
		seen[i] = results.Result{Target: node, Finding: results.Finding{Status: results.Pass}}
	}
	return seen
}

// carry adds the earlier faults that the round has not seen again, and returns the last results of those that it did not list.
func (r Round) carry(before State, seen []results.Result, troubles *troubleList) (held []results.Result) {
	faults := before.Faults()
	if before.Verdict.Origin != results.Scheduled { // incidents follow the daemon's rounds, which have yet to see those targets leave
		faults = append(faults, before.departures()...)
	}
	if len(targetsOf(faults)) == 0 {
		return nil
	}
	now := byTarget(seen)
	last := byTarget(before.Targets)
	for _, fault := range faults {
		for _, target := range fault.Targets {
			result, isListed := now[target]
			kept := results.Trouble{Finding: fault.Finding, Cause: fault.Cause, Sighting: results.Held}
			switch {
			case isListed && !r.Matters(result) && !result.Status.Up():
				kept.Sighting = results.Left
			case r.hasSeen(target, fault.Cause, now):
				continue
			case fault.Sighting == results.Left:
				kept.Sighting = results.Left
			case isListed:
			case r.HasLeft(lastOrElse(last[target], before.Verdict, target, fault)):
				kept.Sighting = results.Left
			default:
				result = lastOrElse(last[target], before.Verdict, target, fault)
				result.ValidUntil = r.Verdict.ValidUntil
				held = append(held, result)
			}
			troubles.add(kept, target)
		}
	}
	return held
}

func byTarget(all []results.Result) map[string]results.Result {
	found := make(map[string]results.Result, len(all))
	for _, result := range all {
		found[result.Target] = result
	}
	return found
}

// lastOrElse makes a result for a target whose last one does not show its fault.
func lastOrElse(last, verdict results.Result, target string, fault results.Trouble) results.Result {
	if last.IsFault() {
		return last
	}
	return results.Result{
		Check: verdict.Check, Target: target, Finding: fault.Finding,
		Start: verdict.Start, Origin: verdict.Origin, Vantage: verdict.Vantage,
	}
}

// hasSeen reports whether the round got as far as the target's earlier fault. A link is also seen if both of its ends are up.
func (r Round) hasSeen(target string, earlier results.Cause, now map[string]results.Result) bool {
	result, isListed := now[target]
	if !isListed {
		a, b := results.LinkEnds(target)
		return now[a].Status.Up() && now[b].Status.Up()
	}
	if result.Status == results.Fail {
		return !comesBefore(r.CauseOf(result).Part, earlier.Part)
	}
	if result.Reason == results.ReasonBlocked { // the check that tests that part tells of it
		return r.CauseOf(result) == earlier
	}
	return result.Status.Up()
}

// conclude makes the verdict speak for all of its troubles, and adds those of the check as a whole.
func (r Round) conclude(verdict *results.Result, before State) {
	own := r.Verdict
	isExplained := slices.ContainsFunc(verdict.Troubles, func(trouble results.Trouble) bool {
		return trouble.Reason == own.Reason && isSighted(trouble)
	})
	isConfined := own.Status == results.Fail && r.IsSample && isExplained
	isOwnWarning := own.Status == results.Warn && own.IsFault() && !isExplained
	isUnanswered := own.Status == results.Unknown && !onlyWaits(own.Finding)
	if isConfined {
		verdict.Status = results.Warn
	} else if own.Status == results.Fail || isOwnWarning || isUnanswered {
		verdict.Troubles = append(verdict.Troubles, r.troubleOf(own))
	}

	earlier, isHeld := r.heldWhole(before)
	if isHeld {
		verdict.Troubles = append(verdict.Troubles, earlier)
	}
	faults := faultsOf(results.Finding{}, verdict.Troubles)
	showsOne := slices.ContainsFunc(faults, func(fault results.Trouble) bool { return fault.Finding == own.Finding })
	switch {
	case isHeld && earlier.Status == results.Fail && onlyWaits(own.Finding):
		verdict.Status = results.Unknown
		verdict.Reason = results.ReasonWaiting
		verdict.Message = fmt.Sprintf("the last job failed (%s), and the next has yet to run: %s", earlier.Reason, own.Message)
	case own.Status.Up() && len(faults) > 0 && !showsOne:
		degrade(verdict, faults)
	}
}

// degrade puts the first of the faults in the place of a verdict that shows none of them.
func degrade(verdict *results.Result, faults []results.Trouble) {
	if verdict.IsFault() && isSighted(faults[0]) {
		return
	}
	if IsOngoing(*verdict) {
		verdict.Notes = slices.Clone(verdict.Notes)
		verdict.Notes.Set(results.NoteOngoing, "yes")
	}
	first := faults[0]
	message := Naming(results.Result{Target: plaintext.Cut(hostlist.Fold(first.Targets), 200), Finding: first.Finding})
	if !isSighted(first) {
		message += " (as last seen)"
	}
	verdict.Finding = results.Finding{
		Status:  results.Warn,
		Reason:  first.Reason,
		Phase:   first.Phase,
		Message: message + "; " + verdict.Message,
	}
}

// heldWhole gives an earlier fault of the check as a whole, if the round did not get as far as that.
// A job that only waits shows that the queue takes jobs, and nothing of what goes wrong once it runs.
func (r Round) heldWhole(before State) (results.Trouble, bool) {
	for _, fault := range before.Faults() {
		isBeforeTheRun := slices.Contains(onTheWay, fault.Cause.Part) ||
			slices.Contains([]string{"", "submit", "handoff", "queue"}, fault.Phase)
		if len(fault.Targets) > 0 || (fault.Status == results.Fail && isBeforeTheRun) {
			continue
		}
		isStoppedEarlier := r.Verdict.Status == results.Fail && comesBefore(r.CauseOf(r.sourceOf(r.Verdict)).Part, fault.Cause.Part)
		if r.Verdict.Status == results.Unknown || onlyWaits(r.Verdict.Finding) || isStoppedEarlier {
			fault.Sighting = results.Held
			return fault, true
		}
	}
	return results.Trouble{}, false
}

func onlyWaits(finding results.Finding) bool {
	return finding.Reason == results.ReasonBusy || finding.Reason == results.ReasonWaiting
}

// troubleList gathers the targets that are alike into one trouble each.
type troubleList struct {
	troubles []results.Trouble
	places   map[troubleKind]int
}

type troubleKind struct {
	results.Finding
	cause    results.Cause
	sighting results.Sighting
	isNew    bool
}

func (l *troubleList) add(trouble results.Trouble, target string) {
	kind := troubleKind{
		results.Finding{Status: trouble.Status, Reason: trouble.Reason},
		trouble.Cause,
		trouble.Sighting,
		!trouble.LastGood.IsZero(),
	}
	at, isKnown := l.places[kind]
	if !isKnown {
		if l.places == nil {
			l.places = map[troubleKind]int{}
		}
		at = len(l.troubles)
		l.places[kind] = at
		l.troubles = append(l.troubles, trouble)
	}
	alike := &l.troubles[at]
	alike.Targets = append(alike.Targets, target)
	alike.LastGood = results.Earlier(alike.LastGood, trouble.LastGood)
}

// sorted puts the worst first, in an order that does not depend on the round's.
func (l *troubleList) sorted() []results.Trouble {
	for _, trouble := range l.troubles {
		slices.Sort(trouble.Targets)
	}
	rank := func(trouble results.Trouble) int {
		return slices.Index([]results.Status{results.Fail, results.Warn, results.Unknown}, trouble.Status)
	}
	slices.SortFunc(l.troubles, func(a, b results.Trouble) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Sighting, b.Sighting), slices.Compare(a.Targets, b.Targets))
	})
	return l.troubles
}

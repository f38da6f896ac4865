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

// Round is what one round saw of a check, with all that is needed to add it to the rounds before.
// A round need not see every target: a job, for one, runs on only a few nodes.
type Round struct {
	State
	// Repeated lists the targets whose results only repeat an earlier answer. In it, "" is the check as a whole.
	Repeated []string
	// CauseOf says where the fault of a result lies.
	CauseOf func(results.Result) results.Cause
	// Matters is false for a result that the check does not count as a trouble, whatever its status.
	Matters func(results.Result) bool
	// HasLeft reports whether a target has left service, given its last result.
	// It is asked about each target that has a fault and that the round did not see.
	HasLeft func(last results.Result) bool
	// IsOver, if set, is asked about those targets too. It reports whether other results have cleared the target.
	IsOver func(last results.Result) bool
	// Reword, if set, gives such a target a new message where other results have outdated its own. Otherwise it gives none.
	Reword func(last results.Result) string
	// LastGood is when a target was last seen to be up, or zero.
	LastGood func(target string) time.Time
	// IsSample means that the round's nodes are a few of many, and that the others are taken to work.
	// A failure on them then only degrades the check.
	IsSample bool
	// SawOnlyTargets means that the round says nothing of an earlier fault of the check as a whole.
	SawOnlyTargets bool
}

// After returns the check's state once this round is added to the state before it.
// Each target is as it was last seen, whether by this round or by an earlier one.
func (r Round) After(before State) State {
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
	unseen := r.carryFaults(before, seen, &troubles)

	state := State{Verdict: r.Verdict, Targets: slices.Clip(r.Targets)}
	state.Targets = append(state.Targets, unseen...)
	state.Verdict.Troubles = troubles.sorted()
	r.conclude(&state.Verdict, before)
	return state
}

// seenTargets returns the round's targets. The nodes of a job that passed may have no results, and then they have passed.
func (r Round) seenTargets() []results.Result {
	seen := slices.Clip(r.Targets)
	for _, node := range SilentNodes(r.State) {
		seen = append(seen, results.Result{Target: node, Finding: results.Finding{Status: results.Pass}})
	}
	return seen
}

// SoleNode names the node that ran a job. It is empty for a failure that may be due to any of several.
func SoleNode(verdict results.Result) string {
	if _, hasOthers := verdict.Notes.Get(results.NoteNodes); hasOthers && verdict.Status == results.Fail {
		return ""
	}
	node, _ := verdict.Notes.Get(results.NoteNode)
	return node
}

// SilentNodes lists the nodes of a job that passed which have no results of their own.
func SilentNodes(round State) []string {
	list, _ := round.Verdict.Notes.Get(results.NoteNodes)
	if list == "" && len(round.Targets) == 0 {
		list, _ = round.Verdict.Notes.Get(results.NoteNode)
	}
	if list == "" || !round.Verdict.Status.Up() || IsOngoing(round.Verdict) {
		return nil
	}
	nodes, _ := hostlist.Expand(list) // a list that cannot be read clears no node
	own := indexByTarget(round.Targets)
	return slices.DeleteFunc(nodes, func(node string) bool { return own[node].Target != "" })
}

// troubleOf makes the trouble of a target's result or of the verdict. It names no target yet.
func (r Round) troubleOf(result results.Result) results.Trouble {
	trouble := results.Trouble{Finding: result.Finding, Cause: r.CauseOf(r.sourceOf(result))}
	if r.isRepeated(result) {
		trouble.Sighting = results.Repeated
	}
	if trouble.Cause.Part == results.PartSubmitHost {
		trouble.SubmitHosts = ListedLoginNodes(result, results.NoteCannotSubmit)
	}
	return trouble
}

// isRepeated reports whether a result only repeats an earlier answer. A verdict also does if all of its targets with a fault do.
func (r Round) isRepeated(result results.Result) bool {
	if slices.Contains(r.Repeated, result.Target) {
		return true
	}
	if !result.IsVerdict() || len(r.Repeated) == 0 {
		return false
	}
	repeated := hostlist.SetOf(r.Repeated)
	isFreshFault := func(target results.Result) bool { return target.IsFault() && !repeated[target.Target] }
	return !slices.ContainsFunc(r.Targets, isFreshFault)
}

// sourceOf returns the target that a verdict has its finding from, or else the result itself.
func (r Round) sourceOf(result results.Result) results.Result {
	if !result.IsVerdict() {
		return result
	}
	for _, target := range r.Targets {
		if target.Status != results.Pass && target.Reason == result.Reason && target.Phase == result.Phase {
			return target
		}
	}
	return result
}

// carryFaults adds to the troubles each target's earlier fault that this round did not test again, as held or as left.
// It returns the last results of the held targets that have no result in this round.
func (r Round) carryFaults(before State, seen []results.Result, troubles *troubleList) (unseen []results.Result) {
	faults := before.Faults()
	if before.Verdict.Origin != results.Scheduled {
		// Incidents follow only the daemon's rounds, so it must report the departures that a run by hand saw first.
		faults = append(faults, before.departures()...)
	}
	if len(targetsOf(faults)) == 0 {
		return nil
	}
	current := indexByTarget(seen)
	previous := indexByTarget(before.Targets)
	for _, earlier := range faults {
		for _, target := range earlier.Targets {
			carried := results.Trouble{Finding: earlier.Finding, Cause: earlier.Cause, Sighting: results.Held}
			if own := previous[target]; own.Status == earlier.Status && own.Reason == earlier.Reason {
				carried.Finding = own.Finding // the trouble's words may be about a target that has recovered
			}
			result, hasResult := current[target]
			switch {
			case hasResult && !r.Matters(result) && !result.Status.Up(): // the check no longer counts this target
				carried.Sighting = results.Left
			case r.hasRetested(target, earlier.Cause, current):
				continue
			case !hasResult && r.IsOver != nil && r.IsOver(previous[target]):
				continue
			case earlier.Sighting == results.Left:
				carried.Sighting = results.Left
			case !hasResult:
				last := resultShowing(earlier, target, previous[target], before.Verdict)
				if r.HasLeft(last) {
					carried.Sighting = results.Left
				} else {
					if r.Reword != nil {
						last.Message = cmp.Or(r.Reword(last), last.Message)
						carried.Message = last.Message
					}
					last.ValidUntil = r.Verdict.ValidUntil
					unseen = append(unseen, last)
				}
			}
			troubles.add(carried, target)
		}
	}
	return unseen
}

func indexByTarget(all []results.Result) map[string]results.Result {
	index := make(map[string]results.Result, len(all))
	for _, result := range all {
		index[result.Target] = result
	}
	return index
}

// resultShowing returns a target's last result if that shows a fault. Otherwise it makes one from the trouble and its verdict.
func resultShowing(trouble results.Trouble, target string, last, verdict results.Result) results.Result {
	if last.IsFault() {
		return last
	}
	return results.Result{
		Check:   verdict.Check,
		Target:  target,
		Finding: trouble.Finding,
		Start:   verdict.Start,
		Origin:  verdict.Origin,
		Vantage: verdict.Vantage,
	}
}

// hasRetested reports whether the round got as far as a target's earlier fault, so that its new result replaces that fault.
func (r Round) hasRetested(target string, earlier results.Cause, current map[string]results.Result) bool {
	result, hasResult := current[target]
	switch {
	case !hasResult: // a link needs no result of its own if both of its ends are up
		a, b := results.LinkEnds(target)
		return current[a].Status.Up() && current[b].Status.Up()
	case result.Status == results.Fail: // a failed login, for one, says nothing of a mount
		return !comesBefore(r.CauseOf(result).Part, earlier.Part)
	case result.Reason == results.ReasonBlocked: // if the same part blocks it, the check of that part reports the fault
		return r.CauseOf(result) == earlier
	}
	return result.Status.Up()
}

// conclude completes a verdict that lists its targets' troubles. It adds the troubles of the check
// as a whole, and changes the finding where that would hide a fault which still stands.
func (r Round) conclude(verdict *results.Result, before State) {
	own := r.Verdict
	isDueToTargets := slices.ContainsFunc(verdict.Troubles, func(trouble results.Trouble) bool {
		return trouble.Reason == own.Reason && isSighted(trouble)
	})
	isConfinedToSample := own.Status == results.Fail && r.IsSample && isDueToTargets
	isOwnWarning := own.Status == results.Warn && own.IsFault() && !isDueToTargets
	cannotTell := own.Status == results.Unknown && !onlyWaits(own.Finding)
	if isConfinedToSample {
		verdict.Status = results.Warn
	} else if own.Status == results.Fail || isOwnWarning || cannotTell {
		verdict.Troubles = append(verdict.Troubles, r.troubleOf(own))
	}

	earlier, isHeld := r.heldFaultOfWhole(before)
	if isHeld {
		verdict.Troubles = append(verdict.Troubles, earlier)
	}
	faults := faultsAmong(verdict.Troubles)
	showsAFault := slices.ContainsFunc(faults, func(trouble results.Trouble) bool { return trouble.Finding == own.Finding })
	switch {
	case isHeld && earlier.Status == results.Fail && onlyWaits(own.Finding):
		verdict.Status = results.Unknown
		verdict.Reason = results.ReasonWaiting
		verdict.Message = fmt.Sprintf("the last job failed (%s), and the next has yet to run: %s", earlier.Reason, own.Message)
	case own.Status.Up() && len(faults) > 0 && !showsAFault:
		degrade(verdict, faults[0])
	}
}

// degrade turns a verdict that is up into a warning about a fault, and keeps the verdict's own message after that.
func degrade(verdict *results.Result, trouble results.Trouble) {
	if verdict.IsFault() && isSighted(trouble) { // it warns of what this round saw already
		return
	}
	if IsOngoing(*verdict) { // the reason that says so is about to be replaced
		verdict.Notes = slices.Clone(verdict.Notes)
		verdict.Notes.Set(results.NoteOngoing, "yes")
	}
	targets := plaintext.Cut(hostlist.Fold(trouble.Targets), 200)
	message := MessageWithTarget(results.Result{Target: targets, Finding: trouble.Finding})
	if !isSighted(trouble) {
		message += " (as last seen)"
	}
	verdict.Finding = results.Finding{
		Status:  results.Warn,
		Reason:  trouble.Reason,
		Phase:   trouble.Phase,
		Message: message + "; " + verdict.Message,
	}
}

// heldFaultOfWhole returns an earlier fault of the check as a whole, if this round did not get as far as it.
// A job that only waits shows that the queue takes jobs, and nothing of what goes wrong once it runs.
func (r Round) heldFaultOfWhole(before State) (results.Trouble, bool) {
	for _, earlier := range before.Faults() {
		if len(earlier.Targets) > 0 || (failedBeforeTheRun(earlier, before) && !r.SawOnlyTargets) {
			continue
		}
		if r.SawOnlyTargets || r.Verdict.Status == results.Unknown || onlyWaits(r.Verdict.Finding) || r.failedBefore(earlier.Cause.Part) {
			earlier.Sighting = results.Held
			return earlier, true
		}
	}
	return results.Trouble{}, false
}

// failedBeforeTheRun reports whether a trouble is a failure on the way in, or one of a job that had not begun to run.
// One without a phase is taken to be early, unless targets share it, as the nodes of a command do.
func failedBeforeTheRun(trouble results.Trouble, state State) bool {
	isOfTargets := func(other results.Trouble) bool { return len(other.Targets) > 0 && other.Reason == trouble.Reason }
	isEarlyPhase := slices.Contains([]string{results.PhaseSubmit, results.PhaseHandoff, results.PhaseQueue}, trouble.Phase) ||
		(trouble.Phase == "" && !slices.ContainsFunc(state.Faults(), isOfTargets))
	return trouble.Status == results.Fail && (isEarlyPhase || slices.Contains(wayIn, trouble.Cause.Part))
}

// failedBefore reports whether the round failed before it could reach the part.
func (r Round) failedBefore(part results.Part) bool {
	if r.Verdict.Status != results.Fail {
		return false
	}
	cause := r.CauseOf(r.sourceOf(r.Verdict))
	return comesBefore(cause.Part, part)
}

// troubleList gathers the targets that are alike into one trouble each.
type troubleList struct {
	troubles []results.Trouble
	indexOf  map[troubleKind]int
}

// troubleKind is what targets must have in common to share a trouble.
type troubleKind struct {
	status      results.Status
	reason      results.Reason
	cause       results.Cause
	sighting    results.Sighting
	hasLastGood bool
}

func (l *troubleList) add(trouble results.Trouble, target string) {
	kind := troubleKind{
		status:      trouble.Status,
		reason:      trouble.Reason,
		cause:       trouble.Cause,
		sighting:    trouble.Sighting,
		hasLastGood: !trouble.LastGood.IsZero(),
	}
	at, isKnown := l.indexOf[kind]
	if !isKnown {
		if l.indexOf == nil {
			l.indexOf = map[troubleKind]int{}
		}
		at = len(l.troubles)
		l.indexOf[kind] = at
		l.troubles = append(l.troubles, trouble)
	}
	alike := &l.troubles[at]
	alike.Targets = append(alike.Targets, target)
	alike.LastGood = results.Earlier(alike.LastGood, trouble.LastGood)
}

// sorted returns the troubles with failures first, in an order that does not depend on that of the round's results.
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

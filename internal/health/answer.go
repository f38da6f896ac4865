package health

import (
	"slices"

	"hpcanary/results"
)

// Question is something that users ask of a cluster.
type Question string

// The questions, in the order in which a user meets them.
const (
	LogIn  Question = "login"
	Submit Question = "submit"
	Start  Question = "start"
	Files  Question = "files"
)

// Questions lists them all.
func Questions() []Question { return []Question{LogIn, Submit, Start, Files} }

// Reading is what a check's verdict says to the question. A job that got into the queue shows
// that submitting works, unless the controller has since gone.
func (q Question) Reading(verdict results.Finding) results.Finding {
	wasQueued := verdict.Status.Up() || slices.Contains([]string{"queue", "run", "output"}, verdict.Phase)
	isAboutSubmit := verdict.Reason == results.ReasonController || verdict.Reason == results.ReasonSubmitHost
	isInDoubt := verdict.Status == results.Unknown && verdict.Reason != results.ReasonWaiting && verdict.Reason != results.ReasonBusy
	switch {
	case q == Submit && wasQueued && !isAboutSubmit && !isInDoubt:
		return results.Finding{Status: results.Pass, Message: "the batch system took the job"}
	case q == Start && verdict.Status == results.Warn && verdict.Reason == results.ReasonSubmitHost:
		return results.Finding{Status: results.Pass, Message: "the job ran"}
	}
	return verdict
}

// Reply is an answer in a word.
type Reply string

// Partly means that something fails while some other check or target is up, and Unchecked that none speaks to the question.
const (
	Yes        Reply = "yes"
	AfterAWait Reply = "busy"
	Mostly     Reply = "degraded"
	Partly     Reply = "partly"
	No         Reply = "no"
	CannotTell Reply = "unknown"
	Unchecked  Reply = "unchecked"
)

// Answer has the worst of the readings, and the check that gave it.
type Answer struct {
	Reply Reply  `json:"answer"`
	Check string `json:"check,omitempty"`
	results.Finding
}

// Evidence is a check's state, with what it can show.
type Evidence struct {
	State
	// Answers are the questions that it is there to answer, and Tests the part that it is there to test.
	Answers []Question
	Tests   results.Cause
	// Uses are the parts that it must get through.
	Uses []results.Cause
	// Blocker is the state of the check whose failure blocks it, if one does.
	Blocker *State
}

// restsOn reports whether a fault in the part stops what the question asks about.
func (q Question) restsOn(part results.Part) bool {
	last := map[Question]results.Part{
		LogIn: results.PartLogin, Submit: results.PartController, Start: results.PartQueues, Files: results.PartLogin,
	}[q]
	return part == last || (last != "" && comesBefore(part, last))
}

// Answer takes all of a cluster's checks. Those that are there to answer the question give it,
// unless another has since met a fault on their way. An empty question reads each check as it is.
func (q Question) Answer(all []Evidence) Answer {
	var readings []reading
	var silent *Evidence
	for i, evidence := range all {
		if q != "" && !slices.Contains(evidence.Answers, q) {
			continue
		}
		if found, speaks := q.read(evidence, all); speaks {
			readings = append(readings, found)
		} else if silent == nil {
			silent = &all[i]
		}
	}
	if len(readings) > 0 {
		return worstOf(readings)
	}
	if silent != nil {
		finding := silent.Verdict.Finding
		finding.Status = results.Unknown
		return Answer{CannotTell, silent.Verdict.Check, finding}
	}
	if obstacle, found := q.obstacle(all, func(Evidence) bool { return true }); found {
		return worstOf([]reading{obstacle})
	}
	return Answer{
		Reply:   Unchecked,
		Finding: results.Finding{Status: results.Unknown, Reason: results.ReasonUntested, Message: "no check tests this"},
	}
}

// reading is one check's word on a question.
type reading struct {
	check string
	results.Finding
	hasUpTarget bool
}

// read is false for a check that did not get as far as the question, as when its job has touched no file.
func (q Question) read(evidence Evidence, all []Evidence) (_ reading, speaks bool) {
	verdict := evidence.Verdict
	if evidence.Blocker != nil && (q != Files || !isOfBatch(evidence.Blocker.Cause().Part)) {
		return reading{check: evidence.Blocker.Verdict.Check, Finding: evidence.Blocker.Verdict.Finding}, true
	}
	obstacle, isObstructed := q.obstacle(all, func(other Evidence) bool {
		isNewer := other.Verdict.Start.After(verdict.Start) || verdict.Status == results.Unknown
		return isNewer && other.Verdict.Check != verdict.Check && slices.Contains(evidence.Uses, other.Cause())
	})
	if isObstructed && verdict.Status != results.Fail {
		return obstacle, true
	}
	if q == Files && (evidence.Blocker != nil || isOfBatch(evidence.Cause().Part) || verdict.Reason == results.ReasonBusy) {
		return reading{}, false
	}
	if q != "" && isOutdated(evidence, all) {
		return reading{}, false
	}
	hasUpTarget := slices.ContainsFunc(evidence.Targets, func(target results.Result) bool { return target.Status.Up() })
	return reading{verdict.Check, q.Reading(verdict.Finding), hasUpTarget}, true
}

func isOfBatch(part results.Part) bool {
	return part == results.PartController || part == results.PartQueues || part == results.PartSubmitHost
}

// obstacle finds a check that is down by a fault which stops what the question asks about. Of the queues,
// only the check of them all counts, since another's queue may be its own.
func (q Question) obstacle(all []Evidence, counts func(Evidence) bool) (found reading, isFound bool) {
	for _, other := range all {
		cause := other.Cause()
		isOwn := other.Tests == cause
		if other.Verdict.Status != results.Fail || !q.restsOn(cause.Part) || (!isOwn && !IsSingle(cause.Part)) {
			continue
		}
		if counts(other) && !isOutdated(other, all) && (!isFound || isOwn) {
			found = reading{check: other.Verdict.Check, Finding: other.Verdict.Finding}
			isFound = true
		}
	}
	return found, isFound
}

// isOutdated reports whether the check failed in a part that has since passed its own test.
// That test may be shallower, so it only outdates the failures that it would have seen too.
func isOutdated(evidence Evidence, all []Evidence) bool {
	cause := evidence.Cause()
	if evidence.Verdict.Status != results.Fail || !IsSingle(cause.Part) || evidence.Verdict.Phase == "session" {
		return false
	}
	return slices.ContainsFunc(all, func(other Evidence) bool {
		return other.Tests == cause && evidence.Tests != cause && other.Verdict.Status.Up() &&
			other.Verdict.Start.After(evidence.Verdict.Start)
	})
}

func worstOf(readings []reading) Answer {
	var worst Answer
	anyUp := false
	for i, reading := range readings {
		anyUp = anyUp || reading.Status.Up() || reading.hasUpTarget
		if i == 0 || reading.Status.WorseThan(worst.Status) || Urgency(reading.Finding).WorseThan(Urgency(worst.Finding)) {
			worst.Check = reading.check
			worst.Finding = reading.Finding
		}
	}
	worst.Reply = map[results.Status]Reply{results.Pass: Yes, results.Warn: Mostly, results.Unknown: CannotTell, results.Fail: No}[worst.Status]
	if worst.Reply == No && anyUp {
		worst.Reply = Partly
	} else if worst.Reply == Mostly && worst.Reason == results.ReasonBusy {
		worst.Reply = AfterAWait
	}
	return worst
}

// Urgency is the status for a tool that pages on it: a cluster that is merely full is fine.
func Urgency(finding results.Finding) results.Status {
	if finding.Status == results.Warn && finding.Reason == results.ReasonBusy {
		return results.Pass
	}
	return finding.Status
}

// OverallUrgency is the worst Urgency of the verdicts.
func OverallUrgency(states []State) results.Status {
	worst := results.Pass
	for _, state := range states {
		if urgency := Urgency(state.Verdict.Finding); urgency.WorseThan(worst) {
			worst = urgency
		}
	}
	return worst
}

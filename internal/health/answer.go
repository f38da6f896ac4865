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

// Reply is an answer in one word.
type Reply string

const (
	Yes Reply = "yes"
	// AfterAWait means that the queue is full, and Mostly that there is some other warning.
	AfterAWait Reply = "busy"
	Mostly     Reply = "degraded"
	// Partly means that something fails while some other check or target is up.
	Partly     Reply = "partly"
	No         Reply = "no"
	CannotTell Reply = "unknown"
	// Unchecked means that no check tests what the question asks.
	Unchecked Reply = "unchecked"
)

// Answer is the reply to a question, with the worst finding that bears on it and the check that found that.
type Answer struct {
	Reply Reply  `json:"answer"`
	Check string `json:"check,omitempty"`
	results.Finding
}

// Evidence is a check's state, with what that state can show.
type Evidence struct {
	State
	// Answers are the questions that the check is there to answer, and Tests is the part that it is there to test.
	Answers []Question
	Tests   results.Cause
	// Uses are the parts that it must get through.
	Uses []results.Cause
	// Blocker is the state of the check whose failure blocks it, if one does.
	Blocker *State
}

// reading is what one check says to a question.
type reading struct {
	check string
	results.Finding
	hasUpTarget bool
}

func readingOf(verdict results.Result) reading {
	return reading{check: verdict.Check, Finding: verdict.Finding}
}

// Answer answers the question from the evidence of all of a cluster's checks. It asks the checks that are there
// to answer it, unless another check has since met a fault on their way. The empty question asks every check.
func (q Question) Answer(all []Evidence) Answer {
	var readings []reading
	var firstSilent *Evidence
	for i, evidence := range all {
		if q != "" && !slices.Contains(evidence.Answers, q) {
			continue
		}
		if found, speaks := q.read(evidence, all); speaks {
			readings = append(readings, found)
		} else if firstSilent == nil {
			firstSilent = &all[i]
		}
	}
	if len(readings) > 0 {
		return answerFrom(readings)
	}
	if firstSilent != nil {
		finding := firstSilent.Verdict.Finding
		finding.Status = results.Unknown
		return Answer{Reply: CannotTell, Check: firstSilent.Verdict.Check, Finding: finding}
	}
	// No check is there to answer it, but a fault on the way is enough for a no.
	anyCheck := func(Evidence) bool { return true }
	if obstacle, isFound := q.obstacle(all, anyCheck); isFound {
		return answerFrom([]reading{obstacle})
	}
	return Answer{
		Reply:   Unchecked,
		Finding: results.Finding{Status: results.Unknown, Reason: results.ReasonUntested, Message: "no check tests this"},
	}
}

// read returns what one check says to the question. A check is silent if it did not get as far as
// the question, as when its job has touched no file, or if newer evidence has overtaken its failure.
func (q Question) read(evidence Evidence, all []Evidence) (_ reading, speaks bool) {
	verdict := evidence.Verdict
	blocker := evidence.Blocker
	if blocker != nil && q.IsAbout(blocker.Cause()) {
		return readingOf(blocker.Verdict), true
	}
	obstacle, isObstructed := q.obstacle(all, func(other Evidence) bool {
		knowsBetter := other.Verdict.Start.After(verdict.Start) || verdict.Status == results.Unknown
		return knowsBetter && other.Verdict.Check != verdict.Check && slices.Contains(evidence.Uses, other.Cause())
	})
	if isObstructed && verdict.Status != results.Fail {
		return obstacle, true
	}
	hasJobNotRun := blocker != nil || isOfBatchSystem(evidence.Cause().Part) || verdict.Reason == results.ReasonBusy
	if q == Files && hasJobNotRun {
		return readHeldFault(evidence)
	}
	if q != "" && isOutdated(evidence, all) {
		return reading{}, false
	}
	hasUpTarget := slices.ContainsFunc(evidence.Targets, func(target results.Result) bool { return target.Status.Up() })
	return reading{check: verdict.Check, Finding: q.Reading(verdict.Finding), hasUpTarget: hasUpTarget}, true
}

// readHeldFault reads a check whose job has not run: a fault that an earlier job found in the files still stands.
func readHeldFault(evidence Evidence) (_ reading, speaks bool) {
	for _, trouble := range evidence.Faults() {
		if trouble.Sighting != results.Held || !Files.IsAbout(trouble.Cause) {
			continue
		}
		held := reading{check: evidence.Verdict.Check, Finding: trouble.Finding}
		if len(trouble.Targets) > 0 { // the other nodes work
			held.Status = results.Warn
		}
		return held, true
	}
	return reading{}, false
}

// IsAbout is false for a fault that may stop a check and yet says nothing to the question.
// Users can reach their files while the batch system is down, although a job cannot test that.
func (q Question) IsAbout(cause results.Cause) bool {
	return q != Files || !isOfBatchSystem(cause.Part)
}

// Reading returns what a verdict says to the question, which for a job may be better than the verdict itself.
// A job that got into the queue shows that submitting works, unless the controller has gone since.
// A job that ran shows that jobs start, even if some login node cannot submit.
func (q Question) Reading(verdict results.Finding) results.Finding {
	wasQueued := verdict.Status.Up() || slices.Contains([]string{results.PhaseQueue, results.PhaseRun, results.PhaseOutput}, verdict.Phase)
	isQueueFull := verdict.Reason == results.ReasonBusy && verdict.Phase == results.PhaseSubmit
	isAboutSubmit := verdict.Reason == results.ReasonController || verdict.Reason == results.ReasonSubmitHost || isQueueFull
	cannotTell := verdict.Status == results.Unknown && !onlyWaits(verdict)
	switch {
	case q == Submit && wasQueued && !isAboutSubmit && !cannotTell:
		return results.Finding{Status: results.Pass, Message: "the batch system took the job"}
	case q == Start && verdict.Status == results.Warn && verdict.Reason == results.ReasonSubmitHost:
		return results.Finding{Status: results.Pass, Message: "the job ran"}
	}
	return verdict
}

func isOfBatchSystem(part results.Part) bool {
	return part == results.PartController || part == results.PartQueues || part == results.PartSubmitHost
}

// restsOn reports whether a fault in the part stops what the question asks about.
func (q Question) restsOn(part results.Part) bool {
	var furthest results.Part
	switch q {
	case LogIn, Files:
		furthest = results.PartLogin
	case Submit:
		furthest = results.PartController
	case Start:
		furthest = results.PartQueues
	}
	return part == furthest || comesBefore(part, furthest)
}

// obstacle finds, among the checks that count, one that is down by a fault which stops what the question asks about.
// It prefers the check that is there to test that part. For the queues it takes no other, since another's queue may be its own.
func (q Question) obstacle(all []Evidence, counts func(Evidence) bool) (found reading, isFound bool) {
	for _, other := range all {
		cause := other.Cause()
		testsThePart := other.Tests == cause
		speaksForAll := testsThePart || IsSingle(cause.Part)
		if other.Verdict.Status != results.Fail || !q.restsOn(cause.Part) || !speaksForAll {
			continue
		}
		if counts(other) && !isOutdated(other, all) && (!isFound || testsThePart) {
			found = readingOf(other.Verdict)
			isFound = true
		}
	}
	return found, isFound
}

// isOutdated reports whether the check failed in a part that has since passed the check which is there to test it.
// That test may be shallower, so it does not outdate a failure inside a session, which it might not have met.
func isOutdated(evidence Evidence, all []Evidence) bool {
	verdict := evidence.Verdict
	cause := evidence.Cause()
	if verdict.Status != results.Fail || !IsSingle(cause.Part) || verdict.Phase == phaseSession || evidence.Tests == cause {
		return false
	}
	return slices.ContainsFunc(all, func(other Evidence) bool {
		return other.Tests == cause && other.Verdict.Status.Up() && other.Verdict.Start.After(verdict.Start)
	})
}

// answerFrom takes the worst of the readings. Of two warnings, a full queue is the lesser.
func answerFrom(readings []reading) Answer {
	worst := readings[0]
	isAnythingUp := false
	for _, one := range readings {
		isAnythingUp = isAnythingUp || one.Status.Up() || one.hasUpTarget
		if one.Status.WorseThan(worst.Status) || Urgency(one.Finding).WorseThan(Urgency(worst.Finding)) {
			worst = one
		}
	}
	return Answer{Reply: replyTo(worst.Finding, isAnythingUp), Check: worst.check, Finding: worst.Finding}
}

func replyTo(worst results.Finding, isAnythingUp bool) Reply {
	switch {
	case worst.Status == results.Pass:
		return Yes
	case worst.Status == results.Warn && worst.Reason == results.ReasonBusy:
		return AfterAWait
	case worst.Status == results.Warn:
		return Mostly
	case worst.Status == results.Fail && isAnythingUp:
		return Partly
	case worst.Status == results.Fail:
		return No
	}
	return CannotTell
}

// Urgency is the status to give a tool that pages on it. To such a tool, a cluster that is merely full passes.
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

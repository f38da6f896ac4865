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

// Answer takes the states of the checks that speak to it. An empty question reads them as they are.
func (q Question) Answer(states []State) Answer {
	if len(states) == 0 {
		return Answer{Reply: Unchecked, Finding: results.Finding{Status: results.Unknown, Reason: results.ReasonUntested, Message: "no check tests this"}}
	}
	if q == Files { // a job that waits has touched no file
		first := states[0].Verdict
		if states = slices.DeleteFunc(slices.Clone(states), func(state State) bool { return Urgency(state.Verdict.Finding) != state.Verdict.Status }); len(states) == 0 {
			first.Status = results.Unknown
			return Answer{CannotTell, first.Check, first.Finding}
		}
	}
	var worst Answer
	anyUp := false
	for i, state := range states {
		reading := q.Reading(state.Verdict.Finding)
		hasUpTarget := slices.ContainsFunc(state.Targets, func(target results.Result) bool { return target.Status.Up() })
		if anyUp = anyUp || reading.Status.Up() || hasUpTarget; i == 0 || reading.Status.WorseThan(worst.Status) || Urgency(reading).WorseThan(Urgency(worst.Finding)) {
			worst.Check, worst.Finding = state.Verdict.Check, reading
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

package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"hpcanary/internal/output"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// Step is one thing that was tried. Fail is a mistake to mend, wherever it lies; unknown could not be tested.
type Step struct {
	Cluster string `json:"cluster,omitempty"`
	Step    string `json:"step"`
	// Target is the address, queue or line that it is about, if there can be several.
	Target  string         `json:"target,omitempty"`
	Status  results.Status `json:"status"`
	Reason  results.Reason `json:"reason,omitempty"`
	Message string         `json:"message"`
	// Fix is set unless it passed.
	Fix string `json:"fix,omitempty"`
}

func passed(name, target, message string) Step {
	return Step{Step: name, Target: target, Status: results.Pass, Message: message}
}

// inconclusive are the reasons which mean that a step could not be tested.
var inconclusive = []results.Reason{results.ReasonUntested, results.ReasonWaiting, results.ReasonBusy}

// failed is the step that ended in err. Its fix is the error's own, or else the one for its reason.
func failed(name, target string, err error) Step {
	failure := fault.From(err)
	message, givenFix := splitFix(failure.Message)
	usualFix := output.FixFor(failure.Reason, failure.Phase)
	step := Step{
		Step:    name,
		Target:  target,
		Status:  results.Fail,
		Reason:  failure.Reason,
		Message: message,
		Fix:     cmp.Or(givenFix, usualFix),
	}
	if slices.Contains(inconclusive, failure.Reason) {
		step.Status = results.Unknown
	}
	if failure.Held {
		step.Message = failure.Message
		step.Fix = usualFix + "; then add --retry-login, as this was not tried again"
	}
	return step
}

func untried(name, why, fix string) Step {
	return Step{Step: name, Status: results.Unknown, Reason: results.ReasonBlocked, Message: "not tried: " + why, Fix: fix}
}

// aboutLine is the step for a problem on one line of the config.
func aboutLine(problem yamlfile.Problem, status results.Status) Step {
	place := fmt.Sprintf("%s:%d", problem.File, problem.Line)
	message, fix := splitFix(problem.Message)
	return Step{
		Step:    "config",
		Target:  place,
		Status:  status,
		Reason:  results.ReasonProber,
		Message: place + ": " + message,
		Fix:     cmp.Or(fix, "mend that line"),
	}
}

// expiring is the step for a credential that is near its end.
func expiring(target, message string) Step {
	return Step{
		Step:    "credentials",
		Target:  target,
		Status:  results.Warn,
		Reason:  results.ReasonExpiring,
		Message: message,
		Fix:     "renew it, and have something do so regularly; that needs no restart",
	}
}

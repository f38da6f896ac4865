// Package doctor walks a set-up from the config to the compute nodes, and says for each
// step what is wrong and how to mend it. It records no result.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// parts are examined in order, once the config has been read and the state folder opened.
var parts = []func(context.Context, *exam){
	examineClusters,
	examineChecks,
	examineOutputs,
}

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

// Report has the status of its worst step.
type Report struct {
	Status results.Status `json:"status"`
	Steps  []Step         `json:"steps"`
}

// Options are the user's choices.
type Options struct {
	// Cluster, if set, is the only one to examine.
	Cluster            string
	RetryLogin, NoJobs bool
	// Wait is how long a job may take to start and end.
	Wait time.Duration
	// OnStep is called for each step as it ends, never for two at once.
	OnStep func(Step)
	Log    *slog.Logger
}

// exam is one Examine under way.
type exam struct {
	Options
	report    Report
	plan      *probes.Plan
	session   *engine.Session
	hasDaemon bool
}

func newExam(options Options) *exam {
	return &exam{Options: options, report: Report{Status: results.Pass}}
}

// add is for one goroutine at a time.
func (e *exam) add(step Step) {
	const longest = 700
	step.Target, step.Message, step.Fix = plaintext.Line(step.Target, longest), plaintext.Line(step.Message, longest), plaintext.Line(step.Fix, longest)
	e.report.Steps = append(e.report.Steps, step)
	if step.Status.WorseThan(e.report.Status) {
		e.report.Status = step.Status
	}
	e.OnStep(step)
}

func passed(name, target, message string) Step {
	return Step{Step: name, Target: target, Status: results.Pass, Message: message}
}

// failed is the step that ended in err. Its fix is the error's own, or else the one for its reason.
func failed(name, target string, err error) Step {
	failure := fault.From(err)
	step := Step{Step: name, Target: target, Status: results.Fail, Reason: failure.Reason}
	step.Message, step.Fix = splitFix(failure.Message)
	switch failure.Reason {
	case results.ReasonUntested, results.ReasonWaiting, results.ReasonBusy:
		step.Status = results.Unknown
	default:
	}
	step.Fix = cmp.Or(step.Fix, fixFor(failure.Finding))
	if failure.Held {
		step.Message = failure.Message
		step.Fix = fixFor(failure.Finding) + "; then add --retry-login, as this was not tried again"
	}
	return step
}

func untried(name, why, fix string) Step {
	return Step{Step: name, Status: results.Unknown, Reason: results.ReasonBlocked, Message: "not tried: " + why, Fix: fix}
}

// Refuse reports a config that cannot be used, with which nothing can be tested.
func Refuse(problems yamlfile.Problems, options Options) Report {
	e := newExam(options)
	for _, problem := range problems {
		e.add(aboutLine(problem, results.Unknown))
	}
	return e.report
}

func aboutLine(problem yamlfile.Problem, status results.Status) Step {
	place := fmt.Sprintf("%s:%d", problem.File, problem.Line)
	message, fix := splitFix(problem.Message)
	return Step{Step: "config", Target: place, Status: status, Reason: results.ReasonProber, Message: place + ": " + message, Fix: cmp.Or(fix, "mend that line")}
}

// Examine leaves none of its jobs behind, even if ctx is cancelled.
func Examine(ctx context.Context, plan *probes.Plan, options Options) Report {
	e := newExam(options)
	e.plan = plan
	e.add(passed("config", "", "it is valid, with "+plaintext.Plural(len(plan.Checks), "check")))
	for _, warning := range plan.Config.File.Warnings() {
		e.add(aboutLine(warning, results.Warn))
	}
	state, err := store.Open(plan.Config.StateDir, e.Log)
	if err == nil {
		defer state.Close()
		e.hasDaemon = state.IsClaimed(store.Daemon)
		e.session, err = engine.OpenSession(plan, state, e.RetryLogin, e.Log)
	}
	if err != nil { // without it, neither the back-off nor the journal would hold
		step := failed("state", "", errors.New(err.Error()))
		step.Fix = "set state_dir to a folder on a local disk that this user may write, or run doctor as the daemon's user"
		e.add(step)
		return e.report
	}
	e.add(passed("state", "", plan.Config.StateDir+" can be written"))
	for _, examine := range parts {
		examine(ctx, e)
	}
	if left := e.session.Close(); left > 0 {
		e.add(Step{Step: "cleanup", Status: results.Warn, Reason: results.ReasonProber, Message: plaintext.Plural(left, "job") + " could not be removed", Fix: "run hpcanary cleanup"})
	}
	if ctx.Err() != nil {
		e.add(untried("rest", "doctor was stopped", "run it again"))
	}
	return e.report
}

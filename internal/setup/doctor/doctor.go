// Package doctor walks a set-up from the config to the compute nodes, and says for each
// step what is wrong and how to mend it. It records no result.
package doctor

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"hpcanary/internal/engine"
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

// add records a step and reports it. Only one goroutine may call it at a time.
func (e *exam) add(step Step) {
	const longest = 700
	step.Target = plaintext.Line(step.Target, longest)
	step.Message = plaintext.Line(step.Message, longest)
	step.Fix = plaintext.Line(step.Fix, longest)
	e.report.Steps = append(e.report.Steps, step)
	if step.Status.WorseThan(e.report.Status) {
		e.report.Status = step.Status
	}
	e.OnStep(step)
}

// Refuse reports a config that cannot be used, with which nothing can be tested.
func Refuse(problems yamlfile.Problems, options Options) Report {
	e := newExam(options)
	for _, problem := range problems {
		e.add(aboutLine(problem, results.Unknown))
	}
	return e.report
}

// Examine tries every step of the set-up. It leaves none of its jobs behind, even if ctx is cancelled.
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
	left := e.session.Close()
	if left > 0 {
		e.add(Step{
			Step:    "cleanup",
			Status:  results.Warn,
			Reason:  results.ReasonProber,
			Message: plaintext.Plural(left, "job") + " could not be removed",
			Fix:     "run hpcanary cleanup",
		})
	}
	if ctx.Err() != nil {
		e.add(untried("rest", "doctor was stopped", "run it again"))
	}
	return e.report
}

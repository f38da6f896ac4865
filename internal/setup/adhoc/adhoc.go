// Package adhoc is what hpcanary probe does: it chooses checks, has the engine run them once,
// keeps the run for --rerun and --compare, and puts the go or no-go together.
package adhoc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"hpcanary/canary/sweep"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/engine"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// Options are what a person asks for. Each is the flag of the same name.
type Options struct {
	// Checks are those that were named.
	Checks      []string
	Suite       string
	Nodes       sweep.Choice
	Reservation string
	Deadline    time.Duration
	// Save and Compare are the names of saved runs.
	Save, Compare string
	Rerun         bool
	RetryLogin    bool
	Verbose       bool
}

// Run is one probe command that is ready to start.
type Run struct {
	options  Options
	once     engine.Once
	store    *store.Store
	progress *output.Progress
	log      *slog.Logger
	// comparison is with the run of --compare, or else with the baselines. It is nil if there is neither.
	comparison *sweep.Comparison
	// started is in the config's zone.
	started time.Time
	// firstStarted is when the run began that this one repeats, or else this one.
	firstStarted time.Time
}

// Prepare chooses the checks, and refuses options that do not fit them. It contacts nothing.
func Prepare(plan *probes.Plan, options Options, state *store.Store, progress *output.Progress, log *slog.Logger) (*Run, error) {
	now := time.Now()
	r := &Run{options: options, store: state, progress: progress, log: log, started: now.In(plan.Config.Timezone), firstStarted: now}
	r.once = engine.Once{
		Plan:       plan,
		Deadline:   options.Deadline,
		RetryLogin: options.RetryLogin,
		OnProgress: progress.Doing,
		OnVerdict:  progress.Done,
	}
	var err error
	if options.Rerun {
		err = r.repeatLastRun()
	} else {
		r.once.Checks, err = chooseChecks(plan, options.Checks, options.Suite)
	}
	if err != nil {
		return nil, err
	}

	options = r.options // a rerun has taken some from the last run
	r.once.Nodes = options.Nodes
	r.once.Reservation = options.Reservation
	r.once.Quorum = plan.Config.SuiteQuorums[options.Suite]
	r.once.IsGoNoGo = options.Suite != "" || options.Nodes != "" || options.Compare != ""
	if options.Nodes != "" && !slices.ContainsFunc(r.once.Checks, r.once.Sweeps) {
		return nil, errNothingToSweep
	}
	if err := checkReservation(options.Reservation, r.once.Checks); err != nil {
		return nil, err
	}
	if options.Compare != "" {
		r.comparison, err = loadComparison(state, options.Compare)
	}
	return r, err
}

var errNothingToSweep = errors.New("none of these checks can sweep nodes; " +
	"leave out --nodes, or add one of kind job or fabric, or one with from: compute. " +
	"A command with a launcher or several nodes, a storage check with scaling, and a check with via each run in one job only. " +
	"So does a journey that has several nodes or calls a launcher, or whose steps on the login node need cleaning up or use the token")

// chooseChecks returns the named checks and those of the suite, or all if there are neither.
func chooseChecks(plan *probes.Plan, names []string, suite string) ([]*probes.Check, error) {
	if len(names) == 0 && suite == "" {
		return plan.Checks, nil
	}
	err := yamlfile.RequireKnown("check", names, plan.CheckNames())
	if suite != "" {
		err = errors.Join(err, yamlfile.RequireKnown("suite", []string{suite}, plan.Config.SuiteNames()))
	}
	var chosen []*probes.Check
	for _, check := range plan.Checks {
		if slices.Contains(names, check.Name) || slices.Contains(check.Suites, suite) {
			chosen = append(chosen, check)
		}
	}
	return chosen, err
}

// checkReservation refuses a reservation that some job could not name, since that job's result would be taken for one from inside it.
func checkReservation(name string, checks []*probes.Check) error {
	if name == "" {
		return nil
	}
	for _, check := range checks {
		if !check.InJob {
			continue
		}
		dialect, _ := batch.Find(check.Cluster.Batch)
		if !dialect.HasReservations || check.Usage.Via != "" {
			return fmt.Errorf("--reservation: the check %s runs where a job cannot name one; leave out the flag, or that check", check.Name)
		}
		if _, err := dialect.ReadArgs(batch.Request{Reservation: name}); err != nil {
			return fmt.Errorf("--reservation: %w", err)
		}
	}
	return nil
}

func (r *Run) checkNames() (names []string) {
	for _, check := range r.once.Checks {
		names = append(names, check.Name)
	}
	return names
}

// Rehearse returns the jobs that Execute would submit to a healthy cluster, and submits none.
func (r *Run) Rehearse(ctx context.Context) (output.DryRun, error) {
	jobs, skipped, err := r.once.Rehearse(ctx, r.store, r.log)
	if err != nil {
		return output.DryRun{}, err
	}
	return output.NewDryRun(jobs, skipped), nil
}

// Execute runs the checks, and keeps the run. It leaves none of its jobs behind, even if ctx is cancelled.
func (r *Run) Execute(ctx context.Context) Report {
	r.progress.Start(r.checkNames())
	found := r.once.Run(ctx, r.store, r.log)
	r.progress.Stop()
	r.once.Checks = found.Checks
	if r.comparison == nil && r.once.IsGoNoGo {
		r.comparison = r.compareWithUsual(found.States)
	}
	if r.comparison != nil {
		for i, outcome := range r.checkOutcomes(found.States) {
			found.States[i] = r.comparison.Judge(outcome)
		}
	}
	r.keep(found.States)
	states := r.once.Plan.BlameElements(found.States)
	return r.report(states, found.Left)
}

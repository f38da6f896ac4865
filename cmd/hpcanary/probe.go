package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

type probeOptions struct {
	checks                             []string
	suite, reservation, save, compare  string
	nodes                              sweep.Choice
	deadline                           time.Duration
	format                             format
	verbose, retryLogin, rerun, dryRun bool
}

func probeCommand(file *configFile) *cobra.Command {
	var options probeOptions
	command := &cobra.Command{
		Use:   "probe [CHECK...]",
		Short: "Run checks once, or sweep the nodes for a go or no-go",
		Long: `Run checks once, with or without a daemon, and record the results as ad hoc.
With --nodes, the checks that run in jobs test each of those nodes.
The exit status is 0 for pass, 1 for warn, 2 for fail and 3 for could not tell.`,
		Example: `  hpcanary probe
  hpcanary probe login batch --format json
  hpcanary probe --suite after-maintenance --nodes all --save before
  hpcanary probe --suite after-maintenance --nodes all --reservation maint --compare before
  hpcanary probe --rerun`,
		RunE: func(_ *cobra.Command, args []string) error {
			plan, err := file.plan()
			if err != nil {
				return err
			}
			options.checks = args
			return probe(plan, options)
		},
	}
	flags := command.Flags()
	verdictFormatFlag(command, &options.format)
	parsedFlag(command, &options.deadline, "deadline", "TIME", "20m", units.ParseDuration, "give up on what has not ended after this long")
	flags.StringVar(&options.suite, "suite", "", "run the checks of the suite `NAME`")
	parsedFlag(command, &options.nodes, "nodes", "all|N|HOSTLIST", "", sweep.ParseChoice, "test each of these nodes")
	parsedFlag(command, &options.reservation, "reservation", "NAME", "", config.ParseBatchName, "run every job in this reservation")
	parsedFlag(command, &options.save, "save", "NAME", "", parseRunName, "keep this run under a name")
	parsedFlag(
		command,
		&options.compare,
		"compare",
		"NAME",
		"",
		parseRunName,
		"show what has changed since a saved run; far slower is a no-go",
	)
	flags.BoolVar(&options.rerun, "rerun", false, "repeat only what failed or went untested in the last run")
	flags.BoolVar(&options.dryRun, "dry-run", false, "print the jobs and their cost, and submit none")
	flags.BoolVarP(&options.verbose, "verbose", "v", false, "show every target, with its phases and values")
	flags.BoolVar(&options.retryLogin, "retry-login", false, "log in even during a back-off")
	return command
}

// probing is one probe command.
type probing struct {
	probeOptions
	once       engine.Once
	started    time.Time
	comparison *sweep.Comparison
	// first is when the run began that this one repeats, or else this one.
	first time.Time
}

func probe(plan *probes.Plan, options probeOptions) error {
	progress := output.NewProgress(os.Stderr)
	log := quietLog(progress)
	state, err := store.Open(plan.Config.StateDir, log)
	if err != nil {
		return err
	}
	defer func() {
		if err := state.Close(); err != nil {
			log.Error("these results were not recorded", "error", err)
		}
	}()
	p := &probing{probeOptions: options, started: time.Now().In(plan.Config.Timezone), first: time.Now()}
	if err := p.prepare(plan, state); err != nil {
		return err
	}
	ctx, cancel := interruptible(progress)
	defer cancel()
	p.once.OnProgress = progress.Doing
	p.once.OnVerdict = progress.Done
	if p.dryRun {
		return p.rehearse(ctx, state, log)
	}
	progress.Start(p.names())
	found := p.once.Run(ctx, state, log)
	progress.Stop()
	for i := range found.States {
		if p.comparison != nil {
			found.States[i] = p.comparison.Judge(p.partOf(i, found.States[i]))
		}
	}
	p.keep(state, found, log)
	found.States = plan.Twins().Blame(found.States, found.States)
	return p.show(found)
}

func (p *probing) prepare(plan *probes.Plan, state *store.Store) (err error) {
	if p.dryRun && p.format != formatText && p.format != formatJSON {
		return errors.New("--dry-run has no verdicts to print as " + string(p.format) + "; use --format text or json")
	}
	p.once = engine.Once{Plan: plan, Deadline: p.deadline, RetryLogin: p.retryLogin}
	if p.rerun {
		err = p.recallLast(state)
	} else {
		p.once.Checks, err = chooseChecks(plan, p.checks, p.suite)
	}
	if err != nil {
		return err
	}
	p.once.Nodes = p.nodes
	p.once.Reservation = p.reservation
	p.once.Quorum = plan.Config.SuiteQuorums[p.suite]
	p.once.Decides = p.decides()
	if p.nodes != "" && !slices.ContainsFunc(p.once.Checks, p.once.Sweeps) {
		return errors.New("none of these checks can sweep nodes; leave out --nodes, or add one of kind job or fabric, or one with from: compute. " +
			"A command with several nodes, a storage check with scaling, and a check with via each run in one job only")
	}
	err = checkReservation(p.reservation, p.once.Checks)
	if err == nil && p.compare != "" {
		p.comparison, err = loadComparison(state, p.compare)
	}
	return err
}

// checkReservation refuses a reservation that a job could not name, since its result would be taken for one from inside it.
func checkReservation(name string, checks []*probes.Check) error {
	for _, check := range checks {
		if name == "" || !check.InJob {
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

func (p *probing) rehearse(ctx context.Context, state *store.Store, log *slog.Logger) error {
	jobs, skipped, err := p.once.Rehearse(ctx, state, log)
	if err != nil {
		return err
	}
	plan := output.NewDryRun(jobs, skipped)
	if p.format == formatJSON {
		return output.WriteJSON(os.Stdout, plan)
	}
	plan.Print(stdoutScreen())
	return nil
}

func (p *probing) names() (names []string) {
	for _, check := range p.once.Checks {
		names = append(names, check.Name)
	}
	return names
}

func (p *probing) subject() string {
	if p.suite == "" && len(p.once.Checks) == len(p.once.Plan.Checks) {
		return "all checks"
	}
	return cmp.Or(p.suite, strings.Join(p.names(), ","))
}

func (p *probing) decides() bool { return p.suite != "" || p.nodes != "" || p.compare != "" }

// partOf takes the check's place in the run.
func (p *probing) partOf(i int, state health.State) sweep.CheckOutcome {
	check := p.once.Checks[i]
	swept := p.once.Sweeps(check)
	return sweep.CheckOutcome{
		State: state, Cluster: check.Cluster, Swept: swept, Sampled: check.InJob && !swept, Speeds: check.Speeds,
		OnLoginNodes: check.Usage.Task != nil || check.Usage.Proof != "", HasPayload: check.InJob && len(check.Usage.Job.Tasks) > 0,
	}
}

func (p *probing) show(found engine.Found) error {
	outcome := output.NewOutcome(found.States)
	took := "took " + units.FormatDuration(time.Since(p.started))
	summary := output.Summary{States: found.States, Now: p.started, Remark: took, Ages: p.rerun, Everything: p.verbose || len(p.checks) == 1}
	if !p.decides() {
		return show(p.format, found.States, outcome, nil, summary.Print)
	}
	screen := output.GoNoGo{Subject: p.subject(), Remark: took, Started: p.started, Comparison: p.comparison, JobsLeft: found.Left}
	for i, state := range found.States {
		screen.Checks = append(screen.Checks, p.partOf(i, state))
	}
	screen.Decision = sweep.Decide(screen.Checks, p.once.Quorum)
	if p.comparison != nil {
		p.comparison.Compare(screen.Checks, p.nodes == sweep.All)
	}
	if p.reservation != "" {
		screen.Remark += "  in " + p.reservation
		screen.NotCovered = append(screen.NotCovered, "jobs outside the reservation")
	}
	if p.nodes != "" && p.nodes != sweep.All {
		screen.NotCovered = append(screen.NotCovered, "the nodes that were not chosen")
	}
	if p.rerun {
		screen.Notes = append(screen.Notes, "What passed since "+p.first.In(p.started.Location()).Format("15:04")+" was not repeated.")
	}
	outcome.Status = screen.Status
	outcome.Decision = &screen.Decision
	outcome.Comparison = p.comparison
	return show(p.format, found.States, outcome, new(screen.Finding()), func(to output.Screen) {
		screen.Print(to)
		if p.verbose {
			summary.PrintEverything(to)
		}
	})
}

// chooseChecks returns the named checks and those of the suite, or all if there are neither.
func chooseChecks(plan *probes.Plan, names []string, suite string) ([]*probes.Check, error) {
	err := requireKnown("check", names, checkNames(plan.Config.Checks))
	if suite != "" {
		err = errors.Join(err, requireKnown("suite", []string{suite}, plan.Config.SuiteNames()))
	}
	if len(names) == 0 && suite == "" {
		return plan.Checks, nil
	}
	return slices.DeleteFunc(slices.Clone(plan.Checks), func(check *probes.Check) bool {
		return !slices.Contains(names, check.Name) && !slices.Contains(check.Suites, suite)
	}), err
}

package main

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/store"
	"hpcanary/internal/units"
	"hpcanary/probes"
)

type probeOptions struct {
	checks              []string
	suite, reservation  string
	deadline            time.Duration
	format              format
	verbose, retryLogin bool
}

const defaultDeadline = "20m"

func probeCommand(file *configFile) *cobra.Command {
	var options probeOptions
	command := &cobra.Command{
		Use:   "probe [CHECK...]",
		Short: "Run checks once",
		Long: `Run checks once, with or without a daemon, and record the results as ad hoc.
The exit status is 0 for pass, 1 for warn, 2 for fail and 3 for could not tell.`,
		Example: "  hpcanary probe\n  hpcanary probe login batch --format json\n  hpcanary probe --suite after-maintenance --deadline 10m",
		RunE: func(_ *cobra.Command, args []string) error {
			plan, err := file.plan()
			if err != nil {
				return err
			}
			options.checks = args
			return probe(plan, options)
		},
	}
	formatFlag(command, &options.format)
	parsedFlag(command, &options.deadline, "deadline", "TIME", defaultDeadline, units.ParseDuration, "give up on what has not ended after this long")
	command.Flags().StringVar(&options.suite, "suite", "", "run the checks of the suite `NAME`")
	parsedFlag(command, &options.reservation, "reservation", "NAME", "", config.ParseBatchName, "run every job in this reservation")
	command.Flags().BoolVarP(&options.verbose, "verbose", "v", false, "show every target, with its phases and values")
	command.Flags().BoolVar(&options.retryLogin, "retry-login", false, "log in even during a back-off")
	return command
}

func probe(plan *probes.Plan, options probeOptions) error {
	checks, err := chooseChecks(plan, options)
	if err != nil {
		return err
	}
	names := make([]string, len(checks))
	for i, check := range checks {
		names[i] = check.Name
	}
	started := time.Now()
	progress := output.StartProgress(os.Stderr, names)
	ctx, cancel := interruptible(progress)
	defer cancel()
	log := quietLog(progress)
	var states []health.State
	state, err := store.Open(plan.Config.StateDir, log)
	if err == nil {
		states, err = engine.Once{
			Plan: plan, Checks: checks, Deadline: options.deadline, RetryLogin: options.retryLogin, Reservation: options.reservation,
			OnProgress: progress.Doing, OnVerdict: progress.Done,
		}.Run(ctx, state, log)
		if closeErr := state.Close(); closeErr != nil {
			log.Error("these results were not recorded", "error", closeErr)
		}
	}
	progress.Stop()
	if err != nil {
		return err
	}
	return show(options.format, output.NewOutcome(states), output.Summary{
		States: states, Now: started.In(plan.Config.Timezone), Remark: "took " + units.FormatDuration(time.Since(started)),
		Everything: options.verbose || len(options.checks) == 1,
	})
}

// show prints the verdicts, and returns the status to exit with.
func show(format format, outcome output.Outcome, summary output.Summary) error {
	if format == formatText {
		summary.Print(output.NewScreen(os.Stdout))
	} else if err := output.WriteJSON(os.Stdout, outcome); err != nil {
		return err
	}
	return exitStatus(outcome.Status)
}

// chooseChecks returns the named checks and those of the suite, or all if there are neither.
func chooseChecks(plan *probes.Plan, options probeOptions) ([]*probes.Check, error) {
	err := requireKnown("check", options.checks, checkNames(plan.Config.Checks))
	if options.suite != "" {
		var suites []string
		for _, check := range plan.Checks {
			suites = append(suites, check.Suites...)
		}
		err = errors.Join(err, requireKnown("suite", []string{options.suite}, slices.Compact(slices.Sorted(slices.Values(suites)))))
	}
	if len(options.checks) == 0 && options.suite == "" {
		return plan.Checks, nil
	}
	return slices.DeleteFunc(slices.Clone(plan.Checks), func(check *probes.Check) bool {
		return !slices.Contains(options.checks, check.Name) && !slices.Contains(check.Suites, options.suite)
	}), err
}

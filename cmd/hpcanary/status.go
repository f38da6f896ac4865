package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/coverage"
	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/store"
	"hpcanary/results"
)

func statusCommand(file *configFile) *cobra.Command {
	var format format
	var verbose bool
	command := &cobra.Command{
		Use:   "status [CHECK...]",
		Short: "Show how each check stands now",
		Long: `Show the latest recorded results, with or without a daemon. Nothing is probed,
and a result that is overdue shows as unknown.
The exit status is 0 for pass, 1 for warn, 2 for fail and 3 for could not tell.`,
		Example: "  hpcanary status\n  hpcanary status login",
		RunE: func(_ *cobra.Command, names []string) error {
			plan, err := file.read()
			if err != nil {
				return err
			}
			settings := plan.Config
			if err := requireKnown("check", names, checkNames(settings.Checks)); err != nil {
				return err
			}
			verbose = verbose || len(names) == 1
			if len(names) == 0 {
				names = checkNames(settings.Checks)
			}
			rounds, covered, daemon, err := readState(settings, names)
			if err != nil {
				return err
			}
			now := time.Now().In(settings.Timezone)
			states := plan.Twins().Blame(health.Current(names, rounds, now), health.Current(checkNames(settings.Checks), rounds, now))
			summary := output.Summary{States: states, Now: now, Remark: "no daemon", Ages: true, Everything: verbose, Coverage: covered}
			if daemon {
				summary.Remark = "daemon running"
			}
			outcome := output.NewOutcome(summary.States)
			outcome.Daemon, outcome.Coverage = &daemon, covered
			return show(format, outcome, summary.Print)
		},
	}
	formatFlag(command, &format)
	command.Flags().BoolVarP(&verbose, "verbose", "v", false, "show every target, with its phases and values")
	return command
}

func readState(settings *config.Config, checks []string) (rounds [][]results.Result, covered []coverage.Summary, daemon bool, err error) {
	state, err := store.OpenExisting(settings.StateDir, quietLog(os.Stderr))
	if errors.Is(err, store.ErrEmpty) {
		return nil, nil, false, nil
	}
	if err != nil {
		return nil, nil, false, err
	}
	defer state.Close()
	for _, check := range checks {
		ledger := coverage.Load(state, check)
		if summary, known := ledger.Summarise(check); known {
			covered = append(covered, summary)
		}
	}
	rounds, err = state.LatestRounds(settings.Vantage)
	return rounds, covered, state.IsClaimed(store.Daemon), err
}

package main

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/canary"
	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/probes"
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
		Example: "  hpcanary status\n  hpcanary status login\n  hpcanary status batch --format nagios",
		RunE: func(_ *cobra.Command, names []string) error {
			plan, err := file.read()
			if err != nil {
				return err
			}
			if err := requireKnown("check", names, plan.CheckNames()); err != nil {
				return err
			}
			verbose = verbose || len(names) == 1
			if len(names) == 0 {
				names = plan.CheckNames()
			}
			return showStatus(plan, names, format, verbose)
		},
	}
	verdictFormatFlag(command, &format)
	command.Flags().BoolVarP(&verbose, "verbose", "v", false, "show every target, with its phases and values")
	return command
}

func showStatus(plan *probes.Plan, names []string, format format, verbose bool) error {
	settings := plan.Config
	summary := output.Summary{Now: time.Now().In(settings.Timezone), Remark: "no daemon", Ages: true, Everything: verbose}
	var rounds [][]results.Result
	state, err := store.OpenExisting(settings.StateDir, quietLog(os.Stderr))
	if err == nil {
		defer state.Close()
		rounds, err = state.LatestRounds(settings.Vantage)
	}
	if err != nil && !errors.Is(err, store.ErrEmpty) {
		return err
	}
	hasDaemon := state != nil && state.IsClaimed(store.Daemon)
	summary.States = plan.Twins().Blame(health.Current(names, rounds, summary.Now), health.Current(plan.CheckNames(), rounds, summary.Now))
	outcome := output.NewOutcome(summary.States)
	outcome.Daemon = &hasDaemon
	if hasDaemon {
		summary.Remark = "daemon running"
	}
	if state != nil {
		for _, check := range names {
			ledger := canary.LoadCoverage(state, check)
			if covered, known := ledger.Summarise(check); known {
				summary.Coverage = append(summary.Coverage, covered)
			}
		}
		outcome.Situation, err = situationOf(state, plan, summary.States)
		if err != nil {
			return err
		}
	}
	outcome.Coverage = summary.Coverage
	if *outcome.Daemon && len(settings.Controls) > 0 {
		outcome.Controls = engine.Controls(state)
	}
	plugin := output.Plugin{States: summary.States, Maintenance: outcome.Maintenance}
	return verdicts{json: outcome, plugin: plugin, printText: func(screen output.Screen) {
		summary.Print(screen)
		outcome.Print(screen, summary.Now)
	}}.show(format)
}

// situationOf reads the history only of the checks that have a fault, so that it costs little when all is well.
func situationOf(state *store.Store, plan *probes.Plan, states []health.State) (situation output.Situation, err error) {
	settings := plan.Config
	source := report.Source{Store: state, Vantage: settings.Vantage, Rules: settings.Rules, Now: time.Now()}
	var down []string
	for _, one := range states {
		if health.Blocks(one.Verdict.Finding) || len(one.Faults()) > 0 {
			down = append(down, one.Verdict.Check)
			source.Checks = plan.CheckNames()
		}
	}
	books, err := source.Open(down, results.Period{})
	if err != nil {
		return situation, err
	}
	for _, incident := range books.Incidents {
		if incident.Standing == health.Open && slices.ContainsFunc(books.Rules.RestOn(down), incident.Touches) {
			situation.Incidents = append(situation.Incidents, incident)
		}
	}
	situation.Maintenance = books.InForce()
	return situation, nil
}

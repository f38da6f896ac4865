package main

import (
	"io"

	"github.com/spf13/cobra"

	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
	"hpcanary/probes"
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
		Example: `  hpcanary status
  hpcanary status login
  hpcanary status batch --format nagios
  hpcanary status --format html > now.html`,
		RunE: func(_ *cobra.Command, names []string) error {
			return withSource(file, report.OpenOwn, func(plan *probes.Plan, source report.Source) error {
				if err := requireKnown("check", names, plan.CheckNames()); err != nil {
					return err
				}
				inDetail := verbose || len(names) == 1
				if len(names) == 0 {
					names = plan.CheckNames()
				}
				view, err := status.FromStore(plan, source.Store, names)
				if err != nil {
					return err
				}
				return verdictsOf(view, names, inDetail).show(format)
			})
		},
	}
	verdictFormatFlag(command, &format)
	command.Flags().BoolVarP(&verbose, "verbose", "v", false, "show every target, with its phases and values")
	return command
}

// verdictsOf lays out the named checks of a view for each format.
func verdictsOf(view status.View, names []string, inDetail bool) verdicts {
	states := view.StatesOf(names)
	outcome := output.NewOutcome(states)
	outcome.Daemon = &view.HasDaemon
	outcome.Coverage = view.Coverage(names)
	outcome.Incidents = view.IncidentsBehind(names)
	outcome.Maintenance = view.History.InForce()
	outcome.Controls = view.Controls
	outcome.Probers = output.ProbersOf(view, names)
	summary := output.Summary{
		States:     states,
		Now:        view.Now,
		Remark:     "no daemon",
		Ages:       true,
		Everything: inDetail,
		Coverage:   outcome.Coverage,
	}
	if view.HasDaemon {
		summary.Remark = "daemon running"
	}
	return verdicts{
		json:   outcome,
		plugin: output.Plugin{States: states, Plan: view.Plan, Maintenance: outcome.Maintenance},
		printText: func(screen output.Screen) {
			summary.Print(screen)
			outcome.Situation.Print(screen, view.Now)
			outcome.Probers.Print(screen)
		},
		writeHTML: func(out io.Writer) error {
			sheet := summary.Sheet()
			outcome.AddTo(&sheet)
			return web.WriteStatusHTML(out, sheet, view, names)
		},
	}
}

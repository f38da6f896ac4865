package main

import (
	"errors"

	"github.com/spf13/cobra"

	"hpcanary/internal/engine"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/probes"
)

func baselineCommand(file *configFile) *cobra.Command {
	var format format
	var accept bool
	command := &cobra.Command{
		Use:   "baseline [CHECK...]",
		Short: "Show what is usual for each rate and time, or accept a new level",
		Long: `Show the level that the daemon has learned for each rate and time, the limit beyond which a lasting change is
told, and the level now. With --accept, the named checks' present levels become the usual ones, as after an upgrade.`,
		Example: "  hpcanary baseline\n  hpcanary baseline --accept fabric",
		RunE: func(_ *cobra.Command, names []string) error {
			if accept && len(names) == 0 {
				return errors.New("--accept needs the checks whose new levels are meant, as in hpcanary baseline --accept fabric")
			}
			return withSource(file, report.OpenOwn, func(plan *probes.Plan, source report.Source) error {
				if err := requireKnown("check", names, plan.CheckNames()); err != nil {
					return err
				}
				if accept {
					if err := engine.AcceptBaselines(source.Store, plan, names); err != nil {
						return err
					}
				}
				if len(names) == 0 {
					names = plan.CheckNames()
				}
				var found output.Baselines
				for _, name := range names {
					found.Add(name, engine.LoadBaseline(source.Store, plan.Check(name), source.Vantage).Levels())
				}
				return printDocument(format, found, func(screen output.Screen) { found.Print(screen, plan.Config.Timezone) })
			})
		},
	}
	formatFlag(command, &format)
	command.Flags().BoolVar(&accept, "accept", false, "make the present levels of the named checks the usual ones")
	return command
}

package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"hpcanary/internal/engine/peer"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/probes"
)

func maintenanceCommand(file *configFile) *cobra.Command {
	return group("maintenance", "Declare, end and list maintenance windows",
		maintenanceAddCommand(file), maintenanceEndCommand(file), maintenanceListCommand(file))
}

func maintenanceAddCommand(file *configFile) *cobra.Command {
	var request report.WindowRequest
	var format format
	command := &cobra.Command{
		Use:   "add [CHECK...]",
		Short: "Declare a window, for all checks or some",
		Long: `Declare a window. Probing goes on in it, its time is scheduled, and failures in it
open no incident. Whatever is still down at its end counts as downtime.`,
		Example: `  hpcanary maintenance add --from "2027-03-09 08:00" --to "2027-03-09 18:00" --why "OS upgrade"
  hpcanary maintenance add scratch --for 2h --why "replacing a controller"`,
		RunE: func(_ *cobra.Command, names []string) error {
			request.Checks = names
			request.By = cmp.Or(request.By, whoAmI())
			return withSource(file, report.OpenOwnForWriting, func(plan *probes.Plan, source report.Source) error {
				window, err := source.DeclareWindow(request, plan.Config.Checks)
				if err != nil {
					return err
				}
				return showWindows(source, []health.Window{window}, format)
			})
		},
	}
	addPeriodFlags(command, &request.When, "now", "by --for")
	parsedFlag(command, &request.Length, units.ParseDuration, "for", "", "TIME", "how long it lasts, in place of --to")
	command.Flags().StringVar(&request.Cluster, "cluster", "", "cover the checks of the cluster `NAME`")
	parsedFlag(command, &request.Why, parseWords, "why", "", "TEXT", "what it is for")
	parsedFlag(command, &request.By, parseWords, "by", "", "NAME", "who declares it (default: this account)")
	formatFlag(command, &format)
	return command
}

func maintenanceEndCommand(file *configFile) *cobra.Command {
	var format format
	command := &cobra.Command{
		Use:     "end [ID]",
		Short:   "End a window now, or call off one that has not begun",
		Example: "  hpcanary maintenance end\n  hpcanary maintenance end m3f9a01c",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, ids []string) error {
			return withSource(file, report.OpenOwnForWriting, func(_ *probes.Plan, source report.Source) (err error) {
				var window health.Window
				isGone := func(name string) bool { return peer.IsGone(source.Store, name) }
				if len(ids) == 0 {
					window, err = source.EndCurrentWindow(isGone)
				} else {
					window, err = source.EndWindow(ids[0], isGone)
				}
				if err != nil {
					return err
				}
				return showWindows(source, []health.Window{window}, format)
			})
		},
	}
	formatFlag(command, &format)
	return command
}

func maintenanceListCommand(file *configFile) *cobra.Command {
	var format format
	var when report.When
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the windows, with their notice and overruns",
		Example: "  hpcanary maintenance list\n  hpcanary maintenance list --from 30d --format json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return withSource(file, report.OpenAllVantages, func(_ *probes.Plan, source report.Source) error {
				period, err := source.PeriodOrAllTime(when)
				if err != nil {
					return err
				}
				windows, err := source.WindowsDuring(period)
				if err != nil {
					return err
				}
				return showWindows(source, windows, format)
			})
		},
	}
	addPeriodFlags(command, &when, "the first", "the last")
	formatFlag(command, &format)
	return command
}

type windowList struct {
	Windows []report.Window `json:"maintenance"`
}

func showWindows(source report.Source, windows []health.Window, format format) error {
	judged, err := source.JudgeWindows(windows)
	if err != nil {
		return err
	}
	return printDocument(format, windowList{Windows: judged}, func(screen output.Screen) {
		if len(judged) == 0 {
			fmt.Println("No maintenance has been declared.")
		}
		output.PrintWindows(screen, judged, source.Rules, source.Now)
	})
}

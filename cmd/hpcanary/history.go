package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/probes"
	"hpcanary/results"
)

func historyCommand(file *configFile) *cobra.Command {
	var query report.ResultQuery
	var when report.When
	var format format
	command := &cobra.Command{
		Use:   "history CHECK",
		Short: "Show a check's past results, with percentiles and a sparkline",
		Example: `  hpcanary history login
  hpcanary history batch --from 7d
  hpcanary history login --from 2027-03-01 --to 2027-04-01 --format json`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("history takes the name of one check, as in hpcanary history login")
			}
			query.Check = args[0]
			return withSource(file, report.OpenOwn, func(plan *probes.Plan, source report.Source) (err error) {
				now := source.Now.In(plan.Config.Timezone)
				lastDay := results.Period{From: now.Add(-24 * time.Hour), To: now}
				query.Period, err = when.Period(lastDay, now)
				if err != nil {
					return err
				}
				return showHistory(source, query, plan.Config.Timezone, format)
			})
		},
	}
	formatFlag(command, &format)
	addPeriodFlags(command, &when, "24h", "now")
	command.Flags().StringVar(&query.Target, "target", "", "only this `TARGET`")
	parsedFlag(command, &query.Origin, yamlfile.OneOf(results.Scheduled, results.Adhoc, results.Trial), "origin", "",
		"ORIGIN", "only scheduled, adhoc or trial results")
	return command
}

func showHistory(source report.Source, query report.ResultQuery, zone *time.Location, format format) error {
	if err := source.RequireCheck(query.Check); err != nil {
		return err
	}
	if format == formatJSON {
		each := func(visit func(results.Result) error) error { return source.EachResult(query, visit) }
		return output.StreamResults(os.Stdout, each)
	}
	summary := &output.History{Check: query.Check, Zone: zone}
	err := source.EachResult(query, func(result results.Result) error {
		summary.Add(health.Clean(result))
		return nil
	})
	if err != nil {
		return err
	}
	if summary.IsEmpty() {
		span := output.FormatSpan(query.Period, summary.Zone, output.MinuteLayout)
		fmt.Printf("%s has no such results from %s.\n", query.Check, span)
		fmt.Println("Look further back with --from, or make some with hpcanary probe.")
		return nil
	}
	summary.Print(stdoutScreen())
	return nil
}

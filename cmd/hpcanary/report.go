package main

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/report"
	"hpcanary/probes"
)

type reportOptions struct {
	choice report.Choice
	when   report.When
	input  string
	// by is empty for the figures of checks and services.
	by     string
	format format
}

func reportCommand(file *configFile) *cobra.Command {
	var options reportOptions
	command := &cobra.Command{
		Use:   "report [CHECK|SERVICE...]",
		Short: "Give availability, outages and latency over a period",
		Long: `Give the figures of a month or of any period, weighted by time. Only scheduled
results count, and time that the prober did not see is unknown. With --by target, it gives
a record for each node and server instead, and the history of those that are named.`,
		Example: `  hpcanary report
  hpcanary report --month last --format html > last-month.html
  hpcanary report login --from 2027-03-01 --to 2027-03-08 --format json
  hpcanary report --by target c0412 --from 90d --format html > c0412.html
  hpcanary report --input march.jsonl --month 2027-03`,
		RunE: func(_ *cobra.Command, names []string) error {
			if options.input != "" {
				return options.showFromExport(names)
			}
			return withSource(file, openChosen(options.choice), func(_ *probes.Plan, source report.Source) error {
				return options.show(source, names)
			})
		},
	}
	command.Flags().StringVar(&options.when.Month, "month", "", "a `MONTH` such as 2027-03, or last (default: this one, so far)")
	addPeriodFlags(command, &options.when, "the start of the month", "now")
	addChoiceFlags(command, &options.choice)
	command.Flags().StringVar(&options.input, "input", "", "compute it from the export in `FILE` alone, without a config")
	parsedFlag(command, &options.by, yamlfile.OneOf("target"), "by", "",
		"target", "give a record for each login node, server and compute node")
	formatFlag(command, &options.format, formatCSV, formatHTML)
	return command
}

func (o reportOptions) showFromExport(names []string) error {
	in, err := openExport(o.input)
	if err != nil {
		return err
	}
	defer in.Close()
	return report.WithExport(in, o.input, o.choice, quietLog(os.Stderr), func(source report.Source) error {
		return o.show(source, names)
	})
}

func (o reportOptions) show(source report.Source, names []string) error {
	if o.by != "" {
		return o.showTargets(source, names)
	}
	period, err := source.PeriodOf(o.when)
	err = errors.Join(err, requireKnown("check or service", names, source.Names()))
	if err != nil {
		return err
	}
	history, err := source.Open(names, period)
	if err != nil {
		return err
	}
	figures := history.Report(names)
	switch o.format {
	case formatCSV:
		return output.WriteReportCSV(os.Stdout, figures)
	case formatHTML:
		return web.WriteReportHTML(os.Stdout, figures)
	default:
		return printDocument(o.format, figures, func(screen output.Screen) { output.PrintReport(screen, figures) })
	}
}

// showTargets takes the name of a check or service for all of its targets, by its results alone.
func (o reportOptions) showTargets(source report.Source, names []string) error {
	period, err := source.PeriodOf(o.when)
	if err != nil {
		return err
	}
	isCheck := func(name string) bool { return slices.Contains(source.Names(), name) }
	targets := slices.DeleteFunc(slices.Clone(names), isCheck)
	if len(targets) < len(names) {
		source = source.Only(names)
	}
	history, err := source.Open(nil, period)
	if err != nil {
		return err
	}
	records, err := history.ByTarget(targets)
	switch {
	case err != nil:
		return err
	case o.format == formatCSV:
		return output.WriteTargetCSV(os.Stdout, records)
	case o.format == formatHTML:
		return web.WriteTargetHTML(os.Stdout, records)
	}
	return printDocument(o.format, records, func(screen output.Screen) { output.PrintTargetReport(screen, records, len(targets) > 0) })
}

package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/report"
	"hpcanary/probes"
)

type reportOptions struct {
	choice report.Choice
	when   report.When
	input  string
	format format
}

func reportCommand(file *configFile) *cobra.Command {
	var options reportOptions
	command := &cobra.Command{
		Use:   "report [CHECK|SERVICE...]",
		Short: "Give availability, outages and latency over a period",
		Long: `Give the figures of a month or of any period, weighted by time. Only scheduled
results count, and time that the prober did not see is unknown.`,
		Example: `  hpcanary report
  hpcanary report --month last --format html > last-month.html
  hpcanary report login --from 2027-03-01 --to 2027-03-08 --format json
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

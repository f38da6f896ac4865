package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

const formatCSV, formatHTML format = "csv", "html"

type reportOptions struct {
	sourceFlags
	periodFlags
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
				return options.reportOnFile(names)
			}
			return options.reading(file, func(_ *probes.Plan, source report.Source) error { return options.report(source, names) })
		},
	}
	command.Flags().StringVar(&options.Month, "month", "", "a `MONTH` such as 2027-03, or last (default: this one, so far)")
	options.periodFlags.add(command, "the start of the month", "now")
	options.sourceFlags.add(command)
	command.Flags().StringVar(&options.input, "input", "", "compute it from the export in `FILE` alone, without a config")
	parsedFlag(command, &options.format, "format", "text|json|csv|html", "text", yamlfile.OneOf(formatText, formatJSON, formatCSV, formatHTML), "how to print")
	return command
}

// reportOnFile imports into a folder of its own, so that the same code computes the figures.
func (o reportOptions) reportOnFile(names []string) error {
	folder, err := os.MkdirTemp("", "hpcanary-report-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	state, err := store.Open(folder, quietLog(os.Stderr))
	if err != nil {
		return err
	}
	defer state.Close()
	const unnamed = "unnamed"
	if _, err := importFile(state, o.input, unnamed, nil); err != nil {
		return err
	}
	source := report.Source{Store: state, Vantage: unnamed, Rules: config.DefaultRules(), RulesFrom: report.FromDefaults, Now: time.Now()}
	if err := o.choose(&source, false); err != nil {
		return err
	}
	if len(source.Checks) == 0 {
		return errors.New(o.input + " holds no scheduled results; write it again with hpcanary export")
	}
	return o.report(source, names)
}

func (o reportOptions) report(source report.Source, names []string) error {
	period, err := source.PeriodOf(o.When)
	err = errors.Join(err, requireKnown("check or service", names, source.Names()))
	if err != nil {
		return err
	}
	books, err := source.Open(names, period)
	if err != nil {
		return err
	}
	switch figures := books.Report(names); o.format {
	case formatJSON:
		return output.WriteJSON(os.Stdout, figures)
	case formatCSV:
		return output.WriteReportCSV(os.Stdout, figures)
	case formatHTML:
		return web.WriteReportHTML(os.Stdout, figures)
	default:
		output.PrintReport(stdoutScreen(), figures)
		return nil
	}
}

package main

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/report"
	"hpcanary/probes"
)

// addChoiceFlags adds --vantage and --rules.
func addChoiceFlags(command *cobra.Command, choice *report.Choice) {
	command.Flags().StringVar(&choice.Vantage, "vantage", "",
		"read the results of the prober `NAME`, or of all (default: this one and its peers)")
	parsedFlag(command, &choice.Rules, yamlfile.OneOf(report.FromConfig, report.FromImport), "rules", "",
		"config|import", "whose rules to apply (default: the config's, if it sets any)")
}

// addPeriodFlags adds --from and --to. The defaults are only words for the help.
func addPeriodFlags(command *cobra.Command, when *report.When, fromDefault, toDefault string) {
	const forms = "a `TIME` such as 2027-03-09, \"2027-03-09 14:00\", or 7d for seven days ago"
	when.Prefix = "--"
	command.Flags().StringVar(&when.From, "from", "", "the start: "+forms+" (default: "+fromDefault+")")
	command.Flags().StringVar(&when.To, "to", "", "the end, which is left out: a `TIME` in the same forms (default: "+toDefault+")")
}

// sourceOpener is one of the report package's ways to open the stored results.
type sourceOpener func(*config.Config, *slog.Logger) (report.Source, error)

// openChosen opens the results that --vantage and --rules choose.
func openChosen(choice report.Choice) sourceOpener {
	return func(settings *config.Config, log *slog.Logger) (report.Source, error) {
		return report.OpenChosen(settings, choice, log)
	}
}

// withSource reads the config, and holds its stored results open for as long as the work takes.
func withSource(file *configFile, open sourceOpener, work func(*probes.Plan, report.Source) error) error {
	plan, err := file.read()
	if err != nil {
		return err
	}
	source, err := open(plan.Config, quietLog(os.Stderr))
	if err != nil {
		return err
	}
	defer source.Close()
	return work(plan, source)
}

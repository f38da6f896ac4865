package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

func exportCommand(file *configFile) *cobra.Command {
	var when report.When
	var format format
	command := &cobra.Command{
		Use:   "export [CHECK...]",
		Short: "Write results as JSON Lines, with all that a report needs",
		Long: `Write the results of every vantage and origin, one a line, with the rules, the
maintenance windows and the notes. Days that have been pruned come as summaries.`,
		Example: "  hpcanary export > all.jsonl\n  hpcanary export --from 2027-03-01 --to 2027-04-01 > march.jsonl",
		RunE: func(_ *cobra.Command, names []string) error {
			return withSource(file, report.OpenAllVantages, func(_ *probes.Plan, source report.Source) error {
				return source.Export(os.Stdout, names, when)
			})
		},
	}
	addPeriodFlags(command, &when, "the first result", "the last")
	parsedFlag(command, &format, yamlfile.OneOf(formatJSON, formatText), "format", "json", "json", "it is always JSON Lines")
	return command
}

func importCommand(file *configFile) *cobra.Command {
	var format format
	command := &cobra.Command{
		Use:     "import FILE",
		Short:   "Add the results of an export, or of another tool",
		Example: "  hpcanary import march.jsonl\n  hpcanary import - < march.jsonl",
		Long: `Add the records of a JSON Lines file, or of standard input for -. What is there
already is passed over, and a file with a bad line adds nothing. A result needs only
check, status, start and valid_until.`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("import takes one file, as in hpcanary import march.jsonl")
			}
			return withSource(file, report.OpenOwnForWriting, func(plan *probes.Plan, source report.Source) error {
				in, err := openExport(args[0])
				if err != nil {
					return err
				}
				defer in.Close()
				intake, err := source.Store.ImportFrom(in, args[0], source.Vantage, plan.Config.Checks)
				if err != nil {
					return err
				}
				return printDocument(format, intake, func(output.Screen) { printIntake(intake, plan.Config.KeepResults) })
			})
		},
	}
	formatFlag(command, &format)
	return command
}

// openExport takes - for standard input.
func openExport(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(os.Stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; name a file that export wrote", err)
	}
	return file, nil
}

func printIntake(intake store.ImportCounts, keep time.Duration) {
	printCount := func(what string, count int) {
		if count > 0 {
			fmt.Printf("%s: %d\n", what, count)
		}
	}
	fmt.Printf("Imported %s.\n", plaintext.Plural(intake.Results, "result"))
	printCount("Passed over, as already here", intake.Known)
	printCount("Passed over, as the summary of a pruned day covers their time", intake.Pruned)
	printCount("Verdicts derived from their targets", intake.Derived)
	printCount("Summaries of pruned days", intake.Summaries)
	printCount("Hours of users' jobs and drains, new or not", intake.Hours)
	printCount("Maintenance windows, notes and clock steps", intake.Overlay)
	if intake.Results > 0 && keep > 0 {
		fmt.Printf("However old they are, they are kept for %s from now, as keep_results says, and then summed up by day.\n",
			units.FormatDuration(keep))
	}
}

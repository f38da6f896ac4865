package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

func exportCommand(file *configFile) *cobra.Command {
	var when periodFlags
	var format format
	command := &cobra.Command{
		Use:   "export [CHECK...]",
		Short: "Write results as JSON Lines, with all that a report needs",
		Long: `Write the results of every vantage and origin, one a line, with the rules, the
maintenance windows and the notes. Days that have been pruned come as summaries.`,
		Example: "  hpcanary export > all.jsonl\n  hpcanary export --from 2027-03-01 --to 2027-04-01 > march.jsonl",
		RunE: func(_ *cobra.Command, names []string) error {
			return withAllVantages(file, func(source report.Source) error { return export(source, names, when) })
		},
	}
	when.add(command, "the first result", "the last")
	parsedFlag(command, &format, "format", "json", "json", yamlfile.OneOf(formatJSON, formatText), "it is always JSON Lines")
	return command
}

func export(source report.Source, names []string, when periodFlags) error {
	period, err := when.orAllTime(source)
	err = errors.Join(err, requireKnown("check", names, source.Checks))
	if err != nil {
		return err
	}
	if when.From != "" {
		period.From, err = source.Reach(period.From)
		if err != nil {
			return err
		}
	}
	return store.WriteExport(os.Stdout, source.Store, store.Imported{Vantage: source.Vantage, Rules: source.Rules}, source.Rules.RestOn(names), period)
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
			return writing(file, func(plan *probes.Plan, source report.Source) error {
				intake, err := importFile(source.Store, args[0], source.Vantage, plan.Config.Checks)
				if err != nil {
					return err
				}
				if format == formatJSON {
					return output.WriteJSON(os.Stdout, intake)
				}
				printIntake(intake)
				return nil
			})
		},
	}
	formatFlag(command, &format)
	return command
}

// importFile derives verdicts by the quorum of the config's check of that name, or else of all targets.
func importFile(state *store.Store, path, vantage string, checks []*config.Check) (intake store.Intake, err error) {
	var in io.Reader = os.Stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return intake, fmt.Errorf("%w; name a file that export wrote", err)
		}
		defer file.Close()
		in = file
	}
	batch, err := store.ReadExport(in, path, vantage)
	if err != nil {
		return intake, fmt.Errorf("nothing was imported:\n%s", err) //nolint:errorlint // the heading must be printed with the lines
	}
	return state.Import(batch, store.NewDeriver(func(name string) config.Quorum {
		if at := slices.IndexFunc(checks, func(check *config.Check) bool { return check.Name == name }); at >= 0 {
			return checks[at].Quorum
		}
		return config.Quorum{Share: 1}
	}))
}

func printIntake(intake store.Intake) {
	fmt.Printf("Imported %s.\n", plaintext.Plural(intake.Results, "result"))
	for _, line := range []struct {
		count int
		what  string
	}{
		{intake.Known, "Passed over, as already here"}, {intake.Pruned, "Passed over, as the summary of a pruned day covers their time"},
		{intake.Derived, "Verdicts derived from their targets"},
		{intake.Summaries, "Summaries of pruned days"}, {intake.Overlay, "Maintenance windows, notes and clock steps"},
	} {
		if line.count > 0 {
			fmt.Printf("%s: %d\n", line.what, line.count)
		}
	}
}

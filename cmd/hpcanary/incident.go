package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/probes"
	"hpcanary/results"
)

func incidentCommand(file *configFile) *cobra.Command {
	return group("incident", "List incidents, look into one, or note who is responsible",
		incidentListCommand(file), incidentShowCommand(file), incidentNoteCommand(file))
}

// incidentOptions are the flags that all incident commands have.
type incidentOptions struct {
	choice report.Choice
	format format
}

func (o *incidentOptions) addFlags(command *cobra.Command) {
	addChoiceFlags(command, &o.choice)
	formatFlag(command, &o.format)
}

// withHistory reads the history of all checks.
func (o *incidentOptions) withHistory(file *configFile, work func(*probes.Plan, *report.History) error) error {
	return withSource(file, openChosen(o.choice), func(plan *probes.Plan, source report.Source) error {
		history, err := source.Open(nil, results.Period{})
		if err != nil {
			return err
		}
		return work(plan, history)
	})
}

type incidentList struct {
	Incidents []health.Incident `json:"incidents"`
}

func incidentListCommand(file *configFile) *cobra.Command {
	var options incidentOptions
	var when report.When
	var onlyOpen bool
	command := &cobra.Command{
		Use:     "list [CHECK...]",
		Short:   "List incidents, oldest first",
		Example: "  hpcanary incident list --open\n  hpcanary incident list login --from 30d",
		RunE: func(_ *cobra.Command, names []string) error {
			return options.withHistory(file, func(_ *probes.Plan, history *report.History) error {
				period, err := history.PeriodOrAllTime(when)
				err = errors.Join(err, requireKnown("check", names, history.Checks))
				if err != nil {
					return err
				}
				found := history.Select(period, names, onlyOpen)
				hasPeriod := when.From != "" || when.To != ""
				return printDocument(options.format, incidentList{Incidents: found}, func(screen output.Screen) {
					output.PrintIncidents(screen, found, history.Rules.Zone(), history.Now, hasPeriod)
				})
			})
		},
	}
	options.addFlags(command)
	addPeriodFlags(command, &when, "all", "all")
	command.Flags().BoolVar(&onlyOpen, "open", false, "only those that have not closed")
	return command
}

func incidentShowCommand(file *configFile) *cobra.Command {
	var options incidentOptions
	command := &cobra.Command{
		Use:     "show [ID|CHECK]",
		Short:   "Show an incident, and what its failures have in common",
		Example: "  hpcanary incident show\n  hpcanary incident show login-20270309-020300",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			wanted := strings.Join(args, "") // there is one at most
			namedConfig := file.path         // reading the config sets the path, if no flag did
			return options.withHistory(file, func(plan *probes.Plan, history *report.History) error {
				incident, err := history.FindIncident(wanted)
				if err != nil {
					return err
				}
				dossier, err := output.DossierOf(history, plan.Check(incident.Check), incident)
				if err != nil {
					return err
				}
				if namedConfig != "" && dossier.Command != "" {
					dossier.Command += " --config " + output.QuoteForShell(namedConfig)
				}
				return printDocument(options.format, dossier, func(screen output.Screen) {
					output.PrintDossier(screen, dossier, history.Rules.Zone())
				})
			})
		},
	}
	options.addFlags(command)
	return command
}

func incidentNoteCommand(file *configFile) *cobra.Command {
	var options incidentOptions
	var note health.Note
	command := &cobra.Command{
		Use:   "note ID --responsible site|vendor|outside --why TEXT",
		Short: "Add who is held responsible for an incident",
		Long: `Add a note to an incident. Notes are never changed or removed, and the latest counts.
Reports show the raw figures beside those that the notes adjust.`,
		Example: `  hpcanary incident note login-20270309-020300 --responsible outside --why "campus DNS was down"`,
		RunE: func(_ *cobra.Command, args []string) error {
			hasID := len(args) == 1 && args[0] != ""
			if !hasID || note.Responsible == "" || note.Why == "" {
				return errors.New("a note needs an incident's id, --responsible and --why; see hpcanary incident note --help")
			}
			note.By = cmp.Or(note.By, whoAmI())
			return options.withHistory(file, func(_ *probes.Plan, history *report.History) error {
				return addNote(history, args[0], note, options.format)
			})
		},
	}
	options.addFlags(command)
	parsedFlag(command, &note.Responsible, yamlfile.OneOf(config.Parties()...), "responsible", "",
		"site|vendor|outside", "who is held responsible")
	parsedFlag(command, &note.Why, parseWords, "why", "",
		"TEXT", "the grounds, with any ticket's number")
	parsedFlag(command, &note.By, parseWords, "by", "",
		"NAME", "who says so (default: this account)")
	command.Flags().BoolVar(&note.Disputed, "disputed", false, "another party does not agree, so it adjusts no figure")
	return command
}

func addNote(history *report.History, id string, note health.Note, format format) error {
	incident, err := history.FindIncident(id)
	if err != nil {
		return err
	}
	note, err = history.AddNote(incident, note)
	if err != nil {
		return err
	}
	return printDocument(format, note, func(output.Screen) {
		fmt.Printf("Noted on %s: %s\n", incident.ID, output.DescribeNote(note, history.Rules.Zone()))
		fmt.Println(output.DescribeEffect(note, history.Rules))
	})
}

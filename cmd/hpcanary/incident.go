package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

type incidentOptions struct {
	sourceFlags
	file   *configFile
	format format
}

func incidentCommand(file *configFile) *cobra.Command {
	return group("incident", "List incidents, look into one, or note who is responsible", incidentListCommand(file), incidentShowCommand(file), incidentNoteCommand(file))
}

func newIncidentOptions(command *cobra.Command, file *configFile) *incidentOptions {
	options := &incidentOptions{file: file}
	options.add(command)
	formatFlag(command, &options.format)
	return options
}

func (o *incidentOptions) withBooks(work func(*probes.Plan, *report.History) error) error {
	return o.reading(o.file, func(plan *probes.Plan, source report.Source) error {
		books, err := source.Open(nil, results.Period{})
		if err != nil {
			return err
		}
		return work(plan, books)
	})
}

func incidentListCommand(file *configFile) *cobra.Command {
	var when periodFlags
	var onlyOpen bool
	command := &cobra.Command{Use: "list [CHECK...]", Short: "List incidents, oldest first", Example: "  hpcanary incident list --open\n  hpcanary incident list login --from 30d"}
	options := newIncidentOptions(command, file)
	when.add(command, "all", "all")
	command.Flags().BoolVar(&onlyOpen, "open", false, "only those that have not closed")
	command.RunE = func(_ *cobra.Command, names []string) error {
		return options.withBooks(func(_ *probes.Plan, books *report.History) error {
			period, err := when.orAllTime(books.Source)
			err = errors.Join(err, requireKnown("check", names, books.Checks))
			if err != nil {
				return err
			}
			found := books.Select(period, names, onlyOpen)
			if options.format == formatJSON {
				return output.WriteJSON(os.Stdout, struct {
					Incidents []health.Incident `json:"incidents"`
				}{found})
			}
			output.PrintIncidents(stdoutScreen(), found, books.Rules.Zone(), books.Now, when.From+when.To != "")
			return nil
		})
	}
	return command
}

// findIncident takes an id, a check's name for its latest, or nothing for the latest that is open, or else the latest.
// An outage that is open comes before all but an id.
func findIncident(books *report.History, args []string) (health.Incident, error) {
	wanted := strings.Join(args, "")
	if incident, isFound := health.Find(books.Incidents, wanted); isFound {
		return incident, nil
	}
	isOpen := func(incident health.Incident) bool { return incident.Standing == health.Open }
	isOwn := func(incident health.Incident) bool { return wanted == "" || incident.Check == wanted }
	for _, fits := range []func(health.Incident) bool{
		func(incident health.Incident) bool {
			return isOwn(incident) && isOpen(incident) && incident.Severity == health.Down
		},
		func(incident health.Incident) bool { return wanted == "" && isOpen(incident) },
		isOwn,
		func(incident health.Incident) bool { return incident.Touches(wanted) },
	} {
		for _, incident := range slices.Backward(books.Incidents) {
			if fits(incident) {
				return incident, nil
			}
		}
	}
	if len(books.Incidents) == 0 {
		return health.Incident{}, errors.New("there has been no incident; hpcanary status shows how the checks stand")
	}
	return health.Incident{}, fmt.Errorf("no incident has the id or the check %q; see hpcanary incident list", wanted)
}

func incidentShowCommand(file *configFile) *cobra.Command {
	command := &cobra.Command{
		Use: "show [ID|CHECK]", Short: "Show an incident, and what its failures have in common", Args: cobra.MaximumNArgs(1),
		Example: "  hpcanary incident show\n  hpcanary incident show login-20270309-020300",
	}
	options := newIncidentOptions(command, file)
	command.RunE = func(_ *cobra.Command, args []string) error {
		named := file.path != ""
		return options.withBooks(func(plan *probes.Plan, books *report.History) error {
			incident, err := findIncident(books, args)
			if err != nil {
				return err
			}
			dossier, err := output.DossierOf(books, plan.Check(incident.Check), incident)
			if err != nil {
				return err
			}
			if named && dossier.Command != "" {
				dossier.Command += " --config " + output.ShellWord(file.path)
			}
			if options.format == formatJSON {
				return output.WriteJSON(os.Stdout, dossier)
			}
			output.PrintDossier(stdoutScreen(), dossier, books.Rules.Zone())
			return nil
		})
	}
	return command
}

func incidentNoteCommand(file *configFile) *cobra.Command {
	var note health.Note
	command := &cobra.Command{
		Use:   "note ID --responsible site|vendor|outside --why TEXT",
		Short: "Add who is held responsible for an incident",
		Long: `Add a note to an incident. Notes are never changed or removed, and the latest counts.
Reports show the raw figures beside those that the notes adjust.`,
		Example: `  hpcanary incident note login-20270309-020300 --responsible outside --why "campus DNS was down"`,
	}
	options := newIncidentOptions(command, file)
	parsedFlag(command, &note.Responsible, "responsible", "site|vendor|outside", "", yamlfile.OneOf(config.Parties()...), "who is held responsible")
	parsedFlag(command, &note.Why, "why", "TEXT", "", parseWords, "the grounds, with any ticket's number")
	parsedFlag(command, &note.By, "by", "NAME", "", parseWords, "who says so (default: this account)")
	command.Flags().BoolVar(&note.Disputed, "disputed", false, "another party does not agree, so it adjusts no figure")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" || note.Responsible == "" || note.Why == "" {
			return errors.New("a note needs an incident's id, --responsible and --why; see hpcanary incident note --help")
		}
		return options.withBooks(func(_ *probes.Plan, books *report.History) error {
			incident, err := findIncident(books, args)
			if err != nil {
				return err
			}
			note.Check = incident.Check
			note.Vantage = books.Vantage
			note.Period = incident.Seen()
			note.About = incident.About()
			note.By = cmp.Or(note.By, whoAmI())
			note.Written = books.Now.Truncate(time.Millisecond).UTC()
			if err := books.Store.AddOverlay(store.Overlay{Notes: []health.Note{note}}); err != nil {
				return err
			}
			if options.format == formatJSON {
				return output.WriteJSON(os.Stdout, note)
			}
			fmt.Printf("Noted on %s: %s\n%s\n", incident.ID, output.DescribeNote(note, books.Rules.Zone()), output.DescribeEffect(note, books.Rules))
			return nil
		})
	}
	return command
}

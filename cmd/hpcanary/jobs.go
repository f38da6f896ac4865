package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/probes"
	"hpcanary/results"
)

func jobsCommand(file *configFile) *cobra.Command {
	return group("jobs", "List the users' jobs that the system failed, or note whose fault one was",
		jobsListCommand(file), jobsNoteCommand(file))
}

// jobsOptions are the flags that both commands have.
type jobsOptions struct {
	incidentOptions
	when report.When
}

func (o *jobsOptions) addFlags(command *cobra.Command) {
	o.incidentOptions.addFlags(command)
	addPeriodFlags(command, &o.when, "31 days ago", "now")
}

func (o *jobsOptions) withHistory(file *configFile, work func(*report.History) error) error {
	return withSource(file, openChosen(o.choice), func(_ *probes.Plan, source report.Source) error {
		usual := results.Period{From: source.Now.Add(-31 * 24 * time.Hour), To: source.Now}
		period, err := o.when.Period(usual, source.Now.In(source.Rules.Zone()))
		if err != nil {
			return err
		}
		history, err := source.Open(nil, period)
		if err != nil {
			return err
		}
		return work(history)
	})
}

type jobList struct {
	Runs []report.JobRun `json:"runs"`
	// Warnings say if some of the time has not been read.
	Warnings []string `json:"warnings"`
}

func jobsListCommand(file *configFile) *cobra.Command {
	var options jobsOptions
	command := &cobra.Command{
		Use:     "list [JOB...]",
		Short:   "List the runs that the system failed, or all the runs of some jobs",
		Example: "  hpcanary jobs list --from 7d\n  hpcanary jobs list 88102",
		RunE: func(_ *cobra.Command, ids []string) error {
			return options.withHistory(file, func(history *report.History) error {
				runs, err := history.JobRuns(ids)
				if err != nil {
					return err
				}
				list := jobList{Runs: runs, Warnings: append([]string{}, history.JobWarnings(history.Checks)...)}
				return printDocument(options.format, list, func(screen output.Screen) {
					output.PrintJobRuns(screen, runs, history.Rules.Zone(), "No such run is among the records that have been read.")
					for _, warning := range list.Warnings {
						fmt.Println("WARNING: " + warning + ".")
					}
				})
			})
		},
	}
	options.addFlags(command)
	return command
}

func jobsNoteCommand(file *configFile) *cobra.Command {
	var options jobsOptions
	var note userjobs.Note
	command := &cobra.Command{
		Use:   "note JOB --blame system|user --why TEXT",
		Short: "Overrule whose fault the end of a user's job was",
		Long: `Add a note to a run of a user's job. Notes are never changed or removed, and the latest
counts. Reports list each run that a note has decided.`,
		Example: `  hpcanary jobs note 88102 --blame user --why "its own program ran the node out of memory"`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || note.Blame == "" || note.Why == "" {
				return errors.New("a note needs a job's id, --blame and --why; see hpcanary jobs note --help")
			}
			note.By = cmp.Or(note.By, whoAmI())
			return options.withHistory(file, func(history *report.History) error {
				added, err := history.AddJobNote(args[0], note)
				if err != nil {
					return err
				}
				return printDocument(options.format, added, func(output.Screen) {
					fmt.Printf("Noted on job %s: %s\n", added.Job, output.DescribeJobNote(added))
				})
			})
		},
	}
	options.addFlags(command)
	parsedFlag(command, &note.Blame, yamlfile.OneOf(userjobs.System, userjobs.User), "blame", "",
		"system|user", "whose fault it was")
	parsedFlag(command, &note.Why, parseWords, "why", "",
		"TEXT", "the grounds, with any ticket's number")
	parsedFlag(command, &note.By, parseWords, "by", "",
		"NAME", "who says so (default: this account)")
	return command
}

package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/setup/adhoc"
	"hpcanary/internal/store"
)

type probeOptions struct {
	adhoc.Options
	format format
	dryRun bool
}

func probeCommand(file *configFile) *cobra.Command {
	var options probeOptions
	command := &cobra.Command{
		Use:   "probe [CHECK...]",
		Short: "Run checks once, or sweep the nodes for a go or no-go",
		Long: `Run checks once, with or without a daemon, and record the results as ad hoc.
With --nodes, the checks that run in jobs test each of those nodes.
The exit status is 0 for pass, 1 for warn, 2 for fail and 3 for could not tell.`,
		Example: `  hpcanary probe
  hpcanary probe login batch --format json
  hpcanary probe --suite after-maintenance --nodes all --save before
  hpcanary probe --suite after-maintenance --nodes all --reservation maint --compare before
  hpcanary probe --rerun --format html > handover.html`,
		RunE: func(_ *cobra.Command, args []string) error {
			options.Checks = args
			return probe(file, options)
		},
	}
	flags := command.Flags()
	verdictFormatFlag(command, &options.format)
	parsedFlag(command, &options.Deadline, units.ParseDuration, "deadline", "20m",
		"TIME", "give up on what has not ended after this long")
	flags.StringVar(&options.Suite, "suite", "", "run the checks of the suite `NAME`")
	parsedFlag(command, &options.Nodes, sweep.ParseChoice, "nodes", "",
		"all|N|HOSTLIST", "test each of these nodes")
	parsedFlag(command, &options.Reservation, config.ParseBatchName, "reservation", "",
		"NAME", "run every job in this reservation")
	parsedFlag(command, &options.Save, adhoc.ParseRunName, "save", "",
		"NAME", "keep this run under a name")
	parsedFlag(command, &options.Compare, adhoc.ParseRunName, "compare", "",
		"NAME", "show what has changed since a saved run; far slower is a no-go")
	flags.BoolVar(&options.Rerun, "rerun", false, "repeat only what did not pass in the last run")
	flags.BoolVar(&options.dryRun, "dry-run", false, "print the jobs and their cost, and submit none")
	flags.BoolVarP(&options.Verbose, "verbose", "v", false, "show every target, with its phases and values")
	flags.BoolVar(&options.RetryLogin, "retry-login", false, "log in even during a back-off")
	return command
}

func probe(file *configFile, options probeOptions) error {
	plan, err := file.plan()
	if err != nil {
		return err
	}
	progress := output.NewProgress(os.Stderr)
	log := quietLog(progress)
	state, err := store.Open(plan.Config.StateDir, log)
	if err != nil {
		return err
	}
	defer func() {
		if err := state.Close(); err != nil {
			log.Error("these results were not recorded", "error", err)
		}
	}()
	if options.dryRun && options.format != formatText && options.format != formatJSON {
		return errors.New("--dry-run has no verdicts to print as " + string(options.format) + "; use --format text or json")
	}
	run, err := adhoc.Prepare(plan, options.Options, state, progress, log)
	if err != nil {
		return err
	}
	ctx, cancel := interruptible(progress)
	defer cancel()
	if options.dryRun {
		jobs, err := run.Rehearse(ctx)
		if err != nil {
			return err
		}
		return printDocument(options.format, jobs, jobs.Print)
	}
	found := run.Execute(ctx)
	plugin := output.Plugin{States: found.States, Plan: plan, Decision: found.Decision}
	return verdicts{json: found.Outcome, plugin: plugin, printText: found.Print, writeHTML: found.WriteHTML}.show(options.format)
}

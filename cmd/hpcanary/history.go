package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/store"
	"hpcanary/results"
)

type historyOptions struct {
	periodFlags
	check, target string
	origin        results.Origin
	format        format
}

func historyCommand(file *configFile) *cobra.Command {
	var options historyOptions
	command := &cobra.Command{
		Use:     "history CHECK",
		Short:   "Show a check's past results, with percentiles and a sparkline",
		Example: "  hpcanary history login\n  hpcanary history batch --from 7d\n  hpcanary history login --from 2027-03-01 --to 2027-04-01 --format json",
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("history takes the name of one check, as in hpcanary history login")
			}
			plan, err := file.read()
			if err != nil {
				return err
			}
			settings := plan.Config
			options.check = args[0]
			return history(settings, options)
		},
	}
	formatFlag(command, &options.format)
	options.add(command, "24h", "now")
	command.Flags().StringVar(&options.target, "target", "", "only this `TARGET`")
	parsedFlag(command, &options.origin, "origin", "ORIGIN", "", yamlfile.OneOf(results.Scheduled, results.Adhoc, results.Trial), "only scheduled, adhoc or trial results")
	return command
}

func history(settings *config.Config, options historyOptions) error {
	now := time.Now().In(settings.Timezone)
	period, err := options.Period(results.Period{From: now.Add(-24 * time.Hour), To: now}, now)
	if err != nil {
		return err
	}
	from, to := period.From, period.To
	known := checkNames(settings.Checks)
	each := func(func(results.Result) error) error { return nil }
	state, err := store.OpenExisting(settings.StateDir, quietLog(os.Stderr))
	if err == nil {
		defer state.Close()
		var recorded []string // a check that has left the config keeps its history
		recorded, err = state.Checks()
		known = slices.Compact(slices.Sorted(slices.Values(append(known, recorded...))))
		each = func(visit func(results.Result) error) error {
			return state.History(options.check, from, to, func(result results.Result) error {
				if (options.target != "" && result.Target != options.target) || (options.origin != "" && result.Origin != options.origin) {
					return nil
				}
				return visit(result)
			})
		}
	}
	if err != nil && !errors.Is(err, store.ErrEmpty) {
		return err
	}
	if err := requireKnown("check", []string{options.check}, known); err != nil {
		return err
	}
	if options.format == formatJSON {
		return output.StreamResults(os.Stdout, each)
	}
	summary := &output.History{Check: options.check, Zone: settings.Timezone}
	if err := each(func(result results.Result) error { summary.Add(health.Clean(result)); return nil }); err != nil {
		return err
	}
	if summary.IsEmpty() {
		fmt.Printf("%s has no such results from %s to %s.\nLook further back with --from, or make some with hpcanary probe.\n",
			options.check, from.Format("2006-01-02 15:04"), to.Format("2006-01-02 15:04 MST"))
		return nil
	}
	summary.Print(stdoutScreen())
	return nil
}

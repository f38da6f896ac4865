package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/internal/agent"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

func maintenanceCommand(file *configFile) *cobra.Command {
	return group("maintenance", "Declare, end and list maintenance windows", maintenanceAddCommand(file), maintenanceEndCommand(file), maintenanceListCommand(file))
}

// group refuses a word that is none of its commands, which cobra would pass over with the status 0.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	var names []string
	for _, command := range commands {
		names = append(names, command.Name())
	}
	parent := &cobra.Command{Use: name, Short: short, RunE: func(_ *cobra.Command, args []string) error {
		return cmp.Or(requireKnown("command of "+name, args, names), errors.New(name+" needs a command: "+strings.Join(names, ", ")))
	}}
	parent.AddCommand(commands...)
	return parent
}

// whoAmI looks through sudo.
func whoAmI() string {
	if account, err := user.Current(); err == nil {
		return cmp.Or(os.Getenv("SUDO_USER"), account.Username)
	}
	return os.Getenv("USER")
}

// parseWords refuses what it would have to cut, since a note is evidence.
func parseWords(text string) (string, error) {
	const longest = 2000
	text = plaintext.Line(text, len(text))
	if text == "" || len(text) > longest {
		return "", fmt.Errorf("it must have from 1 to %d characters", longest)
	}
	return text, nil
}

type windowOptions struct {
	periodFlags
	length           time.Duration
	cluster, by, why string
	checks           []string
	format           format
}

func maintenanceAddCommand(file *configFile) *cobra.Command {
	var options windowOptions
	command := &cobra.Command{
		Use:   "add [CHECK...]",
		Short: "Declare a window, for all checks or some",
		Long: `Declare a window. Probing goes on in it, its time is scheduled, and failures in it
open no incident. Whatever is still down at its end counts as downtime.`,
		Example: `  hpcanary maintenance add --from "2027-03-09 08:00" --to "2027-03-09 18:00" --why "OS upgrade"
  hpcanary maintenance add scratch --for 2h --why "replacing a controller"`,
		RunE: func(_ *cobra.Command, names []string) error {
			options.checks = names
			return writing(file, options.declare)
		},
	}
	options.add(command, "now", "by --for")
	parsedFlag(command, &options.length, "for", "TIME", "", units.ParseDuration, "how long it lasts, in place of --to")
	command.Flags().StringVar(&options.cluster, "cluster", "", "cover the checks of the cluster `NAME`")
	parsedFlag(command, &options.why, "why", "TEXT", "", parseWords, "what it is for")
	parsedFlag(command, &options.by, "by", "NAME", "", parseWords, "who declares it (default: this account)")
	formatFlag(command, &options.format)
	return command
}

func (o windowOptions) declare(plan *probes.Plan, source report.Source) error {
	if (o.To == "") == (o.length == 0) {
		return errors.New("a window needs its end, so that an overrun shows; give either --to or --for, as in --for 2h")
	}
	period, err := o.Period(results.Period{From: source.Now, To: results.AllTime().To}, source.Now)
	if o.length > 0 {
		period.To = results.Earlier(period.From.Add(o.length), results.AllTime().To.Add(-time.Second))
	}
	known, storeErr := source.EveryCheck()
	checks, clusterErr := checksOfCluster(plan, o.cluster)
	err = errors.Join(err, storeErr, clusterErr, requireKnown("check", o.checks, known))
	if err != nil {
		return err
	}
	window := health.Window{
		ID: "m" + agent.NewToken()[:7], Checks: slices.Compact(slices.Sorted(slices.Values(append(checks, o.checks...)))),
		Period: results.Period{From: period.From.UTC(), To: period.To.UTC()}, Declared: source.Now.UTC(), By: cmp.Or(o.by, whoAmI()), Why: o.why,
	}
	if err := source.Store.AddOverlay(store.Overlay{Windows: []health.Window{window}}); err != nil {
		return err
	}
	return showWindows(source, []health.Window{window}, o.format)
}

func checksOfCluster(plan *probes.Plan, name string) (checks []string, err error) {
	var clusters []string
	for _, check := range plan.Checks {
		if check.Cluster != nil {
			clusters = append(clusters, check.Cluster.Name)
			if check.Cluster.Name == name {
				checks = append(checks, check.Name)
			}
		}
	}
	if name != "" {
		err = requireKnown("cluster with checks", []string{name}, slices.Compact(slices.Sorted(slices.Values(clusters))))
	}
	return checks, err
}

func maintenanceEndCommand(file *configFile) *cobra.Command {
	var format format
	command := &cobra.Command{
		Use:     "end [ID]",
		Short:   "End a window now, or call off one that has not begun",
		Example: "  hpcanary maintenance end\n  hpcanary maintenance end m3f9a01c",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, ids []string) error {
			return writing(file, func(_ *probes.Plan, source report.Source) error {
				overlay, err := source.Store.Overlay()
				if err != nil {
					return err
				}
				window, err := chooseWindow(overlay.WindowsOf(source.Vantage), ids, source.Now)
				if err != nil {
					return err
				}
				window.Ended = source.Now.UTC()
				if err := source.Store.AddOverlay(store.Overlay{Windows: []health.Window{window}}); err != nil {
					return err
				}
				return showWindows(source, []health.Window{window}, format)
			})
		},
	}
	formatFlag(command, &format)
	return command
}

func chooseWindow(windows []health.Window, ids []string, now time.Time) (health.Window, error) {
	if current := health.InForce(windows, now); len(ids) == 0 && len(current) == 1 {
		return current[0], nil
	} else if len(ids) == 0 {
		return health.Window{}, fmt.Errorf("%d windows are in force; name one by the id that hpcanary maintenance list gives", len(current))
	}
	at := slices.IndexFunc(windows, func(window health.Window) bool { return window.ID == ids[0] })
	switch {
	case at < 0:
		return health.Window{}, fmt.Errorf("no window has the id %q; see hpcanary maintenance list", ids[0])
	case !windows[at].Ended.IsZero() || !windows[at].To.After(now):
		return health.Window{}, fmt.Errorf("the window %s is over already, and what is past is not changed", ids[0])
	}
	return windows[at], nil
}

func maintenanceListCommand(file *configFile) *cobra.Command {
	var format format
	var when periodFlags
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the windows, with their notice and overruns",
		Example: "  hpcanary maintenance list\n  hpcanary maintenance list --from 30d --format json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return withAllVantages(file, func(source report.Source) error {
				period, err := when.orAllTime(source)
				var overlay store.Overlay
				if err == nil && source.Store != nil {
					overlay, err = source.Store.Overlay()
				}
				if err != nil {
					return err
				}
				return showWindows(source, slices.DeleteFunc(overlay.WindowsOf(source.Vantage), func(window health.Window) bool { return window.Within(period).Length() == 0 }), format)
			})
		},
	}
	when.add(command, "the first", "the last")
	formatFlag(command, &format)
	return command
}

// showWindows reads no history for windows that cannot have overrun yet.
func showWindows(source report.Source, windows []health.Window, format format) error {
	if !slices.ContainsFunc(windows, func(window health.Window) bool { return window.Actual().To.Before(source.Now) }) {
		source.Checks = nil
	}
	books, err := source.Open(nil, results.Period{})
	if err != nil {
		return err
	}
	judged := []report.Window{}
	for _, window := range windows {
		judged = append(judged, books.Judge(window))
	}
	if format == formatJSON {
		return output.WriteJSON(os.Stdout, struct {
			Windows []report.Window `json:"maintenance"`
		}{judged})
	}
	if len(judged) == 0 {
		fmt.Println("No maintenance has been declared.")
	}
	output.PrintWindows(stdoutScreen(), judged, source.Rules, source.Now)
	return nil
}

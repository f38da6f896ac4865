package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// sourceFlags choose whose results to read, and by which rules.
type sourceFlags struct {
	vantage string
	rules   report.RulesFrom
}

func (f *sourceFlags) add(command *cobra.Command) {
	command.Flags().StringVar(&f.vantage, "vantage", "", "read the results of the prober `NAME` (default: this one)")
	parsedFlag(command, &f.rules, "rules", "config|import", "", yamlfile.OneOf(report.FromConfig, report.FromImport), "whose rules to apply (default: the config's, if it sets any)")
}

// open returns a source whose store the caller must close with closeSource.
func (f sourceFlags) open(settings *config.Config) (report.Source, error) {
	source := report.Source{Vantage: settings.Vantage, Rules: settings.Rules, RulesFrom: report.FromConfig, Checks: checkNames(settings.Checks), Now: time.Now()}
	state, err := store.OpenExisting(settings.StateDir, quietLog(os.Stderr))
	if errors.Is(err, store.ErrEmpty) && f == (sourceFlags{}) {
		return source, nil
	} else if err != nil {
		return source, err
	}
	source.Store = state
	err = f.choose(&source, settings.StatesRules)
	if err != nil {
		closeSource(source)
	}
	return source, err
}

// reading opens the source that the flags choose, for as long as the work takes.
func (f sourceFlags) reading(file *configFile, work func(*probes.Plan, report.Source) error) error {
	plan, err := file.read()
	if err != nil {
		return err
	}
	source, err := f.open(plan.Config)
	if err != nil {
		return err
	}
	defer closeSource(source)
	return work(plan, source)
}

// writing opens the store for a command that adds to it.
func writing(file *configFile, work func(*probes.Plan, report.Source) error) error {
	plan, err := file.read()
	if err != nil {
		return err
	}
	state, err := store.Open(plan.Config.StateDir, quietLog(os.Stderr))
	if err != nil {
		return err
	}
	defer state.Close()
	settings := plan.Config
	now := time.Now().Truncate(time.Millisecond).In(settings.Timezone)
	return work(plan, report.Source{Store: state, Vantage: settings.Vantage, Rules: settings.Rules, Checks: checkNames(settings.Checks), Now: now})
}

// withAllVantages is for a command that is about every vantage, and every check that was ever recorded.
func withAllVantages(file *configFile, work func(report.Source) error) error {
	plan, err := file.read()
	if err != nil {
		return err
	}
	source, err := sourceFlags{}.open(plan.Config)
	if errors.Is(err, errWhichVantage) {
		source, err = sourceFlags{vantage: plan.Config.Vantage}.open(plan.Config)
	}
	if err != nil {
		return err
	}
	defer closeSource(source)
	source.Checks, err = source.EveryCheck()
	if err != nil {
		return err
	}
	return work(source)
}

var errWhichVantage = errors.New("there are results only from other probers; choose one with --vantage")

// choose prefers an import's vantage and rules only where this prober has none of its own.
func (f sourceFlags) choose(source *report.Source, statesRules bool) error {
	recorded, err := source.Store.Scheduled()
	overlay, overlayErr := source.Store.Overlay()
	err = errors.Join(err, overlayErr)
	if err != nil {
		return err
	}
	own := source.Vantage
	vantages := slices.Sorted(maps.Keys(recorded))
	switch {
	case f.vantage != "" && f.vantage != own:
		source.Vantage = f.vantage
		if recorded[f.vantage] == nil {
			return requireKnown("vantage", []string{f.vantage}, slices.Compact(slices.Sorted(slices.Values(append(vantages, own)))))
		}
	case f.vantage != "" || recorded[own] != nil || len(vantages) == 0:
	case len(overlay.Rules) == 1 && recorded[overlay.Rules[0].Vantage] != nil:
		source.Vantage = overlay.Rules[0].Vantage
	case len(vantages) == 1:
		source.Vantage = vantages[0]
	default:
		return fmt.Errorf("%w: %s", errWhichVantage, strings.Join(vantages, ", "))
	}
	imported := overlay.RulesOf(source.Vantage)
	if f.rules == report.FromImport && imported == nil {
		return errors.New("no import has brought rules for " + source.Vantage + "; leave out --rules")
	}
	if f.rules == report.FromImport || (f.rules == "" && imported != nil && !statesRules && source.Vantage != own) {
		source.Rules = *imported
		source.RulesFrom = report.FromImport
		source.Checks = nil
		for _, check := range source.Rules.Checks {
			source.Checks = append(source.Checks, check.Name)
		}
	}
	for _, check := range slices.Sorted(slices.Values(recorded[source.Vantage])) { // a check that has left the config keeps its history
		if !slices.Contains(source.Checks, check) {
			source.Checks = append(source.Checks, check)
		}
	}
	return nil
}

func closeSource(source report.Source) {
	if source.Store != nil {
		_ = source.Store.Close() // it has nothing pending
	}
}

// periodFlags are --from and --to.
type periodFlags struct{ report.When }

func (f *periodFlags) add(command *cobra.Command, fromDefault, toDefault string) {
	f.Prefix = "--"
	command.Flags().StringVar(&f.From, "from", "", "the start: a `TIME` such as 2027-03-09, \"2027-03-09 14:00\", or 7d for seven days ago (default: "+fromDefault+")")
	command.Flags().StringVar(&f.To, "to", "", "the end, which is left out: a `TIME` in the same forms (default: "+toDefault+")")
}

// orAllTime reads them in the zone of the source's rules.
func (f *periodFlags) orAllTime(source report.Source) (results.Period, error) {
	return f.Period(results.AllTime(), source.Now.In(source.Rules.Zone()))
}

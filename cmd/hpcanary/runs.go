package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"hpcanary/internal/decision"
	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/hostlist"
	"hpcanary/internal/scope"
	"hpcanary/internal/store"
	"hpcanary/internal/sweep"
	"hpcanary/internal/yamlfile"
)

// The last run of each suite is kept apart from a plain probe, so that trying one check in between does not replace it.
const (
	savedRuns = "saved/"
	suiteRuns = "last-of-suite/"
	plainRun  = "last"
)

var parseRunName = yamlfile.Matching(regexp.MustCompile(`^[\pL\d_][\pL\d_.:+-]{0,63}$`), "a name of up to 64 letters, digits and _.:+-")

// keep returns no error, so that the verdict is shown even if it cannot be kept.
func (p *probing) keep(state *store.Store, found engine.Found, log *slog.Logger) {
	run := store.Run{Started: p.first, Suite: p.suite, Nodes: string(p.nodes), Reservation: p.reservation, Compare: p.compare}
	var swept []string
	for i, check := range p.once.Checks {
		run.Checks = append(run.Checks, store.RunCheck{Check: check.Name, Digest: check.Digest, Round: found.States[i].Results()})
		for _, result := range scope.Only(scope.Node, found.States[i].Targets) {
			if p.once.Sweeps(check) {
				swept = append(swept, result.Target)
			}
		}
	}
	if p.nodes.Count() > 0 && len(swept) > 0 {
		run.Nodes = hostlist.Fold(swept)
	}
	names := []string{plainRun}
	if p.decides() {
		names[0] = suiteRuns + p.suite
	}
	if p.save != "" {
		names = append(names, savedRuns+p.save)
	}
	for _, name := range names {
		if err := state.KeepRun(name, run); err != nil {
			log.Error("the run could not be kept for --rerun or --compare", "name", name, "error", err)
		}
	}
}

// recallLast takes the checks and the nodes from the last run, which must be recent enough for its passes to stand.
func (p *probing) recallLast(state *store.Store) error {
	const oldest = 24 * time.Hour
	if len(p.checks) > 0 || p.nodes != "" {
		return errors.New("--rerun takes its checks and nodes from the last run; leave them out, or leave out --rerun")
	}
	names := []string{suiteRuns + p.suite}
	if p.suite == "" {
		suites, err := state.RunNames(suiteRuns)
		if err != nil {
			return err
		}
		if names = []string{plainRun}; len(suites) > 0 {
			names = []string{suiteRuns + suites[0], plainRun}
		}
	}
	for _, name := range names {
		run, err := state.Run(name)
		if err != nil && !errors.Is(err, store.ErrNoRun) {
			return err
		}
		if err == nil && time.Since(run.Started).Abs() < oldest {
			return p.repeat(run)
		}
	}
	return errors.New("there is no run from the last 24 hours to repeat; run it in full, without --rerun")
}

func (p *probing) repeat(run store.Run) error {
	p.suite, p.nodes, p.first = run.Suite, sweep.Choice(run.Nodes), run.Started
	p.reservation, p.compare = cmp.Or(p.reservation, run.Reservation), cmp.Or(p.compare, run.Compare)
	p.once.Earlier = map[string]health.State{}
	for _, check := range p.once.Plan.Checks {
		at := slices.IndexFunc(run.Checks, func(earlier store.RunCheck) bool { return earlier.Check == check.Name })
		if at >= 0 || slices.Contains(check.Suites, run.Suite) {
			p.once.Checks = append(p.once.Checks, check)
		}
		if at >= 0 && run.Checks[at].Digest == check.Digest {
			p.once.Earlier[check.Name] = health.StateOf(run.Checks[at].Round)
		}
	}
	if len(p.once.Checks) == 0 {
		return errors.New("none of the last run's checks is in the config any more; run it in full, without --rerun")
	}
	return nil
}

func loadComparison(state *store.Store, name string) (*decision.Comparison, error) {
	run, err := state.Run(savedRuns + name)
	if errors.Is(err, store.ErrNoRun) {
		saved, _ := state.RunNames(savedRuns) // they only serve the message
		if len(saved) == 0 {
			return nil, fmt.Errorf("no run has been saved; make one with --save %s, or leave out --compare", name)
		}
		return nil, requireKnown("saved run", []string{name}, saved)
	}
	comparison := &decision.Comparison{Name: name, Started: run.Started.UTC(), Before: map[string]health.State{}}
	for _, check := range run.Checks {
		comparison.Before[check.Check] = health.StateOf(check.Round)
	}
	return comparison, err
}

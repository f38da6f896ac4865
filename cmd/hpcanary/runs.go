package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"hpcanary/canary/sweep"
	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// The last run of each selection is kept, so that trying one check or node in between does not replace a sweep.
const (
	savedRuns = "saved/"
	lastRuns  = "last/"
	// oldestRepeat is how long a pass may stand in for a new test.
	oldestRepeat = 24 * time.Hour
)

var parseRunName = yamlfile.Matching(regexp.MustCompile(`^[\pL\d_][\pL\d_.:+-]*$`), "a name of letters, digits and _.:+-")

// keep returns no error, so that the verdict is shown even if it cannot be kept.
func (p *probing) keep(state *store.Store, found engine.Found, log *slog.Logger) {
	run := store.Run{Started: p.first, Suite: p.suite, Nodes: string(p.nodes), Reservation: p.reservation, Compare: p.compare}
	var swept []string
	for i, check := range p.once.Checks {
		run.Checks = append(run.Checks, store.RunCheck{Check: check.Name, Digest: check.Digest, Round: found.States[i].Results()})
		for _, result := range results.InScope(results.ScopeNode, found.States[i].Targets) {
			if p.once.Sweeps(check) {
				swept = append(swept, result.Target)
			}
		}
	}
	if p.nodes.Count() > 0 && len(swept) > 0 {
		run.Nodes = hostlist.Fold(swept)
	}
	if err := state.DropRuns(lastRuns, time.Now().Add(-oldestRepeat)); err != nil {
		log.Warn("old runs could not be dropped", "error", err)
	}
	names := []string{fmt.Sprintf("%s%.8x", lastRuns, sha256.Sum256(fmt.Appendln(nil, p.suite, p.names(), run.Nodes)))}
	if p.save != "" {
		names = append(names, savedRuns+p.save)
	}
	for _, name := range names {
		if err := state.KeepRun(name, run); err != nil {
			log.Error("the run could not be kept for --rerun or --compare", "name", name, "error", err)
		}
	}
}

// recallLast takes the latest run that left something to repeat, and a suite or sweep before a plain one.
func (p *probing) recallLast(state *store.Store) error {
	if len(p.checks) > 0 || p.nodes != "" {
		return errors.New("--rerun takes its checks and nodes from the last run; leave them out, or leave out --rerun")
	}
	names, err := state.RunNames(lastRuns)
	if err != nil {
		return err
	}
	var best store.Run
	bestRank := -1
	for _, name := range names {
		run, err := state.Run(lastRuns + name)
		if err != nil {
			return err
		}
		if rank := rankOf(run); rank > bestRank && time.Since(run.Started).Abs() < oldestRepeat && (p.suite == "" || run.Suite == p.suite) {
			best, bestRank = run, rank
		}
	}
	if bestRank < 0 {
		return errors.New("there is no run from the last 24 hours to repeat; run it in full, without --rerun")
	}
	return p.repeat(best)
}

func rankOf(run store.Run) (rank int) {
	if run.Suite != "" || run.Nodes != "" {
		rank += 2
	}
	if slices.ContainsFunc(run.Checks, func(check store.RunCheck) bool { return !health.StateOf(check.Round).AllUp() }) {
		rank++
	}
	return rank
}

func (p *probing) repeat(run store.Run) error {
	p.suite = run.Suite
	p.nodes = sweep.Choice(run.Nodes)
	p.first = run.Started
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

func loadComparison(state *store.Store, name string) (*sweep.Comparison, error) {
	run, err := state.Run(savedRuns + name)
	if errors.Is(err, store.ErrNoRun) {
		saved, _ := state.RunNames(savedRuns) // they only serve the message
		if len(saved) == 0 {
			return nil, fmt.Errorf("no run has been saved; make one with --save %s, or leave out --compare", name)
		}
		return nil, requireKnown("saved run", []string{name}, saved)
	}
	comparison := &sweep.Comparison{Name: name, Started: run.Started.UTC(), Before: map[string]health.State{}}
	for _, check := range run.Checks {
		comparison.Before[check.Check] = health.StateOf(check.Round)
	}
	return comparison, err
}

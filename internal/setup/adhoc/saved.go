package adhoc

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"hpcanary/canary/sweep"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// These begin the names of runs in the store. The last run of each selection of checks and nodes
// is kept, so that trying one check or node in between does not replace a sweep.
const (
	savedPrefix = "saved/"
	lastPrefix  = "last/"
)

// oldestRepeat is how long a pass may stand in for a new test.
const oldestRepeat = 24 * time.Hour

// ParseRunName takes the name of a saved run.
var ParseRunName = yamlfile.Matching(regexp.MustCompile(`^[\pL\d_][\pL\d_.:+-]*$`), "a name of letters, digits and _.:+-")

// keep stores the run as the last of its selection, and under the name of --save.
// It only logs its errors, so that the verdict is shown even if it cannot be kept.
func (r *Run) keep(states []health.State) {
	run := store.Run{
		Started:     r.firstStarted,
		Suite:       r.options.Suite,
		Nodes:       r.nodesToRepeat(states),
		Reservation: r.options.Reservation,
		Compare:     r.options.Compare,
	}
	for i, check := range r.once.Checks {
		run.Checks = append(run.Checks, store.RunCheck{Check: check.Name, Digest: check.Digest, Round: states[i].Results()})
	}
	if err := r.store.DropRuns(lastPrefix, time.Now().Add(-oldestRepeat)); err != nil {
		r.log.Warn("old runs could not be dropped", "error", err)
	}
	selection := sha256.Sum256(fmt.Appendln(nil, run.Suite, r.checkNames(), run.Nodes))
	names := []string{fmt.Sprintf("%s%.8x", lastPrefix, selection)}
	if r.options.Save != "" {
		names = append(names, savedPrefix+r.options.Save)
	}
	for _, name := range names {
		if err := r.store.KeepRun(name, run); err != nil {
			r.log.Error("the run could not be kept for --rerun or --compare", "name", name, "error", err)
		}
	}
}

// nodesToRepeat is the choice of nodes for a rerun. A number gives way to the nodes that it picked, so that a rerun tests the same ones.
func (r *Run) nodesToRepeat(states []health.State) string {
	var swept []string
	for i, check := range r.once.Checks {
		if !r.once.Sweeps(check) {
			continue
		}
		for _, result := range results.InScope(results.ScopeNode, states[i].Targets) {
			swept = append(swept, result.Target)
		}
	}
	if r.options.Nodes.Count() > 0 && len(swept) > 0 {
		return hostlist.Fold(swept)
	}
	return string(r.options.Nodes)
}

// repeatLastRun takes the checks, the options and the earlier results from the last run.
// A check whose settings have changed since is run in full.
func (r *Run) repeatLastRun() error {
	if len(r.options.Checks) > 0 || r.options.Nodes != "" {
		return errors.New("--rerun takes its checks and nodes from the last run; leave them out, or leave out --rerun")
	}
	last, err := findLastRun(r.store, r.options.Suite)
	if err != nil {
		return err
	}
	r.firstStarted = last.Started
	r.options.Suite = last.Suite
	r.options.Nodes = sweep.Choice(last.Nodes)
	r.options.Reservation = cmp.Or(r.options.Reservation, last.Reservation)
	r.options.Compare = cmp.Or(r.options.Compare, last.Compare)
	r.once.Earlier = map[string]health.State{}
	for _, check := range r.once.Plan.Checks {
		at := slices.IndexFunc(last.Checks, func(earlier store.RunCheck) bool { return earlier.Check == check.Name })
		wasRun := at >= 0
		if wasRun || slices.Contains(check.Suites, last.Suite) {
			r.once.Checks = append(r.once.Checks, check)
		}
		if wasRun && last.Checks[at].Digest == check.Digest {
			r.once.Earlier[check.Name] = health.StateOf(last.Checks[at].Round)
		}
	}
	if len(r.once.Checks) == 0 {
		return errors.New("none of the last run's checks is in the config any more; run it in full, without --rerun")
	}
	return nil
}

// findLastRun returns the latest of the recent runs that rank highest. Suite, if set, is the only one to consider.
func findLastRun(state *store.Store, suite string) (best store.Run, err error) {
	names, err := state.RunNames(lastPrefix)
	if err != nil {
		return best, err
	}
	bestRank := -1
	for _, name := range names {
		run, err := state.Run(lastPrefix + name)
		if err != nil {
			return best, err
		}
		isRecent := time.Since(run.Started).Abs() < oldestRepeat
		isOfSuite := suite == "" || run.Suite == suite
		rank := rankForRerun(run)
		if isRecent && isOfSuite && rank > bestRank {
			best = run
			bestRank = rank
		}
	}
	if bestRank < 0 {
		return best, errors.New("there is no run from the last 24 hours to repeat; run it in full, without --rerun")
	}
	return best, nil
}

// rankForRerun puts a suite or a sweep before a plain run, and among those, one that left something to repeat first.
func rankForRerun(run store.Run) (rank int) {
	if run.Suite != "" || run.Nodes != "" {
		rank += 2
	}
	hasMoreToTest := func(check store.RunCheck) bool { return health.StateOf(check.Round).HasMoreToTest() }
	if slices.ContainsFunc(run.Checks, hasMoreToTest) {
		rank++
	}
	return rank
}

func loadComparison(state *store.Store, name string) (*sweep.Comparison, error) {
	run, err := state.Run(savedPrefix + name)
	if errors.Is(err, store.ErrNoRun) {
		saved, _ := state.RunNames(savedPrefix) // they only serve the message
		if len(saved) == 0 {
			return nil, fmt.Errorf("no run has been saved; make one with --save %s, or leave out --compare", name)
		}
		return nil, yamlfile.RequireKnown("saved run", []string{name}, saved)
	}
	comparison := &sweep.Comparison{Name: name, Started: run.Started.UTC(), Before: map[string]health.State{}}
	for _, check := range run.Checks {
		comparison.Before[check.Check] = health.StateOf(check.Round)
	}
	return comparison, err
}

package engine

import (
	"context"
	"slices"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/process"
	"hpcanary/probes"
	"hpcanary/results"
)

// adhocMemo changes whenever a probe by hand has stored a round.
const adhocMemo = "adhoc"

func (d *Daemon) runningChecks() []*scheduled {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.running
}

// promptOthers has the checks that share the cause of a change look at once.
func (d *Daemon) promptOthers(before, after health.State) {
	name := after.Verdict.Check
	begun, ended := health.Changes(before, after)
	blockChanged := health.Blocks(before.Verdict.Finding) != health.Blocks(after.Verdict.Finding)
	if len(begun)+len(ended) == 0 && !blockChanged {
		return
	}
	wentBlind := slices.ContainsFunc(begun, func(trouble results.Trouble) bool { return trouble.Cause.Part == results.PartProber })
	running := d.runningChecks()
	var needed []string
	if len(begun) > 0 {
		needed = neededBy(name, running)
	}
	for _, other := range running {
		if other.Name == name {
			continue
		}
		state := d.stateOf(other.Name)
		isHeldUp := slices.Contains(other.Needs, name) && (blockChanged || wentBlind)
		mayBeCause := slices.Contains(needed, other.Name) && state.Verdict.Status.Up() &&
			(!other.InJob || after.Verdict.Status == results.Fail)
		mayMeetIt := slices.ContainsFunc(begun, func(trouble results.Trouble) bool {
			return other.LooksAt(trouble, after) && state.Cause() != trouble.Cause
		})
		hasMetIt := slices.ContainsFunc(state.Verdict.Troubles, func(trouble results.Trouble) bool {
			return trouble.Sighting != results.Left && slices.Contains(ended, trouble.Cause)
		})
		if isHeldUp || mayBeCause || mayMeetIt || hasMetIt {
			other.prompt()
		}
	}
}

// promptAtReturn has a job go to a node that failed and left service, as soon as more nodes are available.
func (d *Daemon) promptAtReturn(before, after health.State) {
	if availableIn(after) <= availableIn(before) {
		return
	}
	for _, check := range d.runningChecks() {
		if !check.Usage.Rotates {
			continue
		}
		ledger := canary.LoadCoverage(d.store, check.Name)
		if ledger.AwaitsReturn() {
			check.prompt()
		}
	}
}

// availableIn is 0 for a check that counts no nodes.
func availableIn(state health.State) float64 {
	if len(state.Targets) == 0 || state.Targets[0].UnitOf("available") != results.Nodes {
		return 0
	}
	available, _ := state.Targets[0].Values.Get("available")
	return available
}

func neededBy(name string, running []*scheduled) []string {
	var all config.Rules
	for _, check := range running {
		if len(check.Needs) > 0 {
			all.Checks = append(all.Checks, check.Rule)
		}
	}
	return all.Needed(name)
}

// isWatchedElsewhere reports whether a check without jobs has the same fault, and so will prompt this one at its end.
func (d *Daemon) isWatchedElsewhere(check *probes.Check, cause results.Cause) bool {
	return cause != results.Cause{} && slices.ContainsFunc(d.runningChecks(), func(other *scheduled) bool {
		return other.Check != check && !other.InJob && d.stateOf(other.Name).Cause() == cause
	})
}

// watchStore acts on what other processes do: a probe by hand, and the end of a window.
func (d *Daemon) watchStore(ctx context.Context) {
	var inForce []health.Window
	for process.Pause(ctx, d.pulse.every) {
		d.noticeAdhoc()
		troubled := slices.DeleteFunc(slices.Clone(d.runningChecks()), func(check *scheduled) bool {
			return len(d.stateOf(check.Name).Faults()) == 0
		})
		if len(troubled) == 0 {
			inForce = nil
			continue
		}
		overlay, _ := d.store.Overlay() // if it cannot be read, the checks look a little early
		still := health.InForce(overlay.WindowsOf(d.vantage), d.clock.Now())
		for _, window := range inForce {
			hasEnded := !slices.ContainsFunc(still, func(other health.Window) bool { return other.ID == window.ID })
			for _, check := range troubled {
				if hasEnded && window.Covers(check.Name) {
					check.prompt()
				}
			}
		}
		inForce = still
	}
}

// noticeAdhoc takes in the rounds of hpcanary probe. Only the daemon's own open and close incidents, so it looks at once if they disagree.
func (d *Daemon) noticeAdhoc() {
	mark := string(d.store.Recall(adhocMemo))
	d.mu.Lock()
	isKnown := mark == d.adhocMark
	d.mu.Unlock()
	if isKnown {
		return
	}
	rounds, err := d.store.LatestRounds(d.vantage)
	if err != nil {
		return // the next beat tries again
	}
	var differing []string
	d.mu.Lock()
	d.adhocMark = mark
	for _, round := range rounds {
		state := health.StateOf(round)
		name := state.Verdict.Check
		if state.Verdict.Origin != results.Adhoc || state.Verdict.Start.Equal(d.adhoc[name].Verdict.Start) {
			continue
		}
		d.adhoc[name] = state
		own := d.states[name]
		begun, ended := health.Changes(own, state)
		isRisen := state.Verdict.Status.Up() && !own.Verdict.Status.Up()
		if state.Verdict.Start.After(own.Verdict.Start) && (len(begun)+len(ended) > 0 || isRisen) {
			differing = append(differing, name)
		}
	}
	d.mu.Unlock()
	for _, check := range d.runningChecks() {
		if slices.Contains(differing, check.Name) {
			check.prompt()
		}
	}
}

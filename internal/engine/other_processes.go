package engine

import (
	"context"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// adhocMemo changes whenever hpcanary probe has stored a round.
const adhocMemo = "adhoc"

// watchStore acts on what other processes store: the rounds of hpcanary probe, accepted baselines and maintenance windows.
// When a window ends, each check in it that has a fault runs at once.
func (d *Daemon) watchStore(ctx context.Context) {
	var wereInForce []health.Window
	for process.Pause(ctx, d.stalls.every) {
		d.loadAdhocRounds()
		faulty := d.checksWithFaults()
		if len(faulty) == 0 {
			wereInForce = nil
			continue
		}
		for _, check := range faulty {
			if check.watcher.takeAcceptance() {
				check.runSoon()
			}
		}
		inForce := d.windowsInForce()
		for _, window := range wereInForce {
			isStillInForce := slices.ContainsFunc(inForce, func(other health.Window) bool { return other.ID == window.ID })
			for _, check := range faulty {
				if !isStillInForce && window.Covers(check.Name) {
					check.runSoon()
				}
			}
		}
		wereInForce = inForce
	}
}

// windowsInForce are this prober's and its peers'. If they cannot be read, the last that were stand.
func (d *Daemon) windowsInForce() []health.Window {
	overlay, _ := d.store.Overlay()
	d.mu.Lock()
	defer d.mu.Unlock()
	return health.InForce(overlay.WindowsOf(d.annotators...), d.clock.Now())
}

func (d *Daemon) checksWithFaults() (faulty []*scheduled) {
	for _, check := range d.runningChecks() {
		if len(d.ownStateOf(check.Name).Faults()) > 0 {
			faulty = append(faulty, check)
		}
	}
	return faulty
}

// loadAdhocRounds takes in any new rounds of hpcanary probe. Only the daemon's own rounds open and close incidents,
// so a check runs at once if such a round disagrees with its last.
func (d *Daemon) loadAdhocRounds() {
	mark := string(d.store.Recall(adhocMemo))
	d.mu.Lock()
	isKnown := mark == d.adhocMark
	d.mu.Unlock()
	if isKnown {
		return
	}
	rounds, err := d.store.LatestRounds(d.vantage)
	if err != nil {
		return // the next poll tries again
	}
	var contradicted []string
	d.mu.Lock()
	d.adhocMark = mark
	for _, round := range rounds {
		state := health.StateOf(round)
		name := state.Verdict.Check
		isLoaded := state.Verdict.Start.Equal(d.adhoc[name].Verdict.Start)
		if state.Verdict.Origin != results.Adhoc || isLoaded {
			continue
		}
		d.adhoc[name] = state
		if contradicts(state, d.states[name]) {
			contradicted = append(contradicted, name)
		}
	}
	d.mu.Unlock()
	for _, check := range d.runningChecks() {
		if slices.Contains(contradicted, check.Name) {
			check.runSoon()
		}
	}
}

// contradicts reports whether an ad-hoc round is newer than the daemon's own, and has other faults or has come up.
func contradicts(adhoc, own health.State) bool {
	begun, ended := health.Changes(own, adhoc)
	hasComeUp := adhoc.Verdict.Status.Up() && !own.Verdict.Status.Up()
	isNewer := adhoc.Verdict.Start.After(own.Verdict.Start)
	return isNewer && (len(begun)+len(ended) > 0 || hasComeUp)
}

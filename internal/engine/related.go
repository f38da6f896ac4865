package engine

import (
	"slices"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/probes"
	"hpcanary/results"
)

// stateChange is what one round has changed in a check's state.
type stateChange struct {
	after health.State
	// begun are the faults that are new, and ended the causes of those that are gone.
	begun []results.Trouble
	ended []results.Cause
	// affectsDependents means that the check has begun or ceased to block those that need it, or that the prober has gone blind.
	affectsDependents bool
	// needed are the checks that it depends on, if a fault has begun.
	needed []string
}

// runRelatedChecks starts a round at once of each check that may share the cause of a change in another.
func (d *Daemon) runRelatedChecks(before, after health.State) {
	name := after.Verdict.Check
	begun, ended := health.Changes(before, after)
	blockChanged := health.Blocks(before.Verdict.Finding) != health.Blocks(after.Verdict.Finding)
	if len(begun)+len(ended) == 0 && !blockChanged {
		return
	}
	wentBlind := slices.ContainsFunc(begun, func(trouble results.Trouble) bool { return trouble.Cause.Part == results.PartProber })
	change := stateChange{after: after, begun: begun, ended: ended, affectsDependents: blockChanged || wentBlind}
	running := d.runningChecks()
	if len(begun) > 0 {
		change.needed = neededBy(name, running)
	}
	own := slices.IndexFunc(running, func(check *scheduled) bool { return check.Name == name })
	for _, other := range running {
		if own >= 0 {
			other.takeAccusations(running[own].Cluster, begun)
		}
		if other.Name != name && change.concerns(other.Check, d.ownStateOf(other.Name)) {
			other.runSoon()
		}
	}
}

// concerns reports whether another check, which is in that state, should run because of the change.
func (c stateChange) concerns(other *probes.Check, state health.State) bool {
	dependsOnIt := c.affectsDependents && slices.Contains(other.Needs, c.after.Verdict.Check)
	isWorthTheCost := !other.InJob || c.after.Verdict.Status == results.Fail
	mayBeTheCause := slices.Contains(c.needed, other.Name) && state.Verdict.Status.Up() && isWorthTheCost
	mayMeetNewFault := slices.ContainsFunc(c.begun, func(trouble results.Trouble) bool {
		return other.LooksAt(trouble, c.after) && state.Cause() != trouble.Cause
	})
	hasEndedFault := slices.ContainsFunc(state.Verdict.Troubles, func(trouble results.Trouble) bool {
		return trouble.Sighting != results.Left && slices.Contains(c.ended, trouble.Cause)
	})
	return dependsOnIt || mayBeTheCause || mayMeetNewFault || hasEndedFault
}

// neededBy lists the checks that the named one needs, directly or through others.
func neededBy(name string, running []*scheduled) []string {
	var rules config.Rules
	for _, check := range running {
		if len(check.Needs) > 0 {
			rules.Checks = append(rules.Checks, check.Rule)
		}
	}
	return rules.Needed(name)
}

// retestReturnedNodes acts when a check counts more available nodes than before. One of them may be a node
// that failed and then left service, so each check that is waiting for such a node runs at once.
// It also does if the count is the same, and the node was seen to leave since the last count.
func (d *Daemon) retestReturnedNodes(before, after health.State) {
	gained := availableNodes(after) - availableNodes(before)
	if gained < 0 || availableNodes(after) == 0 {
		return
	}
	for _, check := range d.runningChecks() {
		if !check.Usage.Rotates {
			continue
		}
		coverage := canary.LoadCoverage(d.store, check.Name)
		leftUncounted := coverage.Changed >= before.Verdict.Start.Unix()
		if (gained > 0 || leftUncounted) && coverage.AwaitsReturn() {
			check.runSoon()
		}
	}
}

// availableNodes is 0 for a check that counts no nodes.
func availableNodes(state health.State) float64 {
	const value = results.ValueAvailable
	if len(state.Targets) == 0 || state.Targets[0].UnitOf(value) != results.Nodes {
		return 0
	}
	available, _ := state.Targets[0].Values.Get(value)
	return available
}

// isWatchedElsewhere reports whether a check without jobs has the same fault. That check will have this one run when the fault ends.
func (d *Daemon) isWatchedElsewhere(check *probes.Check, cause results.Cause) bool {
	if cause == (results.Cause{}) {
		return false
	}
	return slices.ContainsFunc(d.runningChecks(), func(other *scheduled) bool {
		return other.Check != check && !other.InJob && d.ownStateOf(other.Name).Cause() == cause
	})
}

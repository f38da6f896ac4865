package sweep

import (
	"cmp"
	"maps"
	"slices"

	"hpcanary/config"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// Candidate is a check that a run is to sweep.
type Candidate struct {
	Check    Check
	Settings *config.Cluster
	// Earlier are its targets' results in the run that is being repeated, if there is one.
	Earlier []results.Result
	// IsBlocked leaves the check out of the sweeps. Its earlier failures still have their nodes tested again by the others.
	IsBlocked bool
}

// Plan makes one sweep of the checks that can share jobs. A reservation, if given, takes the place of each check's own.
// It fills in each sweep's Settings, Checks and Earlier, and leaves the other fields to the caller.
func Plan(candidates []Candidate, reservation string) (sweeps []Sweep) {
	for _, candidate := range candidates {
		if candidate.IsBlocked {
			continue
		}
		check := candidate.Check
		check.Request.Reservation = cmp.Or(reservation, check.Request.Reservation)
		at := slices.IndexFunc(sweeps, func(other Sweep) bool {
			return other.Settings == candidate.Settings && other.Checks[0].SharesJobsWith(check)
		})
		if at < 0 {
			at = len(sweeps)
			sweeps = append(sweeps, Sweep{Settings: candidate.Settings, Earlier: map[string][]results.Result{}})
		}
		sweeps[at].Checks = append(sweeps[at].Checks, check)
		sweeps[at].Earlier[check.Name] = candidate.earlierThatStands(candidates)
	}
	return sweeps
}

// earlierThatStands returns the earlier results, but turns them unknown on each node that did not pass some check
// of the cluster. Such a node may have been mended since, so no pass stands for it, whatever sweep the other check is in.
func (c Candidate) earlierThatStands(all []Candidate) []results.Result {
	didNotPass := map[string]bool{}
	for _, other := range all {
		if other.Settings != c.Settings {
			continue
		}
		for _, result := range results.InScope(results.ScopeNode, other.Earlier) {
			if !stands(result) {
				didNotPass[result.Target] = true
			}
		}
	}
	earlier := slices.Clone(c.Earlier)
	for i, result := range earlier {
		if didNotPass[result.Target] {
			earlier[i].Status = results.Unknown
		}
	}
	return earlier
}

// FindingOf says whether the check at that place in the sweep could be swept at all.
// A pass says nothing of its nodes, which are judged one by one.
func (o Outcome) FindingOf(check int) results.Finding {
	switch {
	case o.Failure != nil:
		return o.Failure.Finding
	case len(o.Targets[check]) == 0:
		return fault.Unknown(results.ReasonUntested, "", "there was no node to test").Finding
	}
	return fault.Pass("")
}

// LeaveToOthers drops the results of the chosen nodes that are not this sweep's, but another's on the same cluster,
// as when a GPU check and a plain one have different queues.
func (o *Outcome) LeaveToOthers(others []Outcome) {
	own := hostlist.Set(o.Nodes)
	isOthers := map[string]bool{}
	for _, other := range others {
		maps.Copy(isOthers, hostlist.Set(other.Nodes))
	}
	hadTargets := len(o.Targets[0]) > 0
	isLeft := func(result results.Result) bool { return isOthers[result.Target] && !own[result.Target] }
	for i, targets := range o.Targets {
		o.Targets[i] = slices.DeleteFunc(targets, isLeft)
	}
	o.IsOthers = hadTargets && len(o.Targets[0]) == 0 && o.Failure == nil
}

// stands reports whether an earlier result needs no new test. A warning does, since its cause may have been mended.
func stands(earlier results.Result) bool { return earlier.Status.Up() && !earlier.IsFault() }

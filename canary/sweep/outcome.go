package sweep

import (
	"cmp"
	"slices"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

func (r *run) outcome() Outcome {
	var listed []string
	for _, node := range r.nodes {
		if node.Set != nil {
			listed = append(listed, node.Name)
		}
	}
	outcome := Outcome{Nodes: hostlist.Fold(listed), Jobs: r.jobs}
	// The nodes' facts go with one check only: the first plain canary, or else the first check.
	checkWithFacts := max(slices.IndexFunc(r.Checks, Check.isPlain), 0)
	for check := range r.Checks {
		found := r.resultsOf(check)
		if check == checkWithFacts {
			r.addFacts(found)
		}
		if !r.IsRotation {
			r.markOutliers(check, found)
		}
		outcome.Targets = append(outcome.Targets, found)
	}
	if !r.hasWorked && r.halted != nil && r.halted.Status == results.Fail {
		outcome.Failure = r.halted
	}
	return outcome
}

func (r *run) addFacts(found []results.Result) {
	for i, result := range found {
		node := r.byName[result.Target]
		if node != nil && !isFromEarlierRun(result) {
			found[i].Notes = slices.Concat(result.Notes, node.facts)
		}
	}
}

// resultsOf lists the results of the chosen nodes, and then those of the links or storage targets that they share.
func (r *run) resultsOf(check int) []results.Result {
	var byPairs map[string]results.Result
	shared := r.storageTargets[check]
	if fabric := r.fabrics[check]; fabric != nil {
		byPairs, shared = fabric.verdicts()
		r.passNodesWithoutLinks(fabric, byPairs)
		for i, link := range shared {
			shared[i] = withRefusal(link, r.refusal)
		}
	}
	found := make([]results.Result, 0, len(r.nodes))
	for _, node := range r.nodes {
		if !node.chosen {
			continue
		}
		own := node.found[check]
		result, isJudgedByPairs := byPairs[node.Name]
		switch {
		case own == nil:
			result = fault.Result(r.whyUntested(node))
		case !isJudgedByPairs:
			result = *own
		case isFromEarlierRun(*own) && result.Status != results.Fail: // it only served as a partner in this run
			result = *own
		}
		if !node.isExcluded() {
			result = withRefusal(result, cmp.Or(node.refusal, r.refusal))
		}
		result.Target = node.Name
		result.Notes = slices.Clone(result.Notes)
		if node.place.Group != "" {
			result.Notes.Set(results.NoteGroup, node.place.Group)
		}
		if node.place.Class != "" && !r.Checks[check].isPlain() {
			result.Notes.Set(results.NoteClass, node.place.Class)
		}
		found = append(found, result)
	}
	return append(found, shared...)
}

// passNodesWithoutLinks judges a node by its own result if no user's job could use its links.
// Where no pair at all was good, such nodes stay untested, since the check has then shown nothing of the fabric.
func (r *run) passNodesWithoutLinks(fabric *fabricState, byPairs map[string]results.Result) {
	if !fabric.HasGoodPair() {
		return
	}
	for name, result := range byPairs {
		node := r.byName[name]
		own := fabric.own[name]
		if node == nil || result.Reason != results.ReasonUntested || !own.Status.Up() || !r.isAloneByDesign(node) {
			continue
		}
		if own.Status == results.Pass {
			own.Message = "no job can have it with another node, so only its ports were tested"
		}
		own.Notes = slices.Clone(own.Notes)
		own.Notes.Set(results.NoteOnly, "ports")
		byPairs[name] = own
	}
}

// verdicts returns what the pairs show of each node, and of the links.
// What went unmeasured because MPI did not launch is held against neither: such a node is unknown, and such a link is left out.
func (f *fabricState) verdicts() (nodes map[string]results.Result, links []results.Result) {
	nodes = map[string]results.Result{}
	neverLaunched := f.neverLaunched()
	for _, result := range f.Results() {
		isUntested := result.Reason == results.ReasonUntested
		isDueToLaunch := neverLaunched && (isUntested || result.Phase == f.launchFailure.Phase)
		if results.ScopeOf(result) != results.ScopeNode {
			if !isDueToLaunch {
				links = append(links, result)
			}
			continue
		}
		if isDueToLaunch || (isUntested && f.launchFailure != nil) {
			result.Finding = fault.Unknown(f.launchFailure.Reason, "", f.launchFailure.Message).Finding
		}
		nodes[result.Target] = result
	}
	return nodes, links
}

// whyUntested says why a node has no result. It never blames the node.
func (r *run) whyUntested(node *node) *fault.Error {
	why := *cmp.Or(node.excluded, r.halted, untested("no job reached it"))
	why.Status = results.Unknown
	return &why
}

package sweep

import (
	"maps"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// retests is how often something slow is measured again. The sweep's own load may have been the cause.
const retests = 2

// followUp queues the jobs that would confirm or clear what the last ones found.
func (r *run) followUp(wave int) {
	for check := range r.Checks {
		var found []results.Result
		var doubted []string
		if wave < retests {
			found = r.resultsOf(check)
			doubted = slices.Sorted(maps.Keys(r.laggards(check, found)))
		}
		board := r.boards[check]
		const hopeless = 4
		switch {
		case board == nil && wave < retests:
			r.retest(check, found, doubted)
			if wave == 0 {
				r.retestSharing(check)
			}
		case board == nil, board.misfire != nil && !board.Measured() && (board.misfire.Status == results.Unknown || board.misfires >= hopeless):
		default:
			r.pack(check, board.Wanted(func(name string) bool { return r.byName[name] != nil && r.byName[name].isFree() }, doubted))
		}
	}
}

func (r *run) retest(check int, found []results.Result, doubted []string) {
	uncovered := slices.ContainsFunc(health.MergeShared(found), func(result results.Result) bool {
		return result.Target == results.OtherStorageTargets && result.Reason == results.ReasonUntested
	})
	var chunks []*chunk
	spare := fewestForBlame
	for _, node := range r.nodes {
		result := node.found[check]
		if !node.chosen || !node.isFree() || result == nil {
			continue
		}
		if uncovered && result.Status.Up() && spare > 0 {
			spare--
		} else if !result.Start.IsZero() || (!isOnlySlow(*result) && !slices.Contains(doubted, node.Name)) {
			continue
		}
		at := slices.IndexFunc(chunks, func(c *chunk) bool {
			return c.lane == node.lane && len(c.nodes) < r.lanes[node.lane].width
		})
		if at < 0 {
			at = len(chunks)
			chunks = append(chunks, &chunk{checks: []int{check}, lane: node.lane})
		}
		chunks[at].nodes = append(chunks[at].nodes, node)
	}
	r.queued = append(r.queued, chunks...)
}

// retestSharing gives a few nodes that were the odd ones out other company, in case their first was the odd one.
func (r *run) retestSharing(check int) {
	const most = 4
	var odd, passed []*node
	for _, node := range acrossGroups(r.nodes) {
		if result := node.found[check]; node.isFree() && result != nil && result.Phase == health.PhaseShare {
			odd = append(odd, node)
		} else if node.isFree() && result != nil && result.Status.Up() {
			passed = append(passed, node)
		}
	}
	for _, suspect := range odd[:min(len(odd), most)] {
		company := slices.DeleteFunc(slices.Clone(passed), func(other *node) bool { return other.lane != suspect.lane })
		if len(company) >= most && r.lanes[suspect.lane].width >= fewestForBlame { // the last are far from the first scouts
			r.queued = append(r.queued, &chunk{nodes: append(company[len(company)-2:], suspect), checks: []int{check}, lane: suspect.lane})
		}
	}
}

// pack puts each pair in the first job that has room for it.
func (r *run) pack(check int, pairs []NodePair) {
	const mostPartners = 3 // which never takes more than payload.MostRounds
	type packed struct {
		*chunk
		width    int
		partners map[*node]int
	}
	var jobs []packed
	for _, pair := range pairs {
		ends := []*node{r.byName[pair[0]], r.byName[pair[1]]}
		lane, _ := ends[0].site.SharedQueue(ends[1].site) // no other pair is wanted
		width := r.lanes[lane].width
		for _, end := range ends {
			if end.narrow > 0 {
				width = min(width, end.narrow)
			}
		}
		newIn := func(job packed) []*node {
			return slices.DeleteFunc(slices.Clone(ends), func(end *node) bool { return job.partners[end] > 0 })
		}
		at := slices.IndexFunc(jobs, func(job packed) bool {
			return job.width == width && job.lane == lane && len(job.nodes)+len(newIn(job)) <= width &&
				max(job.partners[ends[0]], job.partners[ends[1]]) < mostPartners
		})
		if width < len(ends) {
			continue
		}
		if at < 0 {
			at = len(jobs)
			jobs = append(jobs, packed{&chunk{checks: []int{check}, lane: lane}, width, map[*node]int{}})
			r.queued = append(r.queued, jobs[at].chunk)
		}
		job := jobs[at]
		job.nodes, job.pairs = append(job.nodes, newIn(job)...), append(job.pairs, pair)
		job.partners[ends[0]]++
		job.partners[ends[1]]++
	}
}

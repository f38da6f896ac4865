package sweep

import (
	"maps"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/links"
	"hpcanary/internal/scope"
	"hpcanary/results"
)

// retests is how often something slow is measured again. The sweep's own load may have been the cause.
const retests = 2

// followUp queues the jobs that would confirm or clear what the last ones found.
func (r *run) followUp(wave int) {
	for check := range r.Checks {
		var doubted []string
		if wave < retests {
			doubted = slices.Sorted(maps.Keys(r.laggards(check, r.resultsOf(check))))
		}
		board := r.boards[check]
		const hopeless = 4
		switch {
		case board == nil && wave < retests:
			r.retest(check, doubted)
		case board == nil, board.misfire != nil && !board.Measured() && (board.misfire.Status == results.Unknown || board.misfires >= hopeless):
		default:
			r.pack(check, board.Wanted(func(name string) bool { return r.byName[name] != nil && r.byName[name].isFree() }, doubted))
		}
	}
}

func (r *run) retest(check int, doubted []string) {
	found := health.MergeShared(r.resultsOf(check))
	uncovered := slices.ContainsFunc(found, func(result results.Result) bool {
		return result.Target == scope.AllTargets && result.Reason == results.ReasonUntested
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
			return c.nodes[0].site.Lane == node.site.Lane && len(c.nodes) < r.lanes[node.site.Lane].width
		})
		if at < 0 {
			at, chunks = len(chunks), append(chunks, &chunk{checks: []int{check}})
		}
		chunks[at].nodes = append(chunks[at].nodes, node)
	}
	r.queued = append(r.queued, chunks...)
}

// pack puts each pair in the first job that has room for it.
func (r *run) pack(check int, pairs []links.Pair) {
	const mostPartners = 3 // which never takes more than payload.MostRounds
	type packed struct {
		*chunk
		width    int
		partners map[*node]int
	}
	var jobs []packed
	for _, pair := range pairs {
		ends := []*node{r.byName[pair[0]], r.byName[pair[1]]}
		width := r.lanes[ends[0].site.Lane].width
		for _, end := range ends {
			if end.narrow > 0 {
				width = min(width, end.narrow)
			}
		}
		newIn := func(job packed) []*node {
			return slices.DeleteFunc(slices.Clone(ends), func(end *node) bool { return job.partners[end] > 0 })
		}
		at := slices.IndexFunc(jobs, func(job packed) bool {
			return job.width == width && job.nodes[0].site.Lane == ends[0].site.Lane && len(job.nodes)+len(newIn(job)) <= width &&
				max(job.partners[ends[0]], job.partners[ends[1]]) < mostPartners
		})
		if width < len(ends) {
			continue
		}
		if at < 0 {
			at, jobs = len(jobs), append(jobs, packed{&chunk{checks: []int{check}}, width, map[*node]int{}})
			r.queued = append(r.queued, jobs[at].chunk)
		}
		job := jobs[at]
		job.nodes, job.pairs = append(job.nodes, newIn(job)...), append(job.pairs, pair)
		job.partners[ends[0]]++
		job.partners[ends[1]]++
	}
}

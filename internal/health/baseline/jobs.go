package baseline

import (
	"maps"
	"slices"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// class is what goes with the series of one class of nodes, in jobs of about one width. Many nodes at once may each get less.
type class struct {
	// Of is what the batch system says of the nodes, if that is known.
	Of string `json:"of,omitempty"`
	// Nodes are the last few that were measured, each once.
	Nodes []string `json:"nodes"`
}

// fewestPeers is how many nodes a class needs before one of them can be told from the rest.
const fewestPeers = 3

func className(of string, width int) string {
	jobs := "narrow jobs"
	if width > 32 {
		jobs = "jobs of over 32 nodes"
	} else if width > 8 {
		jobs = "jobs of 9 to 32 nodes"
	}
	if of == "" {
		return jobs
	}
	return jobs + " on nodes of " + of
}

// measured is a node's cost, or that of a pair.
type measured struct {
	target string
	nodes  []string
	cost   cost
}

// classify sorts what a job's nodes have measured by the name of its series. A job of two may have only a result for its pair.
func classify(m Measure, parts []results.Result) (byName map[string][]measured, classOf map[string]string) {
	nodes := results.InScope(results.ScopeNode, parts)
	width := len(nodes)
	if links := results.InScope(results.ScopeLink, parts); width == 0 && len(links) == 1 {
		nodes = links
	}
	byName = map[string][]measured{}
	classOf = map[string]string{}
	for _, node := range nodes {
		c, isMeasured := m.costIn(&node)
		if !isMeasured || !isSample(&node) {
			continue
		}
		of, _ := node.Notes.Get(results.NoteClass)
		a, b := results.LinkEnds(node.Target)
		name := className(of, width)
		classOf[name] = of
		byName[name] = append(byName[name], measured{target: node.Target, nodes: hostsOf(a, b), cost: c})
	}
	return byName, classOf
}

func hostsOf(a, b string) []string {
	if b == "" || b == a {
		return []string{a}
	}
	return []string{a, b}
}

func costsAmong(all []measured) []cost {
	costs := make([]cost, len(all))
	for i, one := range all {
		costs[i] = one.cost
	}
	return costs
}

// LearnJob takes the results of the nodes of one job, which was seen at that moment.
func (b *Baseline) LearnJob(parts []results.Result, at time.Time) {
	b.Through = results.Later(b.Through, at)
	for _, m := range b.Rules.Measures {
		byName, classOf := classify(m, parts)
		for name, nodes := range byName {
			track := b.trackOf(m)
			entryOf(track.Classes, name).Of = classOf[name]
			track.addJob(m, name, nodes, at)
		}
	}
}

// addJob gives a series the median of the nodes. It leaves out those that were in doubt, which get more than their share of jobs.
func (t *track) addJob(m Measure, name string, nodes []measured, at time.Time) {
	const nodesKept = 6
	whole := entryOf(t.Series, name)
	class := t.Classes[name]
	isInDoubt := func(node string) bool { return t.Peers[node].isInDoubt() }
	trusted := slices.DeleteFunc(slices.Clone(nodes), func(one measured) bool { return slices.ContainsFunc(one.nodes, isInDoubt) })
	if m.PeerFactor > 0 && (whole.Slow == nil || !whole.isStillSlow(m, median(costsAmong(nodes)))) {
		t.compareNodes(m, whole, len(class.Nodes), nodes, at)
	}
	if len(trusted) == 0 {
		return
	}
	for i, one := range trusted {
		if known := t.Peers[one.target]; known != nil {
			trusted[i].cost -= known.Accepted
		}
	}
	for _, one := range last(trusted, nodesKept) {
		class.Nodes = slices.DeleteFunc(class.Nodes, func(node string) bool { return slices.Contains(one.nodes, node) })
		class.Nodes = last(append(class.Nodes, one.nodes...), nodesKept)
	}
	standing := whole.Slow
	wasSlow := standing != nil
	whole.add(m, sampleAt(at, median(costsAmong(trusted))))
	switch isSlow := whole.Slow != nil; {
	case isSlow && !wasSlow: // it was not the nodes that were slow
		maps.DeleteFunc(t.Peers, func(_ string, one *peer) bool {
			return one.Accepted == 0 && one.isInDoubt() && one.Began >= whole.Slow.Since
		})
	case wasSlow && !isSlow:
		t.keepLaggards(whole, *standing, nodes)
		for other, sibling := range t.Series { // a job of another width may not come for a long time
			if sibling.Slow != nil && t.Classes[other] != nil && t.Classes[other].Of == class.Of {
				sibling.close()
			}
		}
	}
}

// keepLaggards passes a class's slowdown on to the nodes that have twice stayed behind in its recovery.
func (t *track) keepLaggards(whole *series, ended slowdown, nodes []measured) {
	for _, one := range nodes {
		if own := t.Peers[one.target]; own != nil && own.Run > 1 {
			own.Slow = &slowdown{Since: ended.Since, Found: own.Seen, Before: whole.Usual, Lag: rounded(one.cost - whole.Usual)}
			own.Run = 0
		}
	}
}

// compareNodes holds each node against the level of its class of late, or else against the others in its job.
func (t *track) compareNodes(m Measure, whole *series, nodesKnown int, nodes []measured, at time.Time) {
	const fewestInJob, deviations = 5, 5
	var ofPeers, scatter cost
	isRecovering := whole.Slow != nil || (whole.isLearned() && whole.WasSlowUntil >= whole.Recent[0].At)
	switch {
	case isRecovering && len(nodes) >= fewestPeers:
		ofPeers = max(whole.expected(sampleAt(at, 0)), median(costsAmong(nodes)))
		scatter = whole.Scatter
	case whole.isLearned() && nodesKnown >= fewestPeers:
		ofPeers = max(whole.expected(sampleAt(at, 0)), median(costsOf(whole.Recent)))
		scatter = whole.Scatter
	case len(nodes) >= fewestInJob:
		ofPeers = median(costsAmong(nodes))
	default:
		return
	}
	if len(nodes) >= fewestInJob {
		scatter = max(scatter, scatterOf(costsAmong(nodes)))
	}
	most := max(costOfFactor(m.PeerFactor), deviations*scatter, m.leastLag(ofPeers))
	for _, one := range nodes {
		if len(one.nodes) == 1 {
			t.compare(one.target, sampleAt(at, one.cost), ofPeers, most)
		}
	}
}

// MarkNodes lowers to a warning each passing node of a job that stays slower than its peers. OnlyIfSeen is as for Mark.
func (b *Baseline) MarkNodes(parts []results.Result, onlyIfSeen bool) {
	for _, m := range b.Rules.Measures {
		for i := range parts {
			b.markPeer(&parts[i], m, onlyIfSeen)
		}
	}
}

// MarkVerdict lowers a job's passing verdict to a warning while a class of nodes is slow as a whole. OnlyIfSeen is as for Mark.
func (b *Baseline) MarkVerdict(verdict *results.Result, parts []results.Result, onlyIfSeen bool) {
	const longestUnseen = 3 * 24 * 3600
	for _, m := range b.Rules.Measures {
		track := b.trackOf(m)
		for _, name := range slices.Sorted(maps.Keys(track.Classes)) {
			whole := track.Series[name]
			if verdict.Status != results.Pass || whole == nil || whole.Slow == nil {
				continue
			}
			class := track.Classes[name]
			isStale := int64(whole.Recent[len(whole.Recent)-1].At) < verdict.Start.Unix()-longestUnseen
			if isStale || (onlyIfSeen && !class.isSlowIn(m, whole, parts)) {
				continue
			}
			nodes := plaintext.Cut(hostlist.Fold(class.Nodes), 100)
			warn(verdict, m, b.describe(m, whole.Slow, "has gone from %s to %s")+"; last measured on "+nodes)
		}
	}
}

func (c *class) isSlowIn(m Measure, whole *series, parts []results.Result) bool {
	byName, classOf := classify(m, parts)
	for name, nodes := range byName {
		isOfClass := classOf[name] == c.Of || classOf[name] == "" || c.Of == ""
		if isOfClass && whole.isStillSlow(m, median(costsAmong(nodes))) {
			return true
		}
	}
	return false
}

// SuspectsStep reports whether a sample since that moment was far slower than usual, and more are needed to tell.
func (b *Baseline) SuspectsStep(since time.Time) bool {
	for _, track := range b.Tracks {
		for _, one := range track.Series {
			if one.Run > 0 && int64(one.Recent[len(one.Recent)-1].At) >= since.Unix() {
				return true
			}
		}
	}
	return false
}

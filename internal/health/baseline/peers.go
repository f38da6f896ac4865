package baseline

import (
	"slices"

	"hpcanary/results"
)

// peer is a target that is, or may be, slower than its peers.
type peer struct {
	// Run counts its last samples in a row that were, and Began is the time of the first.
	Run   int       `json:"run,omitempty"`
	Began uint32    `json:"began,omitempty"`
	Slow  *slowdown `json:"slow,omitempty"`
	// Accepted is the lag that an operator has accepted for it.
	Accepted cost   `json:"accepted,omitempty"`
	Seen     uint32 `json:"seen"`
}

func (p *peer) accept() {
	if p.Slow != nil {
		p.Accepted = p.Slow.Lag
	}
	p.Slow = nil
	p.Run = 0
}

// isInDoubt is false for a nil peer.
func (p *peer) isInDoubt() bool { return p != nil && (p.Run > 0 || p.Slow != nil) }

// compare holds a target's sample against its peers' cost. It is slow once several in a row have lagged by more than most.
func (t *track) compare(target string, sample point, ofPeers, most cost) {
	const samplesAMonth = 200_000 // those of a large machine
	own := entryOf(t.Peers, target)
	own.Seen = sample.At
	lag := sample.Cost - ofPeers
	t.PeerTally.addSample()
	switch excess := lag - own.Accepted; {
	case own.Slow != nil && excess < most/2:
		own.Slow = nil
	case own.Slow != nil:
	case excess <= most:
		t.PeerTally.Outliers += own.Run
		own.Run = 0
	case own.Run == 0:
		own.Began = sample.At
		own.Run = 1
	case own.Run+1 < t.PeerTally.runNeeded(samplesAMonth):
		own.Run++
	default:
		own.Slow = &slowdown{Since: own.Began, Found: sample.At, Before: ofPeers, Lag: rounded(lag)}
		own.Run = 0
	}
	if !own.isInDoubt() && own.Accepted == 0 {
		delete(t.Peers, target)
	}
}

// compareLoginNodes holds one target's level of late against that of the others. So few may differ much by design.
func (t *track) compareLoginNodes(m Measure, target string) {
	const factor, mostTargets = 4, 64
	own := t.Series[target]
	if len(t.Series) > mostTargets || !own.isLearned() || own.Slow != nil {
		return
	}
	now := own.Recent[len(own.Recent)-1].At
	var others []cost
	for name, other := range t.Series {
		isCurrent := other.isLearned() && other.Recent[len(other.Recent)-1].At >= own.Recent[0].At
		if name != target && isCurrent {
			others = append(others, median(costsOf(other.Recent)))
		}
	}
	if len(others) < 2 {
		return
	}
	ofPeers := median(others)
	sample := point{At: now, Cost: median(costsOf(own.Recent))}
	t.compare(target, sample, ofPeers, max(costOfFactor(factor), m.leastLag(ofPeers)))
}

func (b *Baseline) markPeer(result *results.Result, m Measure, onlyIfSeen bool) {
	track := b.Tracks[m.Name]
	if track == nil || result.Status != results.Pass {
		return
	}
	own := track.Peers[result.Target]
	if own == nil || own.Slow == nil {
		return
	}
	c, isMeasured := m.costIn(result)
	if !onlyIfSeen || (isMeasured && c-own.Slow.Before > own.Slow.Lag/2) {
		warn(result, m, b.describe(m, own.Slow, "is %[2]s, and %[1]s on its peers"))
	}
}

// Doubted lists the compute nodes that have been slower than their peers, so that they are measured again soon.
func (b *Baseline) Doubted() (nodes []string) {
	for _, track := range b.Tracks {
		for name, one := range track.Peers {
			if one.Run > 0 {
				nodes = append(nodes, name)
			}
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

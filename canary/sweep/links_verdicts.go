package sweep

import (
	"fmt"
	"slices"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Results returns one result for each node that reported, one for each link between groups,
// and one for each bad pair that neither a node nor a link explains.
func (m *LinkMap) Results() (found []results.Result) {
	known := m.infer()
	for _, node := range sortedKeys(m.own) {
		found = append(found, known.judgeNode(node))
	}
	shared := known.judgeLinksAndPairs()
	for _, name := range sortedKeys(shared) {
		result := shared[name]
		result.Target = name
		found = append(found, result)
	}
	return found
}

// Pair is Results for a job of two nodes. Their one pair says nothing of either, so a node gets a result only for a
// fault of its own, or if nothing was measured.
func (m *LinkMap) Pair() (found []results.Result) {
	ownFaults := m.findOwnFaults()
	for _, result := range m.Results() {
		_, hasOwnFault := ownFaults[result.Target]
		if hasOwnFault || len(m.pairs) == 0 {
			found = append(found, result)
		}
	}
	for _, pair := range m.pairs {
		found = append(found, pair.last)
	}
	return found
}

// judgeLinksAndPairs lets each step overrule the one before: untested, up in the earlier run, and measured in this one.
func (i inference) judgeLinksAndPairs() map[string]results.Result {
	shared := map[string]results.Result{}
	for name := range i.required {
		unmeasured := fault.Result(untested("no pair of good nodes could be measured over it"))
		shared[name] = results.WithScope(unmeasured, results.ScopeLink)
	}
	for name, result := range i.upEarlier {
		if results.ScopeOf(result) == results.ScopeLink {
			shared[name] = result
		}
	}
	for name, link := range i.links {
		if link.isBad() || link.isGood() {
			shared[name] = link.judge()
		}
	}
	for name, pair := range i.pairs {
		x, y := results.LinkEnds(name)
		isExplained := i.isBlamed(x) || i.isBlamed(y) || i.links[i.linkBetween(x, y)].isBad()
		if !pair.isGood() && !isExplained && (!i.isSparing || pair.bad >= pairsToBlame) {
			shared[name] = pair.last
		} else if i.required[name] {
			delete(shared, name)
		}
	}
	return shared
}

func (l *link) judge() results.Result {
	if !l.isBad() {
		return results.WithScope(bestOf(l.good), results.ScopeLink)
	}
	result := bestOf(l.bad)
	result.Finding = mildestOf(l.bad)
	measured := plaintext.Plural(len(l.bad)+len(l.good), "pair")
	result.Message += fmt.Sprintf(", in %d of %s of good nodes across it", len(l.bad), measured)
	return results.WithScope(result, results.ScopeLink)
}

func (i inference) judgeNode(node string) results.Result {
	var pairs []*measuredPair
	for _, partner := range i.partners[node] {
		pair := i.pairs[results.LinkName(node, partner)]
		if pair.isGood() || !i.cleared[node] { // a cleared node's bad pairs are not its doing
			pairs = append(pairs, pair)
		}
	}
	own := i.own[node]
	result := bestOf(pairs)
	result.Target = node
	result.Notes = slices.Clone(own.Notes)
	result.Values = append(result.Values, own.Values...)
	if group := i.groupOf(node); group != "" {
		result.Notes.Set(results.NoteGroup, group)
	}
	switch {
	case i.hasOwnFault(node):
		result.Finding = i.ownFaults[node]
	case len(pairs) == 0:
		result.Finding = untested("no partner could be measured with it").Finding
	case i.cleared[node]:
		if own.Status == results.Warn {
			result.Finding = own.Finding
		}
	case i.isBlamed(node):
		result.Finding = mildestOf(pairs)
		result.Message += "; its partners " + hostlist.Fold(i.partnersAgainst(node)) + " are fine with others"
	default:
		result.Finding = mildestOf(pairs)
		if result.Status == results.Fail {
			result.Status = results.Unknown
			result.Message = "it had no good pair, and the fault may be its partner's: " + result.Message
		}
	}
	return result
}

// bestOf is a pass with the highest bandwidth and the lowest latency of the pairs.
// The best stands for a node or a link, since whatever is wrong with that holds back all of its pairs.
func bestOf(pairs []*measuredPair) (best results.Result) {
	for _, pair := range pairs {
		for _, value := range pair.last.Values {
			soFar, has := best.Values.Get(value.Name)
			isBetter := value.Value >= soFar
			if value.Name == results.ValueLatency {
				isBetter = value.Value < soFar
			}
			if !has || isBetter {
				best.Values.Set(value.Name, value.Value)
			}
		}
		if transport, named := pair.last.Notes.Get(results.NoteTransport); named {
			best.Notes.Set(results.NoteTransport, transport)
		}
		if best.Seconds == 0 || pair.last.Seconds < best.Seconds {
			best.Seconds = pair.last.Seconds
			best.Phases = pair.last.Phases
		}
	}
	latency, _ := best.Values.Get(results.ValueLatency)
	bandwidth, _ := best.Values.Get(results.ValueBandwidth)
	transport, _ := best.Notes.Get(results.NoteTransport)
	measured := units.Format(latency, units.Seconds) + " and " + units.Format(bandwidth, units.BytesPerSecond)
	best.Finding = fault.Pass(measured + " over " + strings.ToUpper(transport))
	return best
}

// mildestOf is the finding of the bad pair that says least against its ends.
func mildestOf(pairs []*measuredPair) results.Finding {
	finding := pairs[0].last.Finding
	for _, pair := range pairs {
		if finding.Status.WorseThan(pair.last.Status) {
			finding = pair.last.Finding
		}
	}
	return finding
}

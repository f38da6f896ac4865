package sweep

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Results gives one for each node that reported, one for each link between groups,
// and one for each bad pair that neither of those explains.
func (b *LinkMap) Results() (found []results.Result) {
	known := b.infer()
	for _, node := range slices.Sorted(maps.Keys(b.own)) {
		found = append(found, known.judgeNode(node))
	}
	shared := map[string]results.Result{}
	for name := range b.owed {
		shared[name] = results.WithScope(fault.Result(fault.Unknown(results.ReasonUntested, "", "no pair of good nodes could be measured over it")), results.ScopeLink)
	}
	for name, result := range b.vouched {
		if results.ScopeOf(result) == results.ScopeLink {
			shared[name] = result
		}
	}
	for name, link := range known.links {
		if link.isBad() || link.isGood() {
			shared[name] = link.judge()
		}
	}
	for name, pair := range b.trials {
		x, y := results.LinkEnds(name)
		explained := known.isGuilty(x) || known.isGuilty(y) || known.links[known.between(x, y)].isBad()
		if !pair.isGood() && !explained {
			shared[name] = pair.last
		} else if b.owed[name] {
			delete(shared, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shared)) {
		result := shared[name]
		result.Target = name
		found = append(found, result)
	}
	return found
}

// Pair is Results for a job of two nodes, which can say nothing of either but for its own faults.
func (b *LinkMap) Pair() (found []results.Result) {
	for _, result := range b.Results() {
		if _, isFaulty := b.portFaults()[result.Target]; isFaulty || len(b.trials) == 0 {
			found = append(found, result)
		}
	}
	for _, pair := range b.trials {
		found = append(found, pair.last)
	}
	return found
}

// best is a result with the highest bandwidth and the lowest latency of the pairs:
// whatever is wrong with a node or a link holds back all of them.
func best(pairs []*trial) (result results.Result) {
	for _, pair := range pairs {
		for _, value := range pair.last.Values {
			if known, has := result.Values.Get(value.Name); !has || (value.Name == results.ValueLatency) == (value.Value < known) {
				result.Values.Set(value.Name, value.Value)
			}
		}
		if transport, named := pair.last.Notes.Get(results.NoteTransport); named {
			result.Notes.Set(results.NoteTransport, transport)
		}
		if result.Seconds == 0 || pair.last.Seconds < result.Seconds {
			result.Seconds = pair.last.Seconds
			result.Phases = pair.last.Phases
		}
	}
	latency, _ := result.Values.Get(results.ValueLatency)
	bandwidth, _ := result.Values.Get(results.ValueBandwidth)
	transport, _ := result.Notes.Get(results.NoteTransport)
	result.Finding = fault.Pass(fmt.Sprintf("%s and %s over %s", units.Format(latency, units.Seconds), units.Format(bandwidth, units.BytesPerSecond), strings.ToUpper(transport)))
	return result
}

// mildest is the finding of the bad pair that says least against its ends.
func mildest(pairs []*trial) results.Finding {
	finding := pairs[0].last.Finding
	for _, pair := range pairs {
		if finding.Status.WorseThan(pair.last.Status) {
			finding = pair.last.Finding
		}
	}
	return finding
}

func (l *link) judge() results.Result {
	result := best(l.good)
	if l.isBad() {
		result = best(l.bad)
		result.Finding = mildest(l.bad)
		result.Message = fmt.Sprintf("%s, in %d of %s of good nodes across it", result.Message, len(l.bad), plaintext.Plural(len(l.bad)+len(l.good), "pair"))
	}
	return results.WithScope(result, results.ScopeLink)
}

func (i inference) judgeNode(node string) results.Result {
	var pairs []*trial
	for _, partner := range i.partners[node] {
		if pair := i.trials[results.LinkName(node, partner)]; pair.isGood() || !i.cleared[node] {
			pairs = append(pairs, pair)
		}
	}
	result, own := best(pairs), i.own[node]
	result.Target, result.Notes, result.Values = node, slices.Clone(own.Notes), append(result.Values, own.Values...)
	if group := i.siteOf(node).Group; group != "" {
		result.Notes.Set(results.NoteGroup, group)
	}
	switch finding, isFaulty := i.faulty[node]; {
	case isFaulty:
		result.Finding = finding
	case len(pairs) == 0:
		result.Finding = fault.Unknown(results.ReasonUntested, "", "no partner could be measured with it").Finding
	case i.cleared[node]:
		if own.Status == results.Warn {
			result.Finding = own.Finding
		}
	case i.isGuilty(node):
		result.Finding = mildest(pairs)
		result.Message += "; its partners " + hostlist.Fold(i.accusers(node)) + " are fine with others"
	default:
		result.Finding = mildest(pairs)
		if result.Status == results.Fail {
			result.Status = results.Unknown
			result.Message = "it had no good pair, and the fault may be its partner's: " + result.Message
		}
	}
	return result
}

package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// markOutliers lowers to a warning each passing node or link that is unlike its peers.
func (r *run) markOutliers(check int, found []results.Result) {
	slowTargets := r.findSlow(check, found)
	differences := map[string][]string{}
	for _, peers := range r.peersAmong(found) {
		for _, fact := range payload.Facts() {
			for node, difference := range findDifferent(fact, peers) {
				differences[node] = append(differences[node], difference)
			}
		}
	}
	for i, result := range found {
		how := differences[result.Target]
		slow, isSlow := slowTargets[result.Target]
		if isSlow {
			how = append(how, slow.String())
		}
		if len(how) == 0 || result.Status != results.Pass || isFromEarlierRun(result) {
			continue
		}
		found[i].Finding = fault.Warn(results.ReasonOutlier, strings.Join(how, "; "))
		if isSlow {
			found[i].Notes.Set(results.NoteSlowIn, slow.speed.Measure)
		}
	}
}

// peersAmong gathers the results of the nodes that are up, by their class.
func (r *run) peersAmong(found []results.Result) map[string][]*results.Result {
	classes := map[string][]*results.Result{}
	for i, result := range found {
		if results.ScopeOf(result) == results.ScopeNode && result.Status.Up() {
			class := r.placeOf(result.Target).Class
			classes[class] = append(classes[class], &found[i])
		}
	}
	return classes
}

// slowness is a measure in which a node or a link is far worse than its peers.
type slowness struct {
	speed        Speed
	value, usual float64
}

func (s slowness) String() string {
	measure := strings.Replace(s.speed.Measure, health.WholeTime, "the time taken", 1)
	return fmt.Sprintf("%s is %s, and %s on its peers", measure, s.speed.format(s.value), s.speed.format(s.usual))
}

// findSlow returns the nodes and links that are far slower than their peers in this run.
func (r *run) findSlow(check int, found []results.Result) map[string]slowness {
	slow := map[string]slowness{}
	for _, peers := range r.peersAmong(found) {
		for _, speed := range r.Checks[check].Speeds {
			isOfEachGPU := r.Checks[check].isOfGPUs() && speed.Measure != results.ValueAllReduceRate
			if !isOfEachGPU { // the check holds each GPU against its own peers
				maps.Copy(slow, findSlowNodes(speed, peers))
			}
		}
	}
	maps.Copy(slow, findSlowLinks(found))
	return slow
}

func nodesWithSlowGPUs(found []results.Result) (nodes []string) {
	peers := health.NewGPUPeers(found)
	for _, result := range found {
		if how, _ := peers.Slow(result); len(how) > 0 && result.Status.Up() {
			nodes = append(nodes, result.Target)
		}
	}
	return nodes
}

func findSlowNodes(speed Speed, peers []*results.Result) map[string]slowness {
	const fewestPeers = 3
	var values []float64
	for _, peer := range peers {
		if value, has := speed.Of(*peer); has {
			values = append(values, value)
		}
	}
	if len(values) < fewestPeers {
		return nil
	}
	usual := median(values)
	factor := max(speed.Factor, factorBeyondScatter(values, usual))
	slow := map[string]slowness{}
	for _, peer := range peers {
		value, has := speed.Of(*peer)
		if has && speed.isWorse(value, usual, factor, speed.Margin) && !isFromEarlierRun(*peer) {
			slow[peer.Target] = slowness{speed: speed, value: value, usual: usual}
		}
	}
	return slow
}

// factorBeyondScatter is how many times worse than usual a value must be to lie six standard deviations out.
// It goes by the median deviation, which the outliers themselves do not move. Among few values it is a fixed factor.
func factorBeyondScatter(values []float64, usual float64) float64 {
	const (
		enoughValues   = 8
		factorAmongFew = 4
		// In a normal distribution, the standard deviation is 1.4826 times the median deviation.
		medianDeviations = 6 * 1.4826
	)
	if len(values) < enoughValues {
		return factorAmongFew
	}
	var deviations []float64
	for _, value := range values {
		deviations = append(deviations, math.Abs(math.Log(value/usual)))
	}
	return math.Exp(medianDeviations * median(deviations))
}

// findSlowLinks holds links against the nodes' bandwidth. Its factor allows for a network that is thinner between its groups
// than within them.
func findSlowLinks(found []results.Result) map[string]slowness {
	const factor = 4
	bandwidth := Speed{Measure: results.ValueBandwidth, Dimension: units.BytesPerSecond}
	ofNodes := bandwidth.valuesOf(results.InScope(results.ScopeNode, found))
	if len(ofNodes) == 0 {
		return nil
	}
	usual := median(ofNodes)
	slow := map[string]slowness{}
	for _, link := range results.InScope(results.ScopeLink, found) {
		value, has := bandwidth.Of(link)
		if has && value*factor < usual && link.Status == results.Pass && !isFromEarlierRun(link) {
			slow[link.Target] = slowness{speed: bandwidth, value: value, usual: usual}
		}
	}
	return slow
}

// findDifferent says, by node, how a fact differs from its usual value. That is the commonest one.
// In a tie it is the last in order, which for versions is the newest.
func findDifferent(fact string, peers []*results.Result) map[string]string {
	nodesWith := map[string][]string{}
	for _, peer := range peers {
		if value, has := peer.Notes.Get(fact); has {
			nodesWith[value] = append(nodesWith[value], peer.Target)
		}
	}
	if len(nodesWith) < 2 {
		return nil
	}
	values := slices.Collect(maps.Keys(nodesWith))
	usual := slices.MaxFunc(values, func(a, b string) int {
		return cmp.Or(len(nodesWith[a])-len(nodesWith[b]), strings.Compare(a, b))
	})
	usualPeers := plaintext.Plural(len(nodesWith[usual]), "peer")
	different := map[string]string{}
	for value, nodes := range nodesWith {
		own, others := contrast(fact, value, usual)
		if own == others {
			continue
		}
		for _, node := range nodes {
			different[node] = fmt.Sprintf("%s is %s, and %s on %s", fact, own, others, usualPeers)
		}
	}
	return different
}

// contrast returns what to show of two values of a fact. It returns the same text twice if they do not differ in a way that matters.
func contrast(fact, value, other string) (string, string) {
	switch fact {
	case results.NoteMemory: // firmware keeps back a little more on one node than on the next
		a, _ := units.Parse(value, units.Bytes)
		b, _ := units.Parse(other, units.Bytes)
		if a > 0 && math.Abs(a-b) < 0.02*a {
			return value, value
		}
	case results.NoteMountOptions:
		return optionsOnlyIn(value, other), optionsOnlyIn(other, value)
	}
	return value, other
}

// optionsOnlyIn takes two lists of mount options, and returns those that the second lacks.
func optionsOnlyIn(options, other string) string {
	others := strings.Split(other, ",")
	own := filter(strings.Split(options, ","), func(option string) bool { return !slices.Contains(others, option) })
	return cmp.Or(strings.Join(own, ","), "without it")
}

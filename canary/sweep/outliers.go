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

// Speed is a measure on which a node is held against its peers.
type Speed struct {
	Measure        string
	Dimension      units.Dimension
	HigherIsBetter bool
	// Factor is how many times worse a node must be to stand out, and Margin by how much.
	Factor, Margin float64
	// Far is how many times worse than in a saved run a whole machine must be for a no-go, and FarMargin by how much.
	Far, FarMargin float64
}

// Of is false for a result without a usable measurement.
func (s Speed) Of(result results.Result) (float64, bool) {
	value, _ := result.Values.Get(s.Measure)
	if s.Measure == health.WholeTime {
		value = result.Seconds
	}
	return value, value > 0
}

// Lag is how many times worse a value is than another.
func (s Speed) Lag(value, other float64) float64 {
	if s.HigherIsBetter {
		return other / value
	}
	return value / other
}

func isFaster(speeds []Speed, result, than results.Result) bool {
	lag := 1.0
	for _, speed := range speeds {
		value, has := speed.Of(result)
		if other, otherHas := speed.Of(than); has && otherHas {
			lag *= speed.Lag(value, other)
		}
	}
	return lag < 1
}

// byClass gathers the places of the nodes' results that are up.
func (r *run) byClass(found []results.Result) map[string][]int {
	classes := map[string][]int{}
	for i, result := range found {
		if results.ScopeOf(result) == results.ScopeNode && result.Status.Up() {
			classes[r.siteOf(result.Target).Class] = append(classes[r.siteOf(result.Target).Class], i)
		}
	}
	return classes
}

func median(values []float64) float64 { return results.Percentiles(values, 0.5)[0] }

// slowness is a measure in which a node or a link is far worse than its peers.
type slowness struct {
	speed        Speed
	value, usual float64
}

func (s slowness) String() string {
	measure := strings.Replace(s.speed.Measure, health.WholeTime, "the time taken", 1)
	value := units.Format(s.value, s.speed.Dimension)
	usual := units.Format(s.usual, s.speed.Dimension)
	return fmt.Sprintf("%s is %s, and %s on its peers", measure, value, usual)
}

// laggards explains, by node, how it is far slower than its peers: beyond the speed's
// factor, and beyond six of their standard deviations, judged by the median deviation.
func (r *run) laggards(check int, found []results.Result) map[string]slowness {
	const fewestPeers, enoughPeers, factorAmongFew, deviations = 3, 8, 4.0, 6 * 1.4826
	laggards := map[string]slowness{}
	for _, peers := range r.byClass(found) {
		for _, speed := range r.Checks[check].Speeds {
			var values, spread []float64
			for _, at := range peers {
				if value, has := speed.Of(found[at]); has {
					values = append(values, value)
				}
			}
			if len(values) < fewestPeers {
				continue
			}
			usual := median(values)
			for _, value := range values {
				spread = append(spread, math.Abs(math.Log(value/usual)))
			}
			factor := max(speed.Factor, math.Exp(deviations*median(spread)))
			if len(values) < enoughPeers {
				factor = max(speed.Factor, factorAmongFew)
			}
			for _, at := range peers {
				if value, has := speed.Of(found[at]); has && speed.Lag(value, usual) > factor && math.Abs(value-usual) > speed.Margin && found[at].Start.IsZero() {
					laggards[found[at].Target] = slowness{speed: speed, value: value, usual: usual}
				}
			}
		}
	}
	maps.Copy(laggards, slowLinks(found))
	return laggards
}

// slowLinks allows for a network that is thinner between its groups than within them.
func slowLinks(found []results.Result) map[string]slowness {
	const factor = 4
	bandwidth := Speed{Measure: results.ValueBandwidth, Dimension: units.BytesPerSecond}
	slow := map[string]slowness{}
	var within []float64
	for _, result := range results.InScope(results.ScopeNode, found) {
		if value, has := bandwidth.Of(result); has && result.Status.Up() {
			within = append(within, value)
		}
	}
	if len(within) == 0 {
		return nil
	}
	usual := median(within)
	for _, link := range results.InScope(results.ScopeLink, found) {
		if value, has := bandwidth.Of(link); has && link.Status == results.Pass && link.Start.IsZero() && value*factor < usual {
			slow[link.Target] = slowness{speed: bandwidth, value: value, usual: usual}
		}
	}
	return slow
}

// markOutliers lowers to a warning each passing node that is unlike its peers.
func (r *run) markOutliers(check int, found []results.Result) {
	laggards := r.laggards(check, found)
	oddities := map[string][]string{}
	for _, peers := range r.byClass(found) {
		for _, fact := range payload.Facts() {
			for node, how := range oddOnes(fact, found, peers) {
				oddities[node] = append(oddities[node], how)
			}
		}
	}
	for i, result := range found {
		how := oddities[result.Target]
		slow, isSlow := laggards[result.Target]
		if isSlow {
			how = append(how, slow.String())
		}
		if len(how) == 0 || result.Status != results.Pass || !result.Start.IsZero() {
			continue
		}
		found[i].Finding = fault.Warn(results.ReasonOutlier, strings.Join(how, "; "))
		if isSlow {
			found[i].Notes.Set(results.NoteSlowIn, slow.speed.Measure)
		}
	}
}

// oddOnes takes the commonest value as the usual one, and in a tie the last in order, which for versions is the newest.
func oddOnes(fact string, found []results.Result, peers []int) map[string]string {
	holders := map[string][]string{}
	for _, at := range peers {
		if value, has := found[at].Notes.Get(fact); has {
			holders[value] = append(holders[value], found[at].Target)
		}
	}
	if len(holders) < 2 {
		return nil
	}
	usual := slices.MaxFunc(slices.Collect(maps.Keys(holders)), func(a, b string) int { return cmp.Or(len(holders[a])-len(holders[b]), strings.Compare(a, b)) })
	odd := map[string]string{}
	for value, nodes := range holders {
		if own, others := Contrast(fact, value, usual); own != others {
			for _, node := range nodes {
				odd[node] = fmt.Sprintf("%s is %s, and %s on %s", fact, own, others, plaintext.Plural(len(holders[usual]), "peer"))
			}
		}
	}
	return odd
}

// Contrast returns how two values of a fact differ, or the same text twice if they do not.
func Contrast(fact, value, other string) (string, string) {
	switch fact {
	case results.NoteMemory: // firmware keeps back a little more on one node than on the next
		a, _ := units.Parse(value, units.Bytes)
		if b, _ := units.Parse(other, units.Bytes); a > 0 && math.Abs(a-b) < 0.02*a {
			return value, value
		}
	case results.NoteMountOptions:
		only := func(options, than string) string {
			left := slices.DeleteFunc(strings.Split(options, ","), func(option string) bool { return slices.Contains(strings.Split(than, ","), option) })
			return cmp.Or(strings.Join(left, ","), "without it")
		}
		return only(value, other), only(other, value)
	}
	return value, other
}

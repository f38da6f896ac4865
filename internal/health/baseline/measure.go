package baseline

import (
	"math"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Measure is a rate or a time that is held against its own past.
type Measure struct {
	// Name is that of a value or a phase, or health.WholeTime.
	Name           string
	Dimension      units.Dimension
	HigherIsBetter bool
	// Margin is the least by which a time must grow to matter. A rate above Enough never matters.
	Margin, Enough float64
	// PeerFactor is how many times worse than its peers a target may be. It is zero where something else compares them.
	PeerFactor float64
}

// A cost is the logarithm of a time, or minus that of a rate. So a higher one is worse, and a step to a half adds ln 2.
type cost = float32

func costOfFactor(factor float64) cost { return cost(math.Log(factor)) }

// rounded keeps a memo short.
func rounded(c cost) cost { return cost(math.Round(float64(c)*1000) / 1000) }

// stopped is the cost of a rate of zero, which has no logarithm.
const stopped cost = 30

// costIn returns false if the result has no such rate, or no such time above zero.
func (m Measure) costIn(result *results.Result) (cost, bool) {
	value, isMeasured := result.Phases.Get(m.Name)
	if m.Name == health.WholeTime {
		value = result.Seconds
	} else if !isMeasured {
		value, isMeasured = result.Values.Get(m.Name)
	}
	switch {
	case value <= 0:
		return stopped, isMeasured && m.HigherIsBetter
	case m.HigherIsBetter:
		return -rounded(costOfFactor(value)), true
	}
	return rounded(costOfFactor(value)), true
}

func (m Measure) valueOf(c cost) float64 {
	if m.HigherIsBetter && c > stopped-1 {
		return 0
	}
	if m.HigherIsBetter {
		c = -c
	}
	return units.Significant(math.Exp(float64(c)), 3)
}

// leastLag is the rise in cost from a usual one below which users would not notice.
func (m Measure) leastLag(usual cost) cost {
	switch {
	case m.Enough > 0:
		return -costOfFactor(m.Enough) - usual
	case m.HigherIsBetter:
		return 0
	}
	return cost(math.Log1p(m.Margin / math.Exp(float64(usual))))
}

// Label names the measure in a sentence.
func (m Measure) Label() string {
	if m.Name == health.WholeTime {
		return "the time taken"
	}
	return m.Name
}

// median sorts its costs, of which there must be at least one.
func median(costs []cost) cost {
	slices.Sort(costs)
	return (costs[(len(costs)-1)/2] + costs[len(costs)/2]) / 2
}

// scatterOf estimates a standard deviation from the median deviation, which outliers do not move.
func scatterOf(costs []cost) cost {
	middle := median(costs)
	deviations := make([]cost, len(costs))
	for i, c := range costs {
		deviations[i] = abs(c - middle)
	}
	return 1.4826 * median(deviations)
}

func abs(c cost) cost { return max(c, -c) }

// follow moves an estimate of scatter towards one more deviation. It takes the mean at first, and one wild value moves it little.
func follow(scatter, deviation cost, seen, memory int) cost {
	const meanToStandard, least = 1.25, 0.05
	clipped := meanToStandard * abs(deviation)
	if seen > 1 {
		clipped = min(clipped, 3*scatter+least)
	}
	return scatter + (clipped-scatter)/cost(min(seen, memory))
}

// tally counts samples, and those among them that were far out and came to nothing.
type tally struct {
	Samples  int `json:"samples,omitempty"`
	Outliers int `json:"outliers,omitempty"`
}

func (t *tally) addSample() {
	const memory = 20_000
	t.Samples++
	if t.Samples > memory {
		t.Samples /= 2
		t.Outliers /= 2
	}
}

// runNeeded is how many samples in a row must be far out. That is three, unless the outliers so far are so common that
// three would come by chance more than three times in 1,000 months.
func (t tally) runNeeded(samplesAMonth float64) int {
	const fewest, chanceAMonth = 3, 0.003
	share := float64(max(t.Outliers-1, 0)) / float64(max(t.Samples, 1))
	run := fewest
	for run < recentSamples && samplesAMonth*math.Pow(share, float64(run)) > chanceAMonth {
		run++
	}
	return run
}

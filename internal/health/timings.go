package health

import (
	"math"
	"slices"
)

// Times are counted in buckets, from a microsecond to about a month. Each bucket's upper edge is 4.4% above the one before.
const (
	bucketsPerDoubling = 16
	shortestSeconds    = 1e-6
	// Buckets is how many there can be.
	Buckets = 41 * bucketsPerDoubling
)

// mostMeasures bounds the histograms of one Timings. No probe has that many phases.
const mostMeasures = 32

// Timings are the times of the observations that were up, and a count of those that timed out.
type Timings struct {
	Measures []Histogram `json:"measures"`
	Timeouts int64       `json:"timeouts"`
}

// Histogram counts the times of one phase, or of the whole. Counts starts at the bucket Lowest.
type Histogram struct {
	Name   string  `json:"name"`
	Lowest int     `json:"lowest"`
	Counts []int64 `json:"counts"`
	Max    float64 `json:"max"`
}

// histogram finds or adds the histogram of that name. It returns nil if there is no room for another.
func (t *Timings) histogram(name string) *Histogram {
	at := slices.IndexFunc(t.Measures, func(measure Histogram) bool { return measure.Name == name })
	if at >= 0 {
		return &t.Measures[at]
	}
	if len(t.Measures) == mostMeasures {
		return nil
	}
	t.Measures = append(t.Measures, Histogram{Name: name})
	return &t.Measures[len(t.Measures)-1]
}

// Add counts one time, unless it is negative or not a number.
func (t *Timings) Add(name string, seconds float64) {
	histogram := t.histogram(name)
	if histogram != nil && seconds >= 0 {
		histogram.merge(Histogram{Lowest: bucketOf(seconds), Counts: []int64{1}, Max: seconds})
	}
}

// bucketOf returns the first bucket whose upper edge is not below the time. The last bucket takes all that is longer.
func bucketOf(seconds float64) int {
	doublings := math.Log2(max(seconds, shortestSeconds) / shortestSeconds)
	return int(min(math.Ceil(doublings*bucketsPerDoubling), Buckets-1))
}

func upperEdgeOf(bucket int) float64 {
	return shortestSeconds * math.Exp2(float64(bucket)/bucketsPerDoubling)
}

// Merge adds other timings to these.
func (t *Timings) Merge(others Timings) {
	t.Timeouts += others.Timeouts
	for _, other := range others.Measures {
		histogram := t.histogram(other.Name)
		if histogram != nil && len(other.Counts) > 0 {
			histogram.merge(other)
		}
	}
}

// merge adds the other's counts, and grows at either end to make room for them.
func (h *Histogram) merge(other Histogram) {
	if len(h.Counts) == 0 {
		h.Lowest = other.Lowest
	} else if other.Lowest < h.Lowest {
		h.Counts = append(make([]int64, h.Lowest-other.Lowest), h.Counts...)
		h.Lowest = other.Lowest
	}
	offset := other.Lowest - h.Lowest
	if missing := offset + len(other.Counts) - len(h.Counts); missing > 0 {
		h.Counts = append(h.Counts, make([]int64, missing)...)
	}
	for i, count := range other.Counts {
		h.Counts[offset+i] += count
	}
	h.Max = max(h.Max, other.Max)
}

// Count is how many times it holds.
func (h Histogram) Count() (total int64) {
	for _, count := range h.Counts {
		total += count
	}
	return total
}

// Percentile takes a share from 0 to 1. It is never below the true percentile, and at most 4.5% above it.
func (h Histogram) Percentile(share float64) float64 {
	const slack = 1e-9 // 0.07 * 100 is a hair over 7
	rank := int64(math.Ceil(share*float64(h.Count()) - slack))
	for i, count := range h.Counts {
		rank -= count
		bucket := h.Lowest + i
		if rank <= 0 && bucket < Buckets-1 { // the last bucket has no upper edge
			return min(upperEdgeOf(bucket), h.Max)
		}
	}
	return h.Max
}

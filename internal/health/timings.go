package health

import (
	"math"
	"slices"
)

// Times are kept in buckets, 16 to a doubling, from a microsecond to about a month.
const (
	bucketsPerDoubling = 16
	shortest           = 1e-6
	// Buckets is how many there can be.
	Buckets = 41 * bucketsPerDoubling
)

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

// of is nil once there are as many measures as any probe could have.
func (t *Timings) of(name string) *Histogram {
	const most = 32
	if at := slices.IndexFunc(t.Measures, func(measure Histogram) bool { return measure.Name == name }); at >= 0 {
		return &t.Measures[at]
	} else if len(t.Measures) == most {
		return nil
	}
	t.Measures = append(t.Measures, Histogram{Name: name})
	return &t.Measures[len(t.Measures)-1]
}

// Add counts one time.
func (t *Timings) Add(name string, seconds float64) {
	if histogram := t.of(name); histogram != nil && seconds >= 0 {
		bucket := int(min(math.Ceil(math.Log2(max(seconds, shortest)/shortest)*bucketsPerDoubling), Buckets-1))
		histogram.merge(Histogram{Lowest: bucket, Counts: []int64{1}, Max: seconds})
	}
}

// Merge adds the others.
func (t *Timings) Merge(others Timings) {
	t.Timeouts += others.Timeouts
	for _, other := range others.Measures {
		if histogram := t.of(other.Name); histogram != nil && len(other.Counts) > 0 {
			histogram.merge(other)
		}
	}
}

func (h *Histogram) merge(other Histogram) {
	if len(h.Counts) == 0 {
		h.Lowest = other.Lowest
	} else if other.Lowest < h.Lowest {
		h.Counts = append(make([]int64, h.Lowest-other.Lowest), h.Counts...)
		h.Lowest = other.Lowest
	}
	offset := other.Lowest - h.Lowest
	h.Counts = append(h.Counts, make([]int64, max(offset+len(other.Counts)-len(h.Counts), 0))...)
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

// Percentile is never below the true one, and at most 4.5% above it.
func (h Histogram) Percentile(share float64) float64 {
	const slack = 1e-9 // 0.07 * 100 is a hair over 7
	rank := int64(math.Ceil(share*float64(h.Count()) - slack))
	for i, count := range h.Counts {
		rank -= count
		if rank <= 0 && h.Lowest+i < Buckets-1 {
			return min(shortest*math.Exp2(float64(h.Lowest+i)/bucketsPerDoubling), h.Max)
		}
	}
	return h.Max
}

package results

import (
	"math"
	"slices"
)

// Percentiles returns, for each share from 0 to 1, the smallest sample that at
// least that share of the samples do not exceed. Without samples it returns nil.
func Percentiles(samples []float64, shares ...float64) []float64 {
	if len(samples) == 0 {
		return nil
	}
	sorted := slices.Sorted(slices.Values(samples))
	picked := make([]float64, len(shares))
	for i, share := range shares {
		const slack = 1e-9 // 0.07 * 100 is a hair over 7
		rank := int(math.Ceil(share*float64(len(sorted)) - slack))
		rank = min(max(rank, 1), len(sorted))
		picked[i] = sorted[rank-1]
	}
	return picked
}

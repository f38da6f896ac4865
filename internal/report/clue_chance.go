package report

import "math"

// strong bounds the chance that any one kind of clue is claimed anywhere in a history of random failures.
// Each test's own chance is first multiplied by the number of ways in which it was tried.
const strong = 0.001

func logChoose(n, k int) float64 {
	whole, _ := math.Lgamma(float64(n + 1))
	part, _ := math.Lgamma(float64(k + 1))
	rest, _ := math.Lgamma(float64(n - k + 1))
	return whole - part - rest
}

// atLeast is the chance of so many hits in the tries. Where their chances differ, each must be their mean:
// that overstates the tail (Hoeffding, 1956), which errs toward silence.
func atLeast(hits, tries int, each float64) (chance float64) {
	if each >= 1 || float64(hits) < each*float64(tries)+1 && hits != tries || hits == 0 {
		return 1
	}
	for k := hits; k <= tries; k++ {
		chance += math.Exp(logChoose(tries, k) + float64(k)*math.Log(each) + float64(tries-k)*math.Log1p(-each))
	}
	return chance
}

// drawsAtLeast is the chance that so many of those drawn from all are among the marked.
func drawsAtLeast(hits, drawn, marked, all int) (chance float64) {
	for k := max(hits, drawn-(all-marked)); k <= min(drawn, marked); k++ {
		chance += math.Exp(logChoose(marked, k) + logChoose(all-marked, drawn-k) - logChoose(all, drawn))
	}
	return chance
}

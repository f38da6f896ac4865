package report

import "math"

// mostChance bounds the chance that any one kind of clue is given anywhere in a history of random failures.
// To keep to it, each test's own chance is first multiplied by the number of ways in which it was tried.
const mostChance = 0.001

// logChoose is the logarithm of the number of ways to choose k things from n.
func logChoose(n, k int) float64 {
	whole, _ := math.Lgamma(float64(n + 1))
	part, _ := math.Lgamma(float64(k + 1))
	rest, _ := math.Lgamma(float64(n - k + 1))
	return whole - part - rest
}

// chanceOfHits is the chance of at least so many hits in the tries, each of which has the same chance: the binomial tail.
//
// If their chances differ, pass the mean. That overstates the tail (Hoeffding, 1956), which errs towards giving no clue.
// The bound holds only from one hit above the expected number, or if all tries hit. Otherwise the result is 1.
func chanceOfHits(hits, tries int, each float64) (chance float64) {
	isUnremarkable := float64(hits) < each*float64(tries)+1 && hits != tries
	if hits == 0 || each >= 1 || isUnremarkable {
		return 1
	}
	for k := hits; k <= tries; k++ {
		chance += math.Exp(logChoose(tries, k) + float64(k)*math.Log(each) + float64(tries-k)*math.Log1p(-each))
	}
	return chance
}

// draw counts some nodes: all of them, those that are marked in some way, those that failed, and the hits, which are both.
type draw struct{ all, marked, failed, hits int }

func (d *draw) add(isMarked, hasFailed bool) {
	d.all++
	if isMarked {
		d.marked++
	}
	if hasFailed {
		d.failed++
	}
	if isMarked && hasFailed {
		d.hits++
	}
}

// chance is that of at least so many hits, had the nodes that failed been drawn at random: the hypergeometric tail.
func (d draw) chance() (chance float64) {
	unmarked := d.all - d.marked
	for k := max(d.hits, d.failed-unmarked); k <= min(d.failed, d.marked); k++ {
		chance += math.Exp(logChoose(d.marked, k) + logChoose(unmarked, d.failed-k) - logChoose(d.all, d.failed))
	}
	return chance
}

package userjobs

import "math"

// chanceOfAtLeast is that of so many events or more, where the mean is that many and they come independently.
func chanceOfAtLeast(count int, mean float64) float64 {
	fewer := 0.0
	for i := range count {
		logFactorial, _ := math.Lgamma(float64(i + 1))
		fewer += math.Exp(float64(i)*math.Log(mean) - mean - logFactorial)
	}
	return max(1-fewer, 0)
}

// MeanBounds gives the 90% confidence bounds on the mean number of failures, when so many were seen. These are the chi-squared bounds.
func MeanBounds(seen int) (low, high float64) {
	if seen > 0 {
		low = meanGiving(seen, 0.05)
	}
	return low, meanGiving(seen+1, 0.95)
}

// meanGiving finds the mean at which count events or more have that chance.
func meanGiving(count int, chance float64) float64 {
	low, high := 0.0, 2*float64(count)+10
	for range 40 {
		middle := (low + high) / 2
		if chanceOfAtLeast(count, middle) < chance {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

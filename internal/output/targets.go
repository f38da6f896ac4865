package output

import (
	"fmt"
	"slices"

	"hpcanary/results"
)

// WorstFirst sorts a copy of the targets by status.
func WorstFirst(targets []results.Result) []results.Result {
	worseFirst := func(a, b results.Result) int { return badness(b.Status) - badness(a.Status) }
	return slices.SortedStableFunc(slices.Values(targets), worseFirst)
}

// badness is higher for a worse status.
func badness(status results.Status) int { return slices.Index(results.Statuses(), status) }

// CountStatus counts the targets that have the status.
func CountStatus(status results.Status, targets []results.Result) (count int) {
	for _, target := range targets {
		if target.Status == status {
			count++
		}
	}
	return count
}

func notPassing(targets []results.Result) []results.Result {
	return slices.DeleteFunc(slices.Clone(targets), func(target results.Result) bool { return target.Status == results.Pass })
}

// passedOfAll says how many of the targets pass, as in "2/3".
func passedOfAll(targets []results.Result) string {
	if len(targets) == 0 {
		return "-"
	}
	return fmt.Sprintf("%d/%d", CountStatus(results.Pass, targets), len(targets))
}

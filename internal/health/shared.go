package health

import (
	"fmt"
	"slices"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// MergeShared gives each storage target one result, the worst that any node found,
// and adds one for the targets that no node reached.
func MergeShared(targets []results.Result) []results.Result {
	var shared []results.Result
	count := 0.0
	for _, result := range targets {
		listed, _ := result.Values.Get(results.ValueStorageTargets)
		count = max(count, listed)
		if results.ScopeOf(result) != results.ScopeStorageTarget {
			continue
		}
		at := slices.IndexFunc(shared, func(other results.Result) bool { return other.Target == result.Target })
		switch {
		case at < 0:
			shared = append(shared, result)
		case result.Status != results.Unknown && (shared[at].Status == results.Unknown || result.Status.WorseThan(shared[at].Status)):
			shared[at] = result
		}
	}
	if shared == nil && count == 0 {
		return targets
	}
	slices.SortFunc(shared, func(a, b results.Result) int { return strings.Compare(a.Target, b.Target) })
	shared = slices.DeleteFunc(shared, func(result results.Result) bool { return result.Target == results.OtherStorageTargets })
	if missing := int(count) - len(shared); missing > 0 {
		rest := fault.Result(fault.Unknown(results.ReasonUntested, "", fmt.Sprintf("%d of %g storage targets were not reached in time; raise the timeout", missing, count)))
		rest.Target = results.OtherStorageTargets
		shared = append(shared, results.WithScope(rest, results.ScopeStorageTarget))
	}
	others := slices.DeleteFunc(slices.Clone(targets), func(result results.Result) bool { return results.ScopeOf(result) == results.ScopeStorageTarget })
	return append(others, shared...)
}

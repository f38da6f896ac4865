package metrics

import (
	"iter"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/probes"
	"hpcanary/results"
)

// ownSeries gives the targets that have series of their own. A job's nodes never do: there are thousands, and each round brings others.
func ownSeries(check *probes.Check, state health.State) iter.Seq[*results.Result] {
	return func(yield func(*results.Result) bool) {
		for i := range state.Targets {
			if check.InJob || !yield(&state.Targets[i]) {
				return
			}
		}
	}
}

// measured gives the results whose measurements are current. For a job's nodes, the targets min and max stand in.
func measured(check *probes.Check, state health.State) iter.Seq[*results.Result] {
	return func(yield func(*results.Result) bool) {
		if state.Verdict.Start.IsZero() || state.Verdict.Reason == results.ReasonStale || !yield(&state.Verdict) {
			return
		}
		for target := range ownSeries(check, state) {
			if target.Reason != results.ReasonStale && !yield(target) {
				return
			}
		}
		if !check.InJob {
			return
		}
		if low, high, some := output.Extremes(state.Targets); some && yield(&low) {
			yield(&high)
		}
	}
}

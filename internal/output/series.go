package output

import (
	"iter"

	"hpcanary/internal/health"
	"hpcanary/probes"
	"hpcanary/results"
)

// mostMeasures bounds the phases or values of a result, whose names a site's command may choose.
const mostMeasures = 32

func bounded(measures results.Measures) results.Measures {
	return measures[:min(len(measures), mostMeasures)]
}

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
		if low, high, some := extremes(state.Targets); some && yield(&low) {
			yield(&high)
		}
	}
}

// extremes holds each measure's lowest and highest among the targets that were measured: those that are up, or that only miss a limit.
func extremes(targets []results.Result) (low, high results.Result, some bool) {
	low.Target, high.Target = "min", "max"
	widen := func(low, high *results.Measures, measures results.Measures) {
		for _, measure := range bounded(measures) {
			if known, has := low.Get(measure.Name); (!has && len(*low) < mostMeasures) || (has && measure.Value < known) {
				low.Set(measure.Name, measure.Value)
			}
			if known, has := high.Get(measure.Name); (!has && len(*high) < mostMeasures) || (has && measure.Value > known) {
				high.Set(measure.Name, measure.Value)
			}
		}
	}
	for _, target := range targets {
		wasMeasured := target.Status.Up() || target.Reason == results.ReasonSlow || target.Reason == results.ReasonLimit
		if !wasMeasured || results.ScopeOf(target) == results.ScopeStorageTarget {
			continue
		}
		if !some {
			low.Seconds, some = target.Seconds, true
		}
		low.Seconds, high.Seconds = min(low.Seconds, target.Seconds), max(high.Seconds, target.Seconds)
		widen(&low.Phases, &high.Phases, target.Phases)
		widen(&low.Values, &high.Values, target.Values)
		for _, value := range bounded(target.Values) {
			low.Units.Set(value.Name, target.UnitOf(value.Name))
		}
	}
	return low, high, some
}

func countOf(status results.Status, targets []results.Result) (count int) {
	for _, target := range targets {
		if target.Status == status {
			count++
		}
	}
	return count
}

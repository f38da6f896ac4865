package engine

import (
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// complete is where every result enters. It cleans the result, holds it against the limits, and says who saw it and when.
// RetryAt is the end of a back-off, through which the result stays valid, or zero.
func (r *runner) complete(result *results.Result, limits []health.Limit, started, retryAt time.Time) {
	*result = health.Clean(*result)
	r.StampUnits(result)
	health.ApplyLimits(limits, result)
	if r.runsOnTheClusterItself() {
		result.Notes.Set(results.NoteView, "inside")
	}
	result.Check = r.Name
	result.Origin = r.engine.origin
	result.Vantage = r.engine.vantage
	result.Start = started.Truncate(time.Millisecond).UTC()
	if retryAt.Before(started) {
		retryAt = started
	}
	result.ValidUntil = r.timetable.validUntil(retryAt, r.Timeout)
}

// runsOnTheClusterItself is true of a check that reaches its cluster through neither a login nor a compute element.
func (r *runner) runsOnTheClusterItself() bool {
	return r.live != nil && r.live.connection.Config.Login == nil && r.OnCluster && r.Usage.Via == ""
}

// record stores a result. Measured is false for one that was only derived from others.
func (e *engine) record(result results.Result, measured bool) {
	if e.unrecorded {
		return
	}
	if e.relabel != nil {
		for _, relabelled := range e.relabel(result) {
			e.store.Add(relabelled)
		}
		return
	}
	e.store.Add(result)
	if e.onResult != nil {
		e.onResult(result, measured)
	}
}

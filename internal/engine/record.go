package engine

import (
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// complete is where every result enters: it is cleaned, held against the limits and stamped.
func (r *runner) complete(result *results.Result, limits []health.Limit, started, retryAt time.Time) {
	*result = health.Clean(*result)
	r.StampUnits(result)
	health.Apply(limits, result)
	if r.site != nil && r.site.cluster.Config.Login == nil && r.OnCluster && r.Usage.Via == "" {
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

// record stores a result. Measured is false for one that was only derived from others.
func (e *engine) record(result results.Result, measured bool) {
	if e.unrecorded {
		return
	}
	if e.label != nil {
		for _, labelled := range e.label(result) {
			e.store.Add(labelled)
		}
		return
	}
	e.store.Add(result)
	if e.onResult != nil {
		e.onResult(result, measured)
	}
}

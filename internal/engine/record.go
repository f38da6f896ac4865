package engine

import (
	"fmt"
	"math"
	"slices"
	"time"

	"hpcanary/internal/fault"
	"hpcanary/internal/health"
	"hpcanary/internal/plaintext"
	"hpcanary/results"
)

const (
	longestMessage = 1000
	longestName    = 200
)

// complete is where every result enters: it is cleaned, held against the limits and stamped.
func (r *runner) complete(result *results.Result, limits []health.Limit, started, retryAt time.Time) {
	clean(result)
	health.Apply(limits, result)
	if r.site != nil && r.site.cluster.Config.Login == nil && r.OnCluster && r.Usage.Via == "" {
		result.Notes.Set("view", "inside")
	}
	result.Check, result.Origin, result.Vantage = r.Name, r.engine.origin, r.engine.vantage
	result.Start = started.Truncate(time.Millisecond).UTC()
	if retryAt.Before(started) {
		retryAt = started
	}
	result.ValidUntil = r.timetable.validUntil(retryAt, r.Timeout)
}

// clean makes what came from a cluster safe to store and show.
func clean(result *results.Result) {
	if !result.Status.Valid() {
		result.Finding = fault.Unknown(results.ReasonAgent, "", fmt.Sprintf("a result came with the status %q", result.Status)).Finding
	}
	result.Target, result.Phase = plaintext.Line(result.Target, longestName), plaintext.Line(result.Phase, longestName)
	result.Reason = results.Reason(plaintext.Line(string(result.Reason), longestName))
	result.Message = plaintext.Line(result.Message, longestMessage)
	for i, note := range result.Notes {
		result.Notes[i].Name, result.Notes[i].Value = plaintext.Line(note.Name, longestName), plaintext.Line(note.Value, longestMessage)
	}
	for _, measures := range []*results.Measures{&result.Phases, &result.Values} {
		unfit := func(measure results.Entry[float64]) bool {
			return math.IsNaN(measure.Value) || math.IsInf(measure.Value, 0) || measure.Name != plaintext.Line(measure.Name, longestName)
		}
		if slices.ContainsFunc(*measures, unfit) {
			*measures = slices.DeleteFunc(slices.Clone(*measures), unfit)
		}
	}
}

// record stores a result. Measured is false for one that was only derived from others.
func (e *engine) record(result results.Result, measured bool) {
	e.store.Add(result)
	if e.onResult != nil {
		e.onResult(result, measured)
	}
}

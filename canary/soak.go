package canary

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// vigil is what the nodes of a soak have said while it runs.
type vigil struct {
	// finding is nil while the beats prove nothing.
	finding *results.Finding
	reports []agent.Report
	// lead is the latest beat, which has not grown since leadAt.
	lead             float64
	leadAt, failedAt time.Time
}

func (o Order) soak() *payload.Soak {
	if len(o.Job.Tasks) == 0 {
		return nil
	}
	return o.Job.Tasks[0].Soak
}

// keepVigil tells of a node's failure at once, and lets the others go on for a little, since the
// same fault may be about to reach them. Then it ends the job.
func (l *life) keepVigil(ctx context.Context, soak *payload.Soak) *conclusion {
	var seen Outcome
	l.nextPeek = time.Now().Add(max(2*soak.Pace(), time.Second))
	if !l.collect(ctx, &seen) {
		l.vigil.finding = nil
		return nil
	}
	nodes := weighBeats(seen, soak.Pace()*3+l.order.Timeout)
	if nodes.lead > l.vigil.lead {
		l.vigil.lead = nodes.lead
		l.vigil.leadAt = time.Now()
	}
	l.vigil.finding, l.vigil.reports = nil, nil
	switch isFresh := time.Since(l.vigil.leadAt) < 3*soak.Pace()+lostAfter; {
	case nodes.failure != nil:
		l.vigil.finding, l.vigil.reports, l.vigil.failedAt = nodes.failure, nodes.reports, cmp.Or(l.vigil.failedAt, time.Now())
		if time.Since(l.vigil.failedAt) >= min(soak.For/4, 5*time.Minute) {
			return &conclusion{Finding: *nodes.failure, bySoak: true}
		}
		if !l.order.isScheduled() && l.order.Due.After(l.nextPeek) { // its first verdict is its last
			l.vigil.finding = nil
		}
	case isFresh && nodes.sound == l.job().Nodes:
		l.vigil.failedAt = time.Time{}
		l.vigil.finding = new(fault.Pass(fmt.Sprintf("%s has been sound on all its nodes for %s of %s", l.name(), formatSeconds(nodes.lead), units.FormatDuration(soak.For))))
	}
	return nil
}

func formatSeconds(seconds float64) string {
	return units.FormatWholeSeconds(time.Duration(seconds * float64(time.Second)))
}

// weighed is a soak's nodes, each with a result.
type weighed struct {
	reports []agent.Report
	// failure is the earliest.
	failure *results.Finding
	sound   int
	lead    float64
}

// weighBeats gives a result to each node that has a beat and no result of its own. One whose beat lags the
// latest by more than that has gone silent. Each counts from its own start, so no two clocks are compared.
func weighBeats(seen Outcome, lag time.Duration) (nodes weighed) {
	reported := map[string]bool{}
	for _, report := range seen.Reports {
		if len(report.Results) > 0 {
			nodes.reports, reported[report.Node], nodes.lead = append(nodes.reports, report), true, max(nodes.lead, report.Results[0].Seconds)
		}
	}
	for _, beat := range seen.beats {
		nodes.lead = max(nodes.lead, beat.Seconds)
	}
	for _, beat := range seen.beats {
		result := results.Result{Target: beat.Node, Seconds: units.Measured(beat.Seconds), Notes: beat.Notes, Finding: fault.Pass("sound so far, for " + formatSeconds(beat.Seconds))}
		if nodes.lead-beat.Seconds > lag.Seconds() {
			result.Finding = fault.Fail(
				results.ReasonNodeFail,
				results.PhaseRun,
				fmt.Sprintf("%s went silent after %s, at %s by its clock, while others went on",
					beat.Node, formatSeconds(beat.Seconds), beat.At.UTC().Format("15:04:05 UTC")),
			).Finding
		} else {
			result.Notes.Set(results.NoteOngoing, "yes")
		}
		if !reported[beat.Node] {
			nodes.reports = append(nodes.reports, agent.Report{Node: beat.Node, Task: new(0), Results: append([]results.Result{result}, beat.Broken...)})
		}
	}
	slices.SortStableFunc(nodes.reports, func(a, b agent.Report) int { return cmp.Compare(a.Results[0].Seconds, b.Results[0].Seconds) })
	for _, report := range nodes.reports {
		if report.Results[0].Status.Up() {
			nodes.sound++
		}
		for _, result := range report.Results {
			if result.Status == results.Fail && nodes.failure == nil {
				nodes.failure = &result.Finding
				nodes.failure.Message = health.Naming(result)
			}
		}
	}
	return nodes
}

// explainDeath says which node of a soak that did not reach its end went silent first. One that had
// begun has failed, whoever ended it: staying is what it tests.
func (l *life) explainDeath(ctx context.Context, soak *payload.Soak, outcome *Outcome) {
	if outcome.Job.Status.Up() || !l.proof.Started || outcome.Job.Reason == results.ReasonAgent {
		return
	}
	l.collect(ctx, outcome)
	nodes := weighBeats(*outcome, 3*soak.Pace()+time.Second)
	outcome.Reports = nodes.reports
	outcome.Job.Values.Set(results.ValueSurvivedSeconds, units.Measured(nodes.lead))
	outcome.Job.Units.Set(results.ValueSurvivedSeconds, units.Seconds)
	if outcome.Job.Reason == results.ReasonLost {
		outcome.Job.Status = results.Fail
	}
	var last payload.Beat
	var names []string
	for _, beat := range outcome.beats {
		names = append(names, beat.Node)
		if beat.Seconds > last.Seconds {
			last = beat
		}
	}
	switch how := outcome.Job.Message; {
	case nodes.failure != nil && outcome.endedBySoak:
		outcome.Job.Finding = *nodes.failure
	case nodes.failure != nil:
		outcome.Job.Finding = *nodes.failure
		outcome.Job.Message += "; then " + how
	case names != nil:
		outcome.Job.Message = fmt.Sprintf("%s %s after %s of %s, at %s by the node's clock: %s",
			hostlist.Fold(names), map[bool]string{true: "stopped together", false: "stopped"}[len(names) > 1], formatSeconds(last.Seconds), units.FormatDuration(soak.For), last.At.UTC().Format("15:04:05 UTC"), how)
		outcome.Reports = nil // none was seen to do better or worse than another
	}
}

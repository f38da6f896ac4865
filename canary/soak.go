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

// soakState is what the nodes of a soak have said while it runs. Each writes a beat, at a steady pace, to show that it is well.
type soakState struct {
	// finding is nil while the beats prove nothing.
	finding *results.Finding
	reports []agent.Report
	// longest is the most seconds that any node has run. It last grew at grewAt.
	longest float64
	grewAt  time.Time
	// failedAt is when a node's failure was first seen.
	failedAt time.Time
}

// soak returns the job's payload if that is a soak, and otherwise nil.
func (o Order) soak() *payload.Soak {
	if len(o.Job.Tasks) == 0 {
		return nil
	}
	return o.Job.Tasks[0].Soak
}

// watchSoak reports a node's failure at once. It lets the other nodes go on for a little, since the same fault
// may be about to reach them, and then ends the job.
func (j *directJob) watchSoak(ctx context.Context, soak *payload.Soak) *conclusion {
	state := &j.soak
	j.nextReportRead = time.Now().Add(max(2*soak.Pace(), time.Second))
	var soFar Outcome
	wasRead := j.collectReports(ctx, &soFar)
	state.finding = nil
	if !wasRead {
		return nil
	}
	state.reports = nil
	nodes := judgeBeats(soFar, 3*soak.Pace()+j.order.Timeout)
	if nodes.longest > state.longest {
		state.longest = nodes.longest
		state.grewAt = time.Now()
	}
	isFresh := time.Since(state.grewAt) < 2*soak.Pace()+3*time.Second // a suspended job has no new beats
	switch {
	case nodes.failure != nil:
		state.finding = nodes.failure
		state.reports = nodes.reports
		state.failedAt = cmp.Or(state.failedAt, time.Now())
		if time.Since(state.failedAt) >= min(soak.For/4, 5*time.Minute) {
			return &conclusion{Finding: *nodes.failure, bySoak: true}
		}
		// An ad-hoc run ends with its first verdict, so it holds that back while it has time to learn more.
		if !j.order.isScheduled() && j.order.Due.After(j.nextReportRead) {
			state.finding = nil
		}
	case isFresh && nodes.up == j.request().Nodes:
		state.failedAt = time.Time{}
		progress := formatSeconds(nodes.longest) + " of " + units.FormatDuration(soak.For)
		state.finding = new(fault.Pass(j.name() + " has been sound on all its nodes for " + progress))
	}
	return nil
}

// applySoakFinding puts what the nodes say in place of what the controller says, since they know better.
// A pass that their beats no longer bear out becomes unknown.
func (j *directJob) applySoakFinding() {
	switch {
	case j.soak.finding != nil:
		j.provisional = j.soak.finding
	case j.provisional != nil && j.provisional.Status == results.Pass:
		message := j.describe() + ", and not all of its nodes have been heard from lately"
		j.goOnAs(fault.Unknown(results.ReasonWaiting, results.PhaseRun, message))
	}
}

func formatSeconds(seconds float64) string { return units.FormatWholeSeconds(durationOf(seconds)) }

func formatClock(at time.Time) string { return at.UTC().Format("15:04:05 UTC") }

// soakNodes are the nodes of a soak, each with a result.
type soakNodes struct {
	// reports are in the order of how long their nodes ran, the shortest first.
	reports []agent.Report
	// failure is the earliest one, if any.
	failure *results.Finding
	up      int
	// longest is the most seconds that any node has run.
	longest float64
}

// judgeBeats gives a result to each node that has a beat and no result of its own. A node has gone silent if its beat
// lags the latest by more than mostLag. Each counts from its own start, so no two clocks are compared.
// It must lag both with and without the time that it was suspended, since nodes do not stop and resume at one instant.
func judgeBeats(seen Outcome, mostLag time.Duration) (nodes soakNodes) {
	hasResult := map[string]bool{}
	for _, report := range seen.Reports {
		if len(report.Results) > 0 {
			hasResult[report.Node] = true
			nodes.reports = append(nodes.reports, report)
			nodes.longest = max(nodes.longest, report.Results[0].Seconds)
		}
	}
	oldest := nodes.longest
	for _, beat := range seen.beats {
		nodes.longest = max(nodes.longest, beat.Seconds)
		oldest = max(oldest, beat.Seconds+beat.Suspended)
	}
	for _, beat := range seen.beats {
		if !hasResult[beat.Node] {
			lag := min(nodes.longest-beat.Seconds, oldest-beat.Seconds-beat.Suspended)
			isSilent := lag > mostLag.Seconds()
			nodes.reports = append(nodes.reports, reportOfBeat(beat, isSilent))
		}
	}
	slices.SortStableFunc(nodes.reports, func(a, b agent.Report) int {
		return cmp.Compare(a.Results[0].Seconds, b.Results[0].Seconds)
	})
	for _, report := range nodes.reports {
		if report.Results[0].Status.Up() {
			nodes.up++
		}
		for _, result := range report.Results {
			if result.Status == results.Fail && nodes.failure == nil {
				nodes.failure = &result.Finding
				nodes.failure.Message = health.MessageWithTarget(result)
			}
		}
	}
	return nodes
}

func reportOfBeat(beat payload.Heartbeat, isSilent bool) agent.Report {
	ran := formatSeconds(beat.Seconds)
	own := results.Result{Target: beat.Node, Seconds: units.Measured(beat.Seconds), Notes: beat.Notes}
	if isSilent {
		message := fmt.Sprintf("%s went silent after %s, at %s by its clock, while others went on", beat.Node, ran, formatClock(beat.At))
		own.Finding = fault.Fail(results.ReasonNodeFail, results.PhaseRun, message).Finding
	} else {
		own.Finding = fault.Pass("sound so far, for " + ran)
		own.Notes.Set(results.NoteOngoing, "yes")
	}
	return agent.Report{Node: beat.Node, Task: new(0), Results: append([]results.Result{own}, beat.Broken...)}
}

// explainSoakEnd says which node went silent first, in a soak that did not reach its end.
// A soak that had begun has then failed, whoever ended it, because lasting is what it tests.
func (j *directJob) explainSoakEnd(ctx context.Context, soak *payload.Soak, outcome *Outcome) {
	result := &outcome.Job
	if result.Status.Up() || !j.proof.Started || result.Reason == results.ReasonAgent {
		return
	}
	j.collectReports(ctx, outcome)
	nodes := judgeBeats(*outcome, 3*soak.Pace()+time.Second)
	outcome.Reports = nodes.reports
	result.Values.Set(results.ValueSurvivedSeconds, units.Measured(nodes.longest))
	result.Units.Set(results.ValueSurvivedSeconds, units.Seconds)
	if result.Reason == results.ReasonLost {
		result.Status = results.Fail
	}
	howItEnded := result.Message
	switch {
	case nodes.failure != nil && outcome.endedBySoak:
		result.Finding = *nodes.failure
	case nodes.failure != nil:
		result.Finding = *nodes.failure
		result.Message += "; then " + howItEnded
	case len(outcome.beats) > 0:
		result.Message = describeStop(outcome.beats, soak) + ": " + howItEnded
		outcome.Reports = nil // no node was seen to do better or worse than another
	}
}

// describeStop says when the nodes of a soak were last heard from, for nodes that all stopped at about the same time.
func describeStop(beats []payload.Heartbeat, soak *payload.Soak) string {
	var last payload.Heartbeat
	var nodes []string
	for _, beat := range beats {
		nodes = append(nodes, beat.Node)
		if beat.Seconds > last.Seconds {
			last = beat
		}
	}
	stopped := "stopped"
	if len(nodes) > 1 {
		stopped = "stopped together"
	}
	progress := formatSeconds(last.Seconds) + " of " + units.FormatDuration(soak.For)
	return fmt.Sprintf("%s %s after %s, at %s by the node's clock", hostlist.Fold(nodes), stopped, progress, formatClock(last.At))
}

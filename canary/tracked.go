package canary

import (
	"cmp"
	"context"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// ending is how a round left its job.
type ending int

const (
	goesOn ending = iota
	judged
	// void means that the job says nothing about the present, and a new one is needed.
	void
)

// tracked is what is kept of any job while it is followed, whichever way it went in.
type tracked struct {
	runner *Runner
	order  Order
	entry  store.Job
	// borrowed is the daemon's job as an ad-hoc run sees it: it is watched, never changed.
	borrowed bool
	// standing is the verdict while the job has not ended, and reported the last that a round gave.
	standing, reported *results.Finding
}

func (t *tracked) save() {
	if !t.borrowed {
		t.runner.store.UpdateJob(t.entry)
	}
}

func (t *tracked) stand(finding *fault.Error) *conclusion {
	t.standing = &finding.Finding
	return nil
}

// standBusy says when a canary last got through, since waiting proves nothing.
func (t *tracked) standBusy(evidence string) *conclusion {
	proven := "not yet proven"
	if last := recall[lastProof](t.runner, "proof/"+t.order.Check); !last.At.IsZero() {
		proven = "last proven " + units.FormatWholeSeconds(time.Since(last.At)) + " ago"
	}
	t.standing = new(fault.Warn(results.ReasonBusy, "busy, not down: "+evidence+", execution "+proven))
	t.standing.Phase = results.PhaseQueue
	return nil
}

// hasNews is true at the due time, and at once when a failure begins or ends.
// A scheduled round that is due says nothing until it has some evidence.
func (t *tracked) hasNews() bool {
	due := !time.Now().Before(t.order.Due)
	if t.standing == nil {
		return due && !t.order.isScheduled()
	}
	wasFailing := t.order.Aim.IsDown
	if t.reported != nil {
		wasFailing = t.reported.Status == results.Fail
	}
	changed := t.reported == nil || t.reported.Reason != t.standing.Reason || t.reported.Status != t.standing.Status
	return due || (changed && (wasFailing || t.standing.Status == results.Fail))
}

// soFar is the finding of a round that ends before its job does.
func (t *tracked) soFar(phase, doing string) results.Finding {
	finding := *cmp.Or(t.standing, &fault.Unknown(results.ReasonWaiting, phase, "time ran out with "+doing).Finding)
	if finding.Status.Up() && !t.order.isScheduled() {
		finding.Status, finding.Reason = results.Unknown, cmp.Or(finding.Reason, results.ReasonWaiting) // a one-off run was asked for proof, and has none
	}
	return finding
}

// judge ends the job with this outcome. Nobody adopts an ad-hoc job, so that is removed at once.
func (t *tracked) judge(ctx context.Context, outcome Outcome, ended bool) (Outcome, ending) {
	if t.order.isScheduled() {
		outcome.Release = func(ctx context.Context) { t.discard(ctx, ended) }
	} else {
		t.discard(ctx, ended)
	}
	return outcome, judged
}

// discard removes the job. If that fails, the journal has it for a later round.
func (t *tracked) discard(ctx context.Context, ended bool) {
	if t.borrowed && (!ended || t.runner.store.IsClaimed(store.Daemon)) {
		return
	}
	t.entry.Done, t.entry.Ended = true, ended
	if err := t.runner.remove(ctx, t.order.Timeout, t.entry); err != nil && ctx.Err() == nil {
		t.runner.log.Warn("a job could not be cleaned up yet", "check", t.order.Check, "job", t.entry.ID, "error", err)
	}
}

func (t *tracked) name() string {
	if t.entry.ID == "" {
		return "the job"
	}
	return "job " + t.entry.ID
}

// label adds the notes that every result of a job carries.
func (t *tracked) label(result *results.Result, node string) {
	for _, note := range (results.Notes{{Name: results.NoteToken, Value: t.entry.Token}, {Name: results.NoteJob, Value: t.entry.ID}, {Name: results.NoteNode, Value: node}}) {
		if note.Value != "" {
			result.Notes.Set(note.Name, note.Value)
		}
	}
}

package canary

import (
	"cmp"
	"context"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// overstay is how long a job may run past its walltime. It allows for a prologue, and for the batch system to enforce the limit.
const overstay = 3 * time.Minute

// trackedJob is what a directJob and a ceJob share. One goroutine uses it at a time.
type trackedJob struct {
	runner *Runner
	order  Order
	entry  store.Job
	// proof is what has been read so far of the lines that the job writes.
	proof agent.Proof
	// borrowed means that an ad-hoc run is watching the daemon's job, and must not change it.
	borrowed bool
	// provisional is the finding while the job has not ended. It is nil until there is evidence for one.
	provisional *results.Finding
	// reported is the provisional finding that the last round gave.
	reported *results.Finding
}

// conclusion is a reason to stop following a job. The functions that weigh a job's state return nil to go on.
type conclusion struct {
	results.Finding
	// ended means that the job needs no cancel.
	ended bool
	// void means that the job gives no verdict, and another is needed.
	void bool
	// stuck means that the job's nodes have ceased to report.
	stuck bool
	// bySoak means that the finding is the failure of a node in the job's soak.
	bySoak bool
}

// endedAs concludes a job that has left the queue.
func endedAs(why *fault.Error) *conclusion { return &conclusion{Finding: why.Finding, ended: true} }

// cancelAs concludes a job that is still in the queue.
func cancelAs(why *fault.Error) *conclusion { return &conclusion{Finding: why.Finding} }

// goOnAs sets the provisional finding, and concludes nothing.
func (t *trackedJob) goOnAs(finding *fault.Error) *conclusion {
	t.provisional = &finding.Finding
	return nil
}

// goOnAsBusy also says when a canary last got through, since waiting proves nothing.
func (t *trackedJob) goOnAsBusy(evidence string) *conclusion {
	proven := "not yet proven"
	if last := t.loadLastProof(); !last.At.IsZero() {
		proven = "last proven " + units.FormatWholeSeconds(time.Since(last.At)) + " ago"
	}
	busy := fault.Warn(results.ReasonBusy, "busy, not down: "+evidence+", execution "+proven)
	busy.Phase = results.PhaseQueue
	t.provisional = &busy
	return nil
}

func (t *trackedJob) tracking() *trackedJob { return t }

func (t *trackedJob) save() {
	if !t.borrowed {
		t.runner.store.UpdateJob(t.entry)
	}
}

// reportsWhenDue is false for a scheduled round that has no evidence yet, which says nothing until it has some.
func (t *trackedJob) reportsWhenDue() bool { return t.provisional != nil || !t.order.isScheduled() }

// hasNews reports whether the round should return before its job ends: when it is due, and at once when a failure begins or ends.
func (t *trackedJob) hasNews() bool {
	if t.order.isDue() && t.reportsWhenDue() {
		return true
	}
	if t.provisional == nil {
		return false
	}
	isFailing := t.provisional.Status == results.Fail
	if t.reported == nil {
		return isFailing || t.order.Aim.IsDown
	}
	changed := t.reported.Reason != t.provisional.Reason || t.reported.Status != t.provisional.Status
	return changed && (isFailing || t.reported.Status == results.Fail)
}

// findingSoFar is the finding of a round that ends before its job does.
func (t *trackedJob) findingSoFar(phase, doing string) results.Finding {
	if t.provisional == nil {
		return fault.Unknown(results.ReasonWaiting, phase, "time ran out with "+doing).Finding
	}
	finding := *t.provisional
	if finding.Status.Up() && !t.order.isScheduled() { // an ad-hoc run was asked for proof, and has none
		finding.Status = results.Unknown
		finding.Reason = cmp.Or(finding.Reason, results.ReasonWaiting)
	}
	return finding
}

// endWith makes the outcome the job's verdict. A scheduled job is removed once the verdict has been recorded.
// Nobody would adopt an ad-hoc job, so that is removed at once.
func (t *trackedJob) endWith(ctx context.Context, outcome Outcome, ended bool) (Outcome, ending) {
	if t.order.isScheduled() {
		outcome.Release = func(ctx context.Context) { t.discard(ctx, ended) }
	} else {
		t.discard(ctx, ended)
	}
	return outcome, judged
}

// endAsVoid removes the job without a verdict.
func (t *trackedJob) endAsVoid(ctx context.Context, ended bool) (Outcome, ending) {
	t.discard(ctx, ended)
	return Outcome{}, void
}

func (t *trackedJob) whyVoid() *fault.Error {
	return fault.Unknown(results.ReasonLost, results.PhaseSubmit, "the canary vanished without a trace")
}

// discard removes the job. If that fails, the job stays in the journal for a later round.
// A borrowed job is removed only if it has ended and there is no daemon to do it.
func (t *trackedJob) discard(ctx context.Context, ended bool) {
	if t.borrowed && (!ended || t.runner.store.IsClaimed(store.Daemon)) {
		return
	}
	t.entry.Done = true
	t.entry.Ended = ended
	err := t.runner.remove(ctx, t.order.Timeout, t.entry)
	if err != nil && ctx.Err() == nil {
		t.runner.log.Warn("a job could not be cleaned up yet", "check", t.order.Check, "job", t.entry.ID, "error", err)
	}
}

// addNotes adds the notes that every result of a job carries, as far as they are known.
func (t *trackedJob) addNotes(result *results.Result) {
	add := func(name, value string) {
		if value != "" {
			result.Notes.Set(name, value)
		}
	}
	add(results.NoteToken, t.entry.Token)
	add(results.NoteJob, t.entry.ID)
	add(results.NoteNode, t.proof.Node)
}

// lastProof is the memo of a check's last job that ran to its end. A ceJob sets only At.
type lastProof struct {
	Token string    `json:"token"`
	Text  string    `json:"text"`
	At    time.Time `json:"at"`
}

func (t *trackedJob) loadLastProof() lastProof {
	return loadMemo[lastProof](t.runner, "proof/"+t.order.Check)
}

func (t *trackedJob) saveLastProof(last lastProof) { saveMemo(t.runner, "proof/"+t.order.Check, last) }

func durationOf(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

package canary

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

const (
	// longestFollow bounds one wait on the far side, and so the life of an agent whose prober has died.
	longestFollow = 30 * time.Second
	longestProof  = 32 << 20
)

// life is one job, from its submit or adoption to its end. One goroutine uses it at a time.
type life struct {
	tracked
	// through is the login node that submitted it, if this process did.
	through remote.Node
	sick    []sickHost
	// doubt is why the submit was uncertain. wasCutOff means that a look for the job then failed too, so its login node is not to blame.
	doubt     *fault.Error
	wasCutOff bool

	text   string
	offset int64
	proof  agent.Proof
	// watched means that the proof has been read without a break, so that its lines are seen as they come.
	watched      bool
	lastRead     time.Time
	queueSeconds *float64
	// seenOpen is when this process last saw the proof without its end.
	seenOpen time.Time

	nextLook, lastLook, nextPeek time.Time
	runningSince, startSeen      time.Time
	goneSince, erroredAt         time.Time
	// lastWord is the batch system's last account of a job that left without its proof.
	lastWord string
	// ranOn is where the batch system says that it ran.
	ranOn string
	vigil vigil
	// displacedOn is the view on which it gave up its nodes.
	displacedOn *batch.Machine
}

// firstLook is how late a proof must be before the controller is asked about it.
func (o Order) firstLook() time.Duration { return min(10*time.Second, o.MaxWait/2) }

// isCurrent reports whether an end seen now happened lately, and not while nobody was looking.
func (l *life) isCurrent() bool {
	if l.order.Origin == results.Trial { // a trial counts jobs, whenever they ended
		return true
	}
	if l.proof.Ended {
		seenOpen := l.seenOpen
		if !l.borrowed { // a restart need not cost a result, but a person who asks wants one from after that
			seenOpen = latest(seenOpen, l.entry.LastAlive)
		}
		return time.Since(seenOpen).Abs() < 2*longestFollow+l.order.Timeout
	}
	return time.Since(l.entry.LastAlive) < 2*max(l.runner.cadence(), lostAfter)+l.order.Timeout
}

func (l *life) follow(ctx context.Context) (_ Outcome, how ending) {
	defer func() {
		if how == goesOn {
			l.save()
		}
	}()
	var conclusion *conclusion
	for {
		l.order.Progress(l.describe())
		gone, err := l.read(ctx, conclusion != nil)
		switch {
		case l.proof.Ended:
			l.confirmSick(ctx)
			return l.finish(ctx, l.judgeProof(), true)
		case ctx.Err() != nil:
			return l.interim(), goesOn
		case err != nil:
			l.reported = nil
			return failed(err), goesOn
		case gone:
			return l.withoutFolder(ctx)
		case conclusion != nil && conclusion.void:
			l.discard(ctx, false)
			return Outcome{}, void
		case conclusion != nil: // the proof was read once more, in case it came meanwhile
			outcome := Outcome{Job: results.Result{Finding: conclusion.Finding}, endedBySoak: conclusion.bySoak}
			l.collect(ctx, &outcome)
			return l.finish(ctx, outcome, conclusion.ended)
		}
		conclusion = l.lookIfDue(ctx)
		if l.vigil.finding != nil { // the nodes know better than the controller
			l.standing = l.vigil.finding
		} else if l.standing != nil && l.standing.Status == results.Pass {
			l.stand(fault.Unknown(results.ReasonWaiting, results.PhaseRun, l.describe()+", and not all of its nodes have been heard from lately"))
		}
		if conclusion == nil && l.hasNews() {
			l.reported = l.standing
			outcome := l.interim()
			outcome.Unfinished = l.order.isScheduled()
			return outcome, goesOn
		}
	}
}

// read waits for more of the proof, until the next thing is due.
func (l *life) read(ctx context.Context, atOnce bool) (gone bool, err error) {
	const glance = 50 * time.Millisecond
	wait := min(time.Until(l.nextLook), longestFollow)
	if !l.nextPeek.IsZero() {
		wait = min(wait, time.Until(l.nextPeek))
	}
	if l.standing != nil || !l.order.isScheduled() {
		wait = min(wait, time.Until(l.order.Due))
	}
	const longestBreak = 5 * time.Second
	l.watched = l.watched && time.Since(l.lastRead) < longestBreak
	if atOnce || !l.watched {
		wait = 0
	}
	asked := time.Now()
	reply, err := l.runner.ask(ctx, l.order.Timeout, agent.Request{
		Limit: max(wait, glance), Site: siteOf(l.entry), Follow: &agent.Follow{Token: l.entry.Token, Offset: l.offset},
	})
	if err != nil {
		return false, err
	}
	if reply.Proof == nil || len(l.text) > longestProof {
		return true, nil
	}
	if reply.Proof.Gone && !l.entry.Accepted && !l.borrowed && time.Now().Before(l.entry.MayArriveUntil) {
		process.Pause(ctx, min(max(wait, glance), 2*time.Second)) // the agent that is submitting it may not have made the folder yet
		l.watched, l.lastRead = true, time.Now()
		return false, nil
	}
	l.lastRead = time.Now()
	l.watched = l.watched && l.lastRead.Sub(asked) < wait+l.order.Timeout // this process may have been frozen
	if reply.Proof.Text != "" {
		l.offset = reply.Proof.Next
		l.absorb(l.text + reply.Proof.Text)
	}
	if !l.watched && reply.Proof.Text != "" && !l.proof.Ended {
		return l.read(ctx, true) // a long proof comes in pieces, and the next may show that it ended long ago
	}
	l.watched = true
	if !l.proof.Ended && !reply.Proof.Gone {
		l.seenOpen = l.lastRead
	}
	return reply.Proof.Gone, nil
}

func (l *life) absorb(text string) {
	hadStarted := l.proof.Started
	l.text, l.proof = text, agent.ReadProof(l.entry.Token, text)
	if l.watched {
		l.entry.LastAlive = time.Now()
	}
	if hadStarted || !l.proof.Started {
		return
	}
	if l.watched {
		l.queueSeconds = new(units.Measured(max(time.Since(l.entry.Submitted).Seconds()-l.proof.Seconds, 0)))
	}
	l.entry.Accepted = true
	l.standing = nil
	l.runningSince = time.Now()
	l.startSeen = time.Now()
	l.nextLook = time.Now().Add(10 * time.Second)
	if l.order.IsStuck != nil { // a sweep has many jobs, most of which end soon
		l.nextLook = time.Now().Add(l.runner.cadence())
		l.nextPeek = time.Now().Add(peekEvery)
	} else if soak := l.order.soak(); soak != nil {
		l.nextPeek = time.Now().Add(2 * soak.Pace())
	}
}

// vanishing explains a void job.
func (l *life) vanishing() *fault.Error {
	return cmp.Or(l.doubt, fault.Unknown(results.ReasonLost, results.PhaseSubmit, "the canary vanished without a trace"))
}

// withoutFolder handles a job whose proof file is not there.
func (l *life) withoutFolder(ctx context.Context) (Outcome, ending) {
	if last := recall[lastProof](l.runner, "proof/"+l.order.Check); last.Token == l.entry.Token {
		l.watched = false   // the memo may be old
		l.absorb(last.Text) // the daemon saw the end first, and has cleaned up
		return l.finish(ctx, l.judgeProof(), true)
	}
	if l.borrowed || !l.entry.Accepted {
		l.discard(ctx, false)
		return Outcome{}, void
	}
	return l.finish(ctx, failed(fault.Unknown(results.ReasonLost, results.PhaseRun, fmt.Sprintf(
		"the proof file of %s is gone from %s, or has outgrown all bounds; the workdir must be shared by all login nodes, and not purged", l.name(), l.entry.Workdir))), false)
}

// lastProof is a check's last job that ran to its end.
type lastProof struct {
	Token string    `json:"token"`
	Text  string    `json:"text"`
	At    time.Time `json:"at"`
}

func (l *life) finish(ctx context.Context, outcome Outcome, ended bool) (Outcome, ending) {
	current := l.isCurrent()
	if soak := l.order.soak(); soak != nil {
		l.explainDeath(ctx, soak, &outcome)
	}
	if l.proof.Ended && current && l.order.GiveUp == nil {
		remember(l.runner, "proof/"+l.order.Check, lastProof{l.entry.Token, l.text, time.Now()})
	}
	if !current {
		l.discard(ctx, ended)
		return Outcome{}, void
	}
	l.annotate(&outcome.Job)
	if outcome.Job.Status == results.Fail && outcome.Job.Phase == results.PhaseRun && l.job().Nodes == 1 {
		outcome.FailedOn = cmp.Or(l.proof.Node, l.ranOn, l.entry.NodeList)
	}
	return l.judge(ctx, outcome, ended)
}

// interim is the outcome of a round that ends before its job does.
func (l *life) interim() Outcome {
	outcome := Outcome{Job: results.Result{Finding: l.soFar(l.phase(), l.describe())}, Reports: l.vigil.reports}
	if outcome.Job.Status == results.Pass {
		outcome.Job.Notes.Set(results.NoteOngoing, "yes")
	}
	l.annotate(&outcome.Job)
	return outcome
}

func (l *life) phase() string {
	if l.proof.Started {
		return results.PhaseRun
	}
	return results.PhaseQueue
}

func (l *life) describe() string {
	switch {
	case l.proof.Started:
		return l.name() + " running on " + l.proof.Node
	case l.standing != nil && l.standing.Reason == results.ReasonBusy:
		return l.name() + " waiting behind other work"
	case !l.entry.Accepted:
		return "the submit unconfirmed"
	}
	return l.name() + " waiting"
}

// annotate adds what every result of a job carries.
func (l *life) annotate(result *results.Result) {
	if l.entry.SubmitSeconds > 0 {
		result.Phases.Set(results.PhaseSubmit, l.entry.SubmitSeconds)
	}
	if l.queueSeconds != nil {
		result.Phases.Set(results.PhaseQueue, *l.queueSeconds)
	} else if !l.proof.Started && l.entry.Accepted {
		result.Phases.Set(results.PhaseQueue, units.Elapsed(max(time.Since(l.entry.Submitted), 0)))
	}
	if l.proof.Ended {
		result.Phases.Set(results.PhaseRun, units.Elapsed(time.Duration(l.proof.Seconds*float64(time.Second))))
	}
	result.Seconds = units.Sum(result.Phases)
	if l.through != (remote.Node{}) {
		result.Notes.Set(results.NoteSubmitHost, l.through.String())
	}
	l.label(result, l.proof.Node)
}

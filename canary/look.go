package canary

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

const (
	// lostAfter allows for a network file system that is slow to show a job's last lines.
	lostAfter = 90 * time.Second
	// settleTime allows for a controller that wakes and answers a query before an earlier submit.
	settleTime = 5 * time.Second
	// recordDelay is how long Grid Engine usually takes to record a job's end.
	recordDelay = 20 * time.Second
	// overstay allows for a prologue, and for the batch system to enforce the walltime.
	overstay = 3 * time.Minute
)

// conclusion ends a job that has no proof.
type conclusion struct {
	results.Finding
	// ended means that the job needs no cancel, and void that it never existed.
	ended, void bool
	// bySoak means that the finding is the failure of a node of its soak.
	bySoak bool
}

// lookIfDue asks the controller about a job whose proof is late.
func (l *life) lookIfDue(ctx context.Context) *conclusion {
	now := time.Now()
	if stuck := l.peekIfDue(ctx); stuck != nil {
		return stuck
	}
	if !l.goneSince.IsZero() && l.entry.Accepted && !l.mayYetHear(now) {
		return l.awaitLateProof(now)
	}
	lastChance := !l.order.isScheduled() && !now.Before(l.order.Due)
	if now.Before(l.nextLook) && !lastChance {
		return nil
	}
	decisive := !l.entry.Accepted || (!l.entry.IdleSince.IsZero() && !now.Before(l.stallsAt()))
	atMaxWait := l.entry.Submitted.Add(l.order.MaxWait)
	decisive = decisive || (l.lastLook.Before(atMaxWait) && !now.Before(atMaxWait))
	recent := l.runner.cadence()
	if decisive || lastChance {
		recent = time.Second
	}
	seen, answered := l.runner.consult(ctx, question{
		topic:   "jobs/" + l.entry.BatchCluster + l.entry.Workdir,
		request: agent.Request{Limit: l.order.Timeout, Site: siteOf(l.entry), Survey: &agent.Survey{Jobs: true, Sought: l.runner.sought(l.entry)}},
		after:   latest(l.entry.Submitted.Add(l.settling()), l.lastLook, l.runningSince, now.Add(-recent)),
		urgent:  !l.order.isScheduled() && (decisive || lastChance || (l.lastLook.IsZero() && !l.proof.Started)),
	})
	if !answered {
		l.nextLook = time.Now().Add(2 * time.Second)
		return nil
	}
	found := l.learn(seen)
	l.lastLook, l.nextLook = seen.At, latest(seen.At.Add(l.runner.cadence()), time.Now().Add(time.Second))
	for _, moment := range []time.Time{atMaxWait, l.stallsAt(), l.goneSince.Add(settleTime), l.goneSince.Add(recordDelay), l.goneSince.Add(lostAfter), l.erroredAt.Add(recordDelay)} {
		if moment.After(seen.At) && moment.Before(l.nextLook) {
			l.nextLook = latest(moment, time.Now()).Add(100 * time.Millisecond)
		}
	}
	return found
}

// mayYetHear reports whether the batch system may still say how a job ended that has left its queue.
func (l *life) mayYetHear(now time.Time) bool {
	return l.runner.dialect.EndsLate && l.lastWord == "" && now.Sub(l.goneSince) < lostAfter
}

// sought lists the accepted jobs that share a view with this one, the newest first.
func (r *Runner) sought(own store.Job) (tickets []batch.Ticket) {
	entries, _ := r.entries() // without the journal, the jobs that have not ended are still listed
	for _, entry := range slices.Backward(entries) {
		if entry.ID != "" && !entry.Done && siteOf(entry) == siteOf(own) && len(tickets) < agent.MaxSought {
			tickets = append(tickets, ticketOf(entry))
		}
	}
	return tickets
}

func ticketOf(entry store.Job) batch.Ticket {
	return batch.Ticket{Name: batch.NamePrefix + entry.Token, ID: entry.ID}
}

// settling keeps a view that was taken just after the submit from standing in for the first look.
func (l *life) settling() time.Duration {
	if l.entry.Accepted {
		return l.order.firstLook() / 2
	}
	return 0
}

func latest(moments ...time.Time) time.Time { return slices.MaxFunc(moments, time.Time.Compare) }

func (l *life) stallsAt() time.Time { return l.entry.IdleSince.Add(l.order.MaxWait) }

func (l *life) learn(seen view) *conclusion {
	if seen.Fault != nil {
		if l.proof.Started { // a failed poll is not a failed job
			return l.stand(fault.Unknown(seen.Fault.Reason, results.PhaseRun, l.describe()+", and its state is not known: "+seen.Fault.Message))
		}
		seen.Fault.Phase = cmp.Or(seen.Fault.Phase, results.PhaseQueue)
		l.wasCutOff = true
		return l.stand(cmp.Or(l.doubt, seen.Fault))
	}
	at := slices.IndexFunc(seen.Jobs, func(job batch.Job) bool { return job.Name == batch.NamePrefix+l.entry.Token })
	if at < 0 {
		return l.absent(seen.At)
	}
	job := seen.Jobs[at]
	l.entry.Accepted = true
	l.entry.ID = job.ID
	l.doubt = nil
	l.goneSince = time.Time{}
	l.ranOn = cmp.Or(job.Nodes, l.ranOn)
	if job.State.Ended() {
		return l.ended(job)
	}
	l.entry.LastAlive = latest(l.entry.LastAlive, seen.At)
	defer l.save()
	if job.State == batch.JobErrored {
		return l.errored(job)
	}
	if job.State == batch.JobWaiting {
		l.runningSince = time.Time{}
		return l.waiting(job, seen)
	}
	if l.runningSince.IsZero() {
		l.runningSince = seen.At
	}
	running := time.Since(l.runningSince)
	where := l.name() + " on " + job.Nodes
	switch {
	case job.State == batch.JobStarting && running > l.order.MaxWait:
		return l.stand(fault.Fail(results.ReasonStalled, results.PhaseQueue, fmt.Sprintf("%s has waited %s for its nodes to boot", where, units.FormatWholeSeconds(running))))
	case job.State == batch.JobStarting:
		return l.stand(fault.Unknown(results.ReasonWaiting, results.PhaseQueue, where+" is waiting for its nodes to boot"))
	case !l.proof.Started && l.standing != nil && l.standing.Phase == results.PhaseQueue:
		l.runningSince = seen.At // the boot is over, and the walltime starts here
	case running > l.order.Job.Walltime+overstay:
		return &conclusion{
			Finding: fault.Fail(
				results.ReasonTimeout,
				results.PhaseRun,
				fmt.Sprintf("%s is still %s after %s, far past its walltime", where, job.Native, units.FormatWholeSeconds(running)),
			).Finding,
		}
	}
	return l.stand(fault.Unknown(results.ReasonWaiting, results.PhaseRun, where+" is running and has not finished"))
}

// absent handles a job that the batch system does not list.
func (l *life) absent(at time.Time) *conclusion {
	if l.goneSince.IsZero() {
		l.goneSince = at
	}
	if l.entry.Accepted {
		return l.awaitLateProof(at)
	}
	if at.Sub(l.goneSince) >= settleTime && at.Sub(l.entry.Submitted) >= settleTime && at.After(l.entry.MayArriveUntil) {
		return &conclusion{void: true}
	}
	return l.stand(fault.Unknown(results.ReasonWaiting, results.PhaseSubmit, "the submit got no clear answer, and the job has not shown up in the queue"))
}

func (l *life) awaitLateProof(now time.Time) *conclusion {
	l.nextLook = l.goneSince.Add(lostAfter)
	left := l.name() + cmp.Or(l.lastWord, " left the queue")
	switch {
	case now.Before(l.nextLook) && l.isCurrent():
		return l.stand(fault.Unknown(results.ReasonLost, results.PhaseRun, left+", and its proof has not arrived"))
	case l.lastWord == "": // anyone may have cancelled it
		return &conclusion{Finding: fault.Unknown(results.ReasonLost, l.phase(), left+" without its proof").Finding, ended: true}
	}
	return &conclusion{Finding: fault.Fail(results.ReasonLost, results.PhaseRun, left+", but left no proof that it ran").Finding, ended: true}
}

// ended never passes a job, whatever the batch system says of it.
func (l *life) ended(job batch.Job) *conclusion {
	node := cmp.Or(job.Nodes, l.proof.Node, "its node")
	said := job.Native
	if job.Reason != "" {
		said += ", " + job.Reason
	}
	end := func(finding *fault.Error) *conclusion { return &conclusion{Finding: finding.Finding, ended: true} }
	fail := func(reason results.Reason, what string) *conclusion {
		return end(fault.Fail(reason, results.PhaseRun, fmt.Sprintf("%s %s (%s)", l.name(), what, said)))
	}
	switch {
	case job.State == batch.JobRefused:
		return end(fault.Fail(results.ReasonRejected, results.PhaseQueue, fmt.Sprintf("%s was turned down (%s)", l.name(), said)))
	case job.State == batch.JobCancelled:
		return end(fault.Unknown(results.ReasonLost, l.phase(), fmt.Sprintf("%s was cancelled by someone else (%s)", l.name(), said)))
	case job.State == batch.JobNodeFailed:
		return fail(results.ReasonNodeFail, "lost "+node)
	case job.State == batch.JobTimedOut:
		return fail(results.ReasonTimeout, "ran out of time on "+node)
	case job.ExitCode == agent.ExitNoWorkdir:
		return fail(results.ReasonNotMounted, "could not see the workdir "+l.entry.Workdir+" on "+node)
	case job.ExitCode == agent.ExitCannotRecord:
		return fail(results.ReasonIOError, "could not write to the workdir "+l.entry.Workdir+" on "+node)
	case job.State == batch.JobKilled || job.ExitCode != 0:
		return fail(results.ReasonExit, fmt.Sprintf("ended with status %d on %s", job.ExitCode, node))
	}
	l.goneSince = time.Now()
	l.lastWord = fmt.Sprintf(" ended on %s (%s)", node, said)
	return l.awaitLateProof(l.goneSince)
}

// errored waits for a late record only where a node lacks the workdir, since then its name is the news.
func (l *life) errored(job batch.Job) *conclusion {
	node := cmp.Or(job.Nodes, l.entry.NodeList)
	l.erroredAt = cmp.Or(l.erroredAt, time.Now())
	if node == "" && strings.Contains(job.Reason, l.entry.Workdir) &&
		time.Since(l.erroredAt) < recordDelay {
		return l.stand(
			fault.Unknown(results.ReasonWaiting, results.PhaseRun, l.name()+" could not start, on a node that is not known yet: "+job.Reason),
		)
	}
	return &conclusion{Finding: fault.Fail(results.ReasonRejected, results.PhaseRun, fmt.Sprintf("%s could not start on %s (%s): %s",
		l.name(), cmp.Or(node, "its node"), job.Native, cmp.Or(job.Reason, "no reason given"))).Finding}
}

func (l *life) waiting(job batch.Job, seen view) *conclusion {
	// Not every batch system lists these.
	job.Needs.Reservation, job.Needs.Nodes = cmp.Or(job.Needs.Reservation, l.order.Job.Reservation), max(job.Needs.Nodes, l.job().Nodes)
	if l.isDisplaced(seen.Machine) || (l.entry.NodeList != "" && l.order.GiveUp == nil && job.Obstacle == batch.ForNothing) {
		l.displacedOn = seen.Machine
		return &conclusion{void: true}
	}
	waited := time.Since(l.entry.Submitted)
	wait := fmt.Sprintf("waiting %s (%s)", units.FormatWholeSeconds(waited), cmp.Or(job.Reason, "no reason given"))
	prospect := assess(job, seen.Machine, l.order.Job.Walltime)
	l.trackIdle(prospect.idle, max(job.Needs.Nodes, 1), seen.At)
	switch {
	case job.Obstacle == batch.ForNothing:
		return &conclusion{Finding: fault.Fail(results.ReasonRejected, results.PhaseQueue, l.name()+" can never start: "+job.Reason).Finding}
	case job.Obstacle == batch.ForRelease && waited >= l.order.MaxWait:
		return &conclusion{Finding: fault.Fail(results.ReasonRejected, results.PhaseQueue, l.name()+" is held: "+wait).Finding}
	case prospect.barred != "":
		return l.stand(fault.Fail(prospect.barred, results.PhaseQueue, fmt.Sprintf("%s; %s is %s", prospect.evidence, l.name(), wait)))
	case !l.entry.IdleSince.IsZero() && !seen.At.Before(l.stallsAt()):
		return l.stand(fault.Fail(results.ReasonStalled, results.PhaseQueue, fmt.Sprintf("nothing starts: %s is %s beside idle %s", l.name(), wait, l.entry.IdleNodes)))
	case prospect.working && job.Obstacle != batch.ForRelease:
		return l.standBusy(wait + ", " + prospect.evidence)
	}
	return l.stand(fault.Unknown(results.ReasonWaiting, results.PhaseQueue, fmt.Sprintf("%s is %s; %s", l.name(), wait, prospect.evidence)))
}

// trackIdle counts a stall only beside the same nodes: on a busy machine some node is always between jobs.
func (l *life) trackIdle(idle []string, needed int, at time.Time) {
	still := hostlist.Set(l.entry.IdleNodes)
	throughout := slices.DeleteFunc(slices.Clone(idle), func(node string) bool { return !still[node] })
	switch {
	case len(throughout) >= needed:
		l.entry.IdleNodes = hostlist.Fold(throughout)
	case len(idle) < needed:
		l.entry.IdleNodes = ""
		l.entry.IdleSince = time.Time{}
	case l.lastLook.IsZero() && at.Sub(l.entry.Submitted) < min(2*l.order.firstLook(), l.order.MaxWait):
		l.entry.IdleNodes = hostlist.Fold(idle)
		l.entry.IdleSince = l.entry.Submitted
	default:
		l.entry.IdleNodes = hostlist.Fold(idle)
		l.entry.IdleSince = at
	}
}

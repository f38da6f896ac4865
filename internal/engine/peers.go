package engine

import (
	"context"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/engine/peer"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/probes"
	"hpcanary/results"
)

// A check that loads the batch system is run by the first prober, by name, that can. Each prober works that out for itself,
// so where they cannot hear each other, two run it. That costs one more canary, and leaves no check untested.

// Peers is where the daemon meets the other probers.
func (d *Daemon) Peers() *peer.Group { return d.peers }

// OwnState is from the daemon's own last round of the check.
func (d *Daemon) OwnState(check string) health.State { return d.ownStateOf(check) }

// Unable lists the checks that a peer should take over, because this prober tries and cannot get through.
func (d *Daemon) Unable() (names []string) {
	for _, check := range d.runningChecks() {
		if check.isUnable.Load() {
			names = append(names, check.Name)
		}
	}
	slices.Sort(names)
	return names
}

// HearState looks at once for a fault that a peer has found, or has seen end. What that round finds tells a fault of the peer's
// path from one of the cluster.
func (d *Daemon) HearState(before, after health.State) {
	d.forgetMendedNodes(after)
	begun, ended := health.Changes(before, after)
	hasNewFault := slices.ContainsFunc(begun, results.Trouble.IsFault)
	if (!hasNewFault && len(ended) == 0) || after.At(d.clock.Now()).Verdict.Reason == results.ReasonStale {
		return
	}
	ownBegun, ownEnded := health.Changes(d.ownStateOf(after.Verdict.Check), after)
	for _, check := range d.runningChecks() {
		if check.Name != after.Verdict.Check || check.IsForOneProber() || len(ownBegun)+len(ownEnded) == 0 {
			continue
		}
		if hasNewFault {
			check.secondLookFrom.Store(new(d.clock.Now()))
		}
		check.runSoon()
	}
}

// forgetMendedNodes keeps this prober from showing a node as failed after a peer has taken over its check, and cleared it.
func (d *Daemon) forgetMendedNodes(state health.State) {
	isItsCheck := func(check *scheduled) bool { return check.Name == state.Verdict.Check && check.InJob }
	isLater := state.Verdict.Start.After(d.latestStateOf(state.Verdict.Check).Verdict.Start)
	if state.Verdict.Status.Up() && isLater && slices.ContainsFunc(d.runningChecks(), isItsCheck) {
		canary.UpdateCoverage(d.store, state.Verdict.Check, func(coverage *canary.Coverage) { coverage.ForgetMended(state) })
	}
}

// markSecondLook marks the first verdict that is up since a peer's fault was heard of, so that a run begins with it.
func (r *runner) markSecondLook(verdict *results.Result, roundBegan time.Time) {
	from := r.secondLookFrom.Load()
	if from != nil && !roundBegan.Before(*from) && r.secondLookFrom.CompareAndSwap(from, nil) && verdict.Status.Up() {
		verdict.Notes = slices.Clone(verdict.Notes)
		verdict.Notes.Set(results.NoteSecondLook, "yes")
	}
}

// stateToCarry is the latest state of a check. For one that the probers hand over, that may be a peer's, with its faults.
// A peer that cannot get through gives only the faults of targets that it had found before.
func (d *Daemon) stateToCarry(check *probes.Check) health.State {
	latest := d.latestStateOf(check.Name)
	if !check.IsForOneProber() {
		return latest
	}
	if latest.Verdict.Reason == results.ReasonStale { // it was withdrawn
		latest = health.State{}
	}
	var stopped []health.State
	for _, other := range d.peers.Peers() {
		state := other.State(check.Name)
		switch {
		case state.Verdict.Start.After(d.clock.Now().Add(health.ClockTolerance)):
		case cannotGetThrough(check, state.Verdict):
			stopped = append(stopped, state)
		default:
			latest = health.Latest(latest, state)
		}
	}
	for _, state := range stopped {
		latest = latest.WithHeldFaultsOf(state)
	}
	return latest
}

// cannotGetThrough is true of a verdict that may say more of its prober than of the cluster.
func cannotGetThrough(check *probes.Check, verdict results.Result) bool {
	isOnlyEarly := verdict.Reason == results.ReasonWaiting || verdict.Reason == results.ReasonUntested
	return (verdict.Status == results.Unknown && !isOnlyEarly) || check.MayBeOurNetwork(verdict)
}

// leavesTo names the peer that runs the check in this prober's place, or is empty.
func (s *scheduled) leavesTo() string {
	peers := s.daemon.peers.Peers()
	if len(peers) == 0 || !s.IsForOneProber() {
		return ""
	}
	now := s.daemon.clock.Now()
	at := slices.IndexFunc(peers, func(other peer.Status) bool { return s.isRunBy(other, now) })
	if at < 0 || s.daemon.store.IsTrialRunning() || s.daemon.hasWaitingJob(s.Check) { // a trial rests on this prober's own verdicts
		return ""
	}
	return peers[at].Name
}

// mustWithdrawPass is true of a blocked check whose last pass still holds. That would outvote the peer that runs it, and is blocked too.
// Its round only records that it is blocked.
func (s *scheduled) mustWithdrawPass() bool {
	return s.isBlockedNow() && s.daemon.ownStateOf(s.Name).At(s.daemon.clock.Now()).Verdict.Status.Up()
}

func (s *scheduled) isRunBy(other peer.Status, now time.Time) bool {
	hasJob := slices.ContainsFunc(other.Standing.Jobs, func(job peer.Job) bool { return job.Check == s.Name && !job.IsDone })
	comesFirst := other.Name < s.daemon.vantage
	switch {
	case other.IsAwaited:
		return true
	case slices.Contains(other.Standing.Unable, s.Name) && (!s.isBlockedNow() || !comesFirst): // or both would start when an outage ends
		return false
	case other.Answers():
		_, hasCheck := other.Standing.Checks.Get(s.Name)
		return hasCheck && (comesFirst || (hasJob && !s.isUnable.Load()))
	case other.IsGone && s.RunsOutOfTurn: // its last verdict would get no new round when an outage begins or ends
		return false
	}
	// Otherwise a silent one is given until its next round is due. The check is taken over before the last verdict runs out.
	last := other.State(s.Name).Verdict
	isDue := other.IsGone && !now.Before(last.Start.Add(s.Schedule.Interval(last.Start)))
	isRunningOut := !now.Before(last.ValidUntil.Add(-s.Timeout))
	if last.Start.IsZero() || s.Schedule.Cron != "" {
		return comesFirst && !other.IsGone
	}
	return comesFirst && !isDue && !isRunningOut
}

// watchPeers takes checks over, tells the peers which they should take, and clears up after one that has died.
func (d *Daemon) watchPeers(ctx context.Context) {
	leftovers := leftovers{daemon: d}
	for process.Pause(ctx, d.stalls.every) {
		peers := d.peers.Peers()
		for _, check := range d.runningChecks() {
			if check.IsForOneProber() && (len(peers) > 0 || check.standsBy) {
				check.reviewTurn(peers)
			}
		}
		leftovers.tend(ctx, peers)
	}
}

// reviewTurn is only for the goroutine of watchPeers.
func (s *scheduled) reviewTurn(peers []peer.Status) {
	now := s.daemon.clock.Now()
	stoodBy := s.wasLeft.Swap(false) || s.standsBy
	s.standsBy = s.leavesTo() != ""
	if !s.standsBy && (stoodBy || s.activeSince.IsZero()) {
		s.activeSince = now
	}
	if !s.standsBy && stoodBy && s.Schedule.Cron == "" && !s.hasFreshVerdict(peers, now) {
		s.log.Info("this prober runs it now")
		s.startAfter(s.timetable.offsetIn(startSpread), onSchedule)
	}

	if s.standsBy {
		s.withdrawVerdict(peers, now)
	}

	own := s.daemon.ownStateOf(s.Name).Verdict
	isStuck := now.After(s.timetable.validUntil(results.Later(own.Start, s.activeSince), s.Timeout))
	isStopped := now.Before(own.ValidUntil) && cannotGetThrough(s.Check, own) && own.Reason != results.ReasonBlocked
	isUnable := !s.standsBy && (isStuck || isStopped || s.isBlockedNow())
	if s.isUnable.Swap(isUnable) != isUnable {
		s.daemon.peers.Announce()
	}
}

// withdrawVerdict ends this prober's last verdict once a peer has got through after it. No round will replace it,
// and it would hold until it is overdue, which for a rare check is hours after an outage has ended.
func (s *scheduled) withdrawVerdict(peers []peer.Status, now time.Time) {
	s.publishing.Lock()
	defer s.publishing.Unlock()
	own := s.daemon.ownStateOf(s.Name).Verdict
	at := slices.IndexFunc(peers, func(other peer.Status) bool {
		verdict := other.State(s.Name).Verdict
		return verdict.Start.After(own.Start) && verdict.Status != results.Unknown && !s.MayBeOurNetwork(verdict)
	})
	if at < 0 || !now.Before(own.ValidUntil) || !now.After(own.Start) {
		return
	}
	verdict := results.Result{Finding: fault.Unknown(results.ReasonStale, "", "this prober has left it to "+peers[at].Name).Finding}
	s.complete(&verdict, nil, now, time.Time{})
	verdict.ValidUntil = verdict.Start
	s.makeCurrent(health.State{Verdict: verdict}, s.daemon.publish)
	s.engine.record(verdict, false)
}

// hasFreshVerdict reports whether some prober has got through within the last interval, so that the schedule's next round will do.
func (s *scheduled) hasFreshVerdict(peers []peer.Status, now time.Time) bool {
	isFresh := func(verdict results.Result) bool {
		return now.Sub(verdict.Start) < s.Schedule.Interval(now) && verdict.Status.Up()
	}
	isFreshAt := func(other peer.Status) bool { // one that is unable will soon replace its pass with an unknown
		return other.Answers() && !slices.Contains(other.Standing.Unable, s.Name) && isFresh(other.State(s.Name).Verdict)
	}
	return isFresh(s.daemon.ownStateOf(s.Name).Verdict) || slices.ContainsFunc(peers, isFreshAt)
}

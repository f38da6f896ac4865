package engine

import (
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/health"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// startReason is why a round starts. Those that are not onSchedule are extra rounds.
type startReason int

const (
	onSchedule startReason = iota
	// onChange is a full round, because something has changed that bears on the check.
	onChange
	// recheck probes again what is not up, to learn soon when a fault ends.
	recheck
)

// extraRounds is what a check keeps about the rounds between those of its schedule. The check's stateMu guards it.
type extraRounds struct {
	// planned is the timer of the next one, if there is one.
	planned       *time.Timer
	plannedReason startReason
	// missedChange means that a change came while a job was being followed, and has had no round yet.
	missedChange bool
	// lastOnChange is when the last onChange round started.
	lastOnChange time.Time
	// extraJobs are the times at which the extra jobs of the last hour ended.
	extraJobs []time.Time
	// faultySince is when the check's latest fault began.
	faultySince time.Time
	// lastAim is what its last job was aimed at.
	lastAim canary.AimKind
	// accused are the nodes that users' jobs accuse and that it has yet to test, each with the time of that.
	accused map[string]time.Time
}

// runSoon has the check run as soon as it may, because of a change.
func (s *scheduled) runSoon() { s.startAfter(0, onChange) }

// startAfter plans a round in the place of any that is planned. Only a recheck does not replace a round of another kind.
func (s *scheduled) startAfter(delay time.Duration, why startReason) {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	givesWay := why == recheck && s.planned != nil && s.plannedReason != recheck
	if s.isHalted || givesWay {
		return
	}
	s.dropPlannedLocked()
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		s.stateMu.Lock()
		if s.planned == timer {
			s.planned = nil
		}
		s.stateMu.Unlock()
		s.start(why)
	})
	s.planned = timer
	s.plannedReason = why
}

func (s *scheduled) dropPlannedLocked() {
	if s.planned != nil {
		s.planned.Stop()
		s.planned = nil
	}
}

// admit reports whether a round may start now. It plans an extra round for later if that would come too soon after the last.
func (s *scheduled) admit(why startReason) bool {
	if why == onSchedule {
		return true
	}
	isBlocked := s.isBlockedNow()
	wasBlocked := s.daemon.ownStateOf(s.Name).Verdict.Reason == results.ReasonBlocked
	if why == onChange && !s.RunsOutOfTurn { // a check that keeps to its schedule gets a round only to end its being blocked
		return wasBlocked && !isBlocked
	}
	if isBlocked { // one round is enough to record that
		return !wasBlocked
	}
	wait := s.takeTurn(why)
	if wait > 0 {
		s.startAfter(wait, why)
		return false
	}
	return true
}

func (s *scheduled) isBlockedNow() bool { return s.daemon.blockerOf(s.Check) != "" }

// takeTurn returns how long an extra round must wait. If it need not, it counts as started.
func (s *scheduled) takeTurn(why startReason) (wait time.Duration) {
	const leastBetweenChanges = 2 * time.Second
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	if s.InJob {
		wait = s.untilExtraJobLocked(why)
	}
	if why != onChange {
		return wait
	}
	wait = max(wait, time.Until(s.lastOnChange.Add(leastBetweenChanges)))
	if wait <= 0 {
		s.lastOnChange = time.Now()
	}
	return wait
}

// untilExtraJobLocked holds the check to its extra jobs an hour. Rechecks leave a few of those for changes,
// and once they have used half of their own, they spread the rest over the hour.
func (s *scheduled) untilExtraJobLocked(why startReason) time.Duration {
	const keptForChanges = 3
	s.extraJobs = slices.DeleteFunc(s.extraJobs, func(ended time.Time) bool { return time.Since(ended) >= time.Hour })
	used := len(s.extraJobs)
	allowed := s.ExtraJobsPerHour
	if why == recheck {
		allowed -= keptForChanges
	}
	switch {
	case used >= allowed:
		return time.Until(s.extraJobs[used-allowed].Add(time.Hour))
	case why == recheck && 2*used >= allowed:
		spacing := time.Hour / time.Duration(allowed)
		return time.Until(s.extraJobs[used-1].Add(spacing))
	}
	return 0
}

// obstacle is what keeps a round from probing, or nil. A check with a cron expression
// probes only at its own hours, even after it has missed one.
func (s *scheduled) obstacle(why startReason) error {
	const missed = "its last run fell in an outage of a check that it needs, and its next has yet to come"
	blocker := s.daemon.blockerOf(s.Check)
	if blocker == "" && why == onChange && s.Schedule.Cron != "" {
		return fault.Unknown(results.ReasonBlocked, "", missed)
	}
	return blockedBy(blocker)
}

// targetsToRecheck spares the targets that pass, while the check is up. It is nil for a full round.
func (s *scheduled) targetsToRecheck(why startReason, before health.State) (targets []string) {
	if why != recheck || s.InJob || !before.Verdict.Status.Up() {
		return nil
	}
	for _, target := range before.Targets {
		if target.Status != results.Pass {
			targets = append(targets, target.Target)
		}
	}
	return targets
}

// aimJob sends a job to other nodes after a new failure, to see how far it reaches, and otherwise back to the nodes that failed.
// Every second job of the schedule goes on with the rotation over the machine.
func (s *scheduled) aimJob(why startReason, before health.State) canary.Aim {
	if !s.InJob {
		return canary.Aim{}
	}
	isUp := before.Verdict.Status.Up()
	aim := s.aimAtSuspects(before)
	aim.IsExtra = why != onSchedule && s.RunsOutOfTurn
	aim.IsDown = !isUp && !before.Verdict.Start.IsZero()
	accused := s.untestedAccused()
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	switch {
	case len(accused) > 0 && isUp && why != recheck:
		aim.Suspects = append(accused, aim.Suspects...)
		aim.Sets = nil
		aim.At = canary.AtSuspects
	case len(aim.Suspects) == 0:
	case !isUp && s.Rule.Samples: // a pass on any node ends an outage
	case s.shouldTryOtherNodes(before):
		aim.At = canary.AtOthers
	case why == recheck || s.lastAim != canary.AtSuspects:
		aim.At = canary.AtSuspects
	}
	s.lastAim = aim.At
	return aim
}

// shouldTryOtherNodes reports whether no node has passed since one began to fail.
// It is false after a hang, which would leave processes stuck on each node that is tried.
func (s *scheduled) shouldTryOtherNodes(state health.State) bool {
	coverage := canary.LoadCoverage(s.engine.store, s.Name)
	return s.Rule.Samples && state.IsDegraded() && coverage.MayHaveSpread() && len(coverage.Hung) == 0
}

// planExtraRound follows each round. Before is the daemon's own state from before that round,
// and state is what the round returned, which is zero if it had nothing to add.
func (s *scheduled) planExtraRound(why startReason, before, state health.State, took time.Duration) {
	_, hasSubmitted := state.Verdict.Notes.Get(results.NoteToken)
	current := s.daemon.ownStateOf(s.Name)
	begun, ended := health.Changes(before, current)
	hasNewFault := len(begun) > 0

	s.stateMu.Lock()
	if hasSubmitted && why != onSchedule {
		s.extraJobs = append(s.extraJobs, time.Now())
	}
	if hasNewFault || s.faultySince.IsZero() {
		s.faultySince = time.Now()
	}
	faultAge := time.Since(s.faultySince)
	missedChange := s.missedChange
	s.missedChange = false
	if s.plannedReason == recheck {
		s.dropPlannedLocked()
	}
	s.stateMu.Unlock()

	wasBlocked := current.Verdict.Reason == results.ReasonBlocked
	switch {
	case s.RunsOutOfTurn && wasBlocked != s.isBlockedNow(): // a check that it needs changed during the round
		s.runSoon()
	case why == onChange && state.Verdict.Start.IsZero() && !isFaultyOrBlind(current): // its job had to be left out
		s.startAfter(time.Minute, onChange)
	case hasSubmitted && current.Verdict.Status.Up() && !health.IsOngoing(current.Verdict) && len(s.untestedAccused()) > 0:
		s.runSoon()
	case !s.InJob && !wasBlocked && mayBeComingBack(before.Verdict, current.Verdict):
		s.planRecheck(current, 0, took) // what has just come back may need a moment more to answer
	case !isFaultyOrBlind(current) && s.suspectsStep(time.Now().Add(-took-time.Second)):
		s.confirmStep()
	case wasBlocked || !isFaultyOrBlind(current): // there is nothing to probe again
	case missedChange:
		s.runSoon()
	case !s.InJob:
		s.planRecheck(current, faultAge, took)
	case hasNewFault && current.IsDegraded() && s.shouldTryOtherNodes(current):
		s.runSoon()
	case hasNewFault && begun[0].Sighting == results.Held: // hpcanary probe found it, and the daemon has yet to see it
		s.startAfter(0, recheck)
	case len(ended) > 0 && current.IsDegraded() && s.RunsOutOfTurn: // the other nodes may have been mended with this one
		s.startAfter(0, recheck)
	case !s.daemon.isWatchedElsewhere(s.Check, current.Cause()):
		s.planRecheck(current, faultAge, took)
	}
}

// suspectsStep reports whether something that was measured since then was far slower than usual, and more samples are needed to tell.
func (s *scheduled) suspectsStep(since time.Time) (isSuspected bool) {
	s.watcher.use(func(learned *baseline.Baseline) { isSuspected = learned.SuspectsStep(since) })
	return isSuspected
}

// confirmStep measures again ahead of a slow schedule. It waits long enough for a burst of others' work to pass.
func (s *scheduled) confirmStep() {
	const wait = 10 * time.Minute
	now := s.daemon.clock.Now()
	if s.RunsOutOfTurn && s.timetable.next(now).Sub(now) > 2*wait {
		s.startAfter(wait, recheck)
	}
}

// mayBeComingBack is true of the first verdict that cannot tell, after a failure or for want of an answer.
func mayBeComingBack(before, now results.Result) bool {
	isFirst := now.Status == results.Unknown && before.Status != results.Unknown
	return isFirst && (before.Status == results.Fail || now.Reason == results.ReasonUntested)
}

func isFaultyOrBlind(state health.State) bool {
	isBlind := func(trouble results.Trouble) bool {
		return trouble.Status == results.Unknown && trouble.Cause.Part == results.PartProber
	}
	return len(state.Faults()) > 0 || slices.ContainsFunc(state.Verdict.Troubles, isBlind)
}

// planRecheck probes again soon, so that the end of a fault is known closely, unless a scheduled round is near anyway.
// A fault that costs the batch system to probe, or that is only a warning, is probed less often as it ages.
func (s *scheduled) planRecheck(current health.State, faultAge, took time.Duration) {
	const slowest = 15 * time.Minute
	interval := s.WhileFailing
	if interval == 0 {
		return
	}
	isMild := current.Verdict.Status.Up() && (s.Usage.Calls > 0 || !health.HasFailed(current.Verdict))
	if s.InJob || isMild {
		interval = min(max(faultAge/10, interval), slowest)
	}
	delay := max(interval-took, interval/4)
	now := s.daemon.clock.Now()
	untilScheduled := s.timetable.next(now).Sub(now)
	if untilScheduled > delay+interval/2 {
		s.startAfter(delay, recheck)
	}
}

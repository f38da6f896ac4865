package engine

import (
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// occasion is why a round starts.
type occasion int

const (
	onSchedule occasion = iota
	// prompted is a full round, since something has changed that bears on the check.
	prompted
	// recheck looks again at what is not up.
	recheck
)

// outOfTurn is a check's rounds between those of its schedule. The state's lock guards it.
type outOfTurn struct {
	// next is the one that is planned, if any.
	next    *time.Timer
	nextWhy occasion
	// missedPrompt came while a job was being followed.
	missedPrompt bool
	lastPrompt   time.Time
	// extraJobs are when those of the last hour ended.
	extraJobs []time.Time
	// troubledSince is when its latest fault began, and lastAim what its last job was aimed at.
	troubledSince time.Time
	lastAim       canary.Mark
}

// startAfter takes the place of any start out of turn that is still to come, but a recheck gives way to the others.
func (s *scheduled) startAfter(delay time.Duration, why occasion) {
	s.state.Lock()
	defer s.state.Unlock()
	if s.halted || (why == recheck && s.next != nil && s.nextWhy != recheck) {
		return
	}
	s.dropExtra()
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		s.state.Lock()
		if s.next == timer {
			s.next = nil
		}
		s.state.Unlock()
		s.start(why)
	})
	s.next, s.nextWhy = timer, why
}

// dropExtra needs the state's lock.
func (s *scheduled) dropExtra() {
	if s.next != nil {
		s.next.Stop()
		s.next = nil
	}
}

// prompt has the check look at once, as far as it may.
func (s *scheduled) prompt() { s.startAfter(0, prompted) }

// mayStart puts off a round out of turn that would come too soon after the last.
// A check that keeps to its schedule gets one only to end its being blocked.
func (s *scheduled) mayStart(why occasion) bool {
	const leastBetweenPrompts = 2 * time.Second
	if why == onSchedule {
		return true
	}
	isBlocked := s.daemon.blockerOf(s.Check) != ""
	wasBlocked := s.daemon.stateOf(s.Name).Verdict.Reason == results.ReasonBlocked
	if !s.RunsOutOfTurn && why == prompted {
		return wasBlocked && !isBlocked
	}
	if isBlocked {
		return !wasBlocked
	}
	s.state.Lock()
	var wait time.Duration
	if s.InJob {
		wait = s.untilExtraJob(why)
	}
	if why == prompted {
		wait = max(wait, time.Until(s.lastPrompt.Add(leastBetweenPrompts)))
	}
	if why == prompted && wait <= 0 {
		s.lastPrompt = time.Now()
	}
	s.state.Unlock()
	if wait > 0 {
		s.startAfter(wait, why)
	}
	return wait <= 0
}

// untilExtraJob needs the state's lock. Rechecks leave some of the hour's jobs to prompts, and spread the second half of their own.
func (s *scheduled) untilExtraJob(why occasion) time.Duration {
	const keptForPrompts = 3
	s.extraJobs = slices.DeleteFunc(s.extraJobs, func(ended time.Time) bool { return time.Since(ended) >= time.Hour })
	used := len(s.extraJobs)
	allowed := s.ExtraJobsPerHour
	if why == recheck {
		allowed -= keptForPrompts
	}
	switch {
	case used >= allowed:
		return time.Until(s.extraJobs[used-allowed].Add(time.Hour))
	case why == recheck && 2*used >= allowed:
		return time.Until(s.extraJobs[used-1].Add(time.Hour / time.Duration(allowed)))
	}
	return 0
}

// obstacle is what keeps a round from looking. A cron expression keeps its check to its hours, even after one that it missed.
func (s *scheduled) obstacle(why occasion) error {
	blocker := s.daemon.blockerOf(s.Check)
	if blocker == "" && why == prompted && s.Schedule.Cron != "" {
		return fault.Unknown(
			results.ReasonBlocked,
			"",
			"its last run fell in an outage of a check that it needs, and its next has yet to come",
		)
	}
	return blockedBy(blocker)
}

// toRecheck spares the targets that pass, while the check is up.
func (s *scheduled) toRecheck(why occasion, before health.State) (targets []string) {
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

// aim sends a job to other nodes after a new failure, and else back to those that failed.
// Every second job of the schedule goes on with its round of the machine.
func (s *scheduled) aim(why occasion, before health.State) canary.Aim {
	if !s.InJob {
		return canary.Aim{}
	}
	aim := canary.Aim{Suspects: s.suspectsIn(before), IsExtra: why != onSchedule && s.RunsOutOfTurn}
	aim.IsDown = !before.Verdict.Start.IsZero() && !before.Verdict.Status.Up()
	s.state.Lock()
	defer s.state.Unlock()
	switch {
	case len(aim.Suspects) == 0 || (!before.Verdict.Status.Up() && s.Rule.Samples): // any pass ends an outage
	case s.maySpread(before):
		aim.At = canary.AtOthers
	case why == recheck || s.lastAim != canary.AtSuspects:
		aim.At = canary.AtSuspects
	}
	s.lastAim = aim.At
	return aim
}

// maySpread reports whether no node has passed since one began to fail.
// A hang is not followed to other nodes, where it would leave processes stuck.
func (s *scheduled) maySpread(state health.State) bool {
	ledger := canary.LoadCoverage(s.engine.store, s.Name)
	return s.Rule.Samples && state.IsDegraded() && len(ledger.Streak) > 0 && len(ledger.Hung) == 0
}

// planNext takes the daemon's own state from before a round. It follows that round, whose state is zero if it had nothing to add.
func (s *scheduled) planNext(why occasion, before, state health.State, took time.Duration) {
	_, hasSubmitted := state.Verdict.Notes.Get(results.NoteToken)
	present := s.daemon.stateOf(s.Name)
	begun, ended := health.Changes(before, present)

	s.state.Lock()
	if hasSubmitted && why != onSchedule {
		s.extraJobs = append(s.extraJobs, time.Now())
	}
	if len(begun) > 0 || s.troubledSince.IsZero() {
		s.troubledSince = time.Now()
	}
	age := time.Since(s.troubledSince)
	missedPrompt := s.missedPrompt
	s.missedPrompt = false
	if s.nextWhy == recheck {
		s.dropExtra()
	}
	s.state.Unlock()

	isBlocked := present.Verdict.Reason == results.ReasonBlocked
	isTroubled := len(present.Faults()) > 0 || slices.ContainsFunc(present.Verdict.Troubles, func(trouble results.Trouble) bool {
		return trouble.Status == results.Unknown && trouble.Cause.Part == results.PartProber
	})
	switch {
	case s.RunsOutOfTurn && isBlocked != (s.daemon.blockerOf(s.Check) != ""):
		s.prompt()
	case !isTroubled || isBlocked:
	case missedPrompt:
		s.prompt()
	case s.InJob && present.IsDegraded() && len(begun) > 0 && s.maySpread(present):
		s.prompt()
	case s.InJob && len(begun) > 0 && begun[0].Sighting == results.Held: // a probe by hand found it, and the daemon has yet to see it
		s.startAfter(0, recheck)
	case s.InJob && present.IsDegraded() && len(ended) > 0 && s.RunsOutOfTurn: // the others may have been mended with it
		s.startAfter(0, recheck)
	case s.InJob && s.daemon.isWatchedElsewhere(s.Check, present.Cause()):
	default:
		s.hasten(present, age, took)
	}
}

// hasten looks again soon, so that the end of a fault is known closely.
// What costs the batch system, or is only a warning, is looked at less as it ages.
func (s *scheduled) hasten(present health.State, age, took time.Duration) {
	const slowest = 15 * time.Minute
	pause := s.WhileFailing
	if pause == 0 {
		return
	}
	isMild := present.Verdict.Status.Up() && (s.Usage.Calls > 0 || !health.HasFailed(present.Verdict))
	if s.InJob || isMild {
		pause = min(max(age/10, pause), slowest)
	}
	now := s.daemon.clock.Now()
	if delay := max(pause-took, pause/4); s.timetable.next(now).Sub(now) > delay+pause/2 {
		s.startAfter(delay, recheck)
	}
}

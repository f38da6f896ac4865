package engine

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-co-op/gocron/v2"

	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// scheduled is a check that a daemon runs. Its trigger in gocron only says when a round is due:
// gocron's own ways of handling overlap, cancellation and shutdown all lose runs or double them.
type scheduled struct {
	*runner
	daemon  *Daemon
	trigger gocron.Job
	// ctx is that of all its rounds.
	ctx    context.Context
	cancel context.CancelFunc
	rounds sync.WaitGroup
	// lastMinute keeps a cron minute to one round. Around a step of the clock, gocron can fire it again and again.
	lastMinute atomic.Int64

	// isUnable means that a peer should take it over. Only reviewTurn uses standsBy and activeSince.
	isUnable    atomic.Bool
	standsBy    bool
	activeSince time.Time
	// wasLeft means that a round was left to a peer, since reviewTurn last looked.
	wasLeft atomic.Bool

	// stateMu guards the rest.
	stateMu  sync.Mutex
	isHalted bool
	// running counts the rounds that are under way.
	running int
	extraRounds
}

// schedule starts a check's trigger. It also plans a first round soon, if the check should not wait for that.
func (d *Daemon) schedule(check *probes.Check) (*scheduled, error) {
	s := &scheduled{runner: d.newRunner(check, d.clusters.of(check)), daemon: d}
	s.currentState = func() health.State { return d.stateToCarry(check) }
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if err := s.setTrigger(); err != nil {
		return s, fmt.Errorf("cannot schedule %s: %w", check.Name, err)
	}
	hasChanged := d.forgetIfChanged(check)
	d.mu.Lock()
	if hasChanged {
		delete(d.states, check.Name)
		delete(d.adhoc, check.Name)
	}
	last := d.states[check.Name].Verdict
	d.mu.Unlock()

	delay, isOverdue := s.timetable.catchUp(last.Start, d.clock.Now())
	hadFault := isWorthASecondLook(last) || isWorthASecondLook(d.latestStateOf(check.Name).Verdict)
	switch {
	case isOverdue || d.hasWaitingJob(check):
		s.startAfter(delay, onSchedule)
	case hadFault: // it may have ended while no daemon ran
		s.startAfter(s.timetable.offsetIn(startSpread), onChange)
	}
	return s, nil
}

func isWorthASecondLook(verdict results.Result) bool {
	return !verdict.Start.IsZero() && verdict.Status != results.Pass && verdict.Reason != results.ReasonBusy
}

// hasWaitingJob reports whether an earlier daemon left a job of the check in the queue.
func (d *Daemon) hasWaitingJob(check *probes.Check) bool {
	if !check.InJob {
		return false
	}
	journal, _ := d.store.Jobs() // the check's next round reports a journal that cannot be read
	return slices.ContainsFunc(journal, func(job store.Job) bool {
		return job.Check == check.Name && job.Origin == d.origin && !job.Done
	})
}

// setTrigger replaces any trigger that the check has. A cron expression is not given to gocron, which drops
// the hour that autumn repeats. The trigger fires each minute of UTC instead, and asks the timetable.
func (s *scheduled) setTrigger() (err error) {
	s.dropTrigger()
	scheduler := s.daemon.scheduler
	if s.Schedule.Cron != "" {
		everyMinute := gocron.CronJob("* * * * *", false)
		s.trigger, err = scheduler.NewJob(everyMinute, gocron.NewTask(s.startIfCronIsDue))
		return err
	}
	first := s.timetable.next(s.daemon.clock.Now())
	startAt := gocron.WithStartAt(gocron.WithStartDateTimePast(first))
	task := gocron.NewTask(func() { s.start(onSchedule) })
	s.trigger, err = scheduler.NewJob(gocron.DurationJob(s.Schedule.Every), task, startAt)
	return err
}

func (s *scheduled) startIfCronIsDue() {
	minute := s.daemon.clock.Now().Add(time.Second).Truncate(time.Minute)
	lastMinute := s.lastMinute.Swap(minute.Unix())
	if lastMinute == minute.Unix() {
		return
	}
	next := s.timetable.next(minute.Add(-time.Second))
	if next.Equal(minute) {
		s.start(onSchedule)
	}
}

func (s *scheduled) dropTrigger() {
	if s.trigger != nil {
		_ = s.daemon.scheduler.RemoveJob(s.trigger.ID()) // it cannot fail for a job that is there
	}
}

// start begins a round, and returns at once. A check that is following a job starts no second one.
func (s *scheduled) start(why startReason) {
	const mostOverlapping = 100
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	if s.InJob && s.running > 0 {
		s.missedChange = s.missedChange || why == onChange
		return
	}
	if s.isHalted || s.running >= mostOverlapping {
		return
	}
	s.running++
	s.rounds.Go(func() { s.run(why) })
}

// run runs a round, and more at once while its job is unfinished. Then it plans any extra round.
func (s *scheduled) run(why startReason) {
	isLeft := s.leavesTo() != "" && !s.mustWithdrawPass()
	if isLeft {
		s.wasLeft.Store(true)
	}
	if isLeft || !s.admit(why) {
		s.endRound(false)
		return
	}
	began := time.Now()
	latest := s.currentState()
	own := s.daemon.ownStateOf(s.Name)
	aim := s.aimJob(why, latest)
	for {
		round := roundDueIn(s.Schedule.Interval(time.Now()))
		round.Aim = aim
		round.Only = s.targetsToRecheck(why, latest)
		state, unfinished := s.runRound(s.ctx, round, s.obstacle(why), s.daemon.publish)
		goesOn := s.endRound(unfinished)
		if !goesOn {
			s.planExtraRound(why, own, state, time.Since(began))
			return
		}
	}
}

// endRound reports whether another round follows at once. If none does, the round no longer counts as running.
func (s *scheduled) endRound(unfinished bool) (goesOn bool) {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	if unfinished && !s.isHalted {
		return true
	}
	s.running--
	return false
}

// halt lets no more rounds start, and cancels those under way after the grace.
func (s *scheduled) halt(grace time.Duration) {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	s.isHalted = true
	s.dropPlannedLocked()
	time.AfterFunc(grace, s.cancel)
}

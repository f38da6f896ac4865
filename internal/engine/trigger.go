package engine

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-co-op/gocron/v2"

	"hpcanary/internal/health"
	"hpcanary/probes"
	"hpcanary/results"
)

// scheduled is a check with its trigger. gocron only says when: its own ways of
// handling overlap, cancellation and shutdown all lose or double runs.
type scheduled struct {
	*runner
	daemon  *Daemon
	trigger gocron.Job
	ctx     context.Context
	cancel  context.CancelFunc
	rounds  sync.WaitGroup
	// lastMinute keeps a cron minute to one round: around a clock step, gocron can fire it again and again.
	lastMinute atomic.Int64

	state   sync.Mutex
	halted  bool
	running int
	outOfTurn
}

func (d *Daemon) schedule(check *probes.Check) (*scheduled, error) {
	s := &scheduled{runner: d.newRunner(check, d.sites.of(check)), daemon: d}
	s.before = func() health.State { return d.latestOf(check.Name) }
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
	if delay, overdue := s.timetable.catchUp(last.Start, d.clock.Now()); overdue || (check.InJob && d.hasWaitingJob(check)) {
		s.startAfter(delay, onSchedule)
	} else if !last.Start.IsZero() && last.Status != results.Pass && last.Reason != results.ReasonBusy {
		// Its fault may have ended while no daemon ran.
		s.startAfter(s.timetable.offsetIn(3*time.Second), prompted)
	}
	return s, nil
}

// setTrigger has a cron schedule looked at each minute of UTC, since gocron drops the hour that autumn repeats.
func (s *scheduled) setTrigger() (err error) {
	s.dropTrigger()
	clock := s.daemon.clock
	scheduler := s.daemon.scheduler
	if s.Schedule.Cron == "" {
		s.trigger, err = scheduler.NewJob(gocron.DurationJob(s.Schedule.Every), gocron.NewTask(func() { s.start(onSchedule) }),
			gocron.WithStartAt(gocron.WithStartDateTimePast(s.timetable.next(clock.Now()))))
		return err
	}
	s.trigger, err = scheduler.NewJob(gocron.CronJob("* * * * *", false), gocron.NewTask(func() {
		minute := clock.Now().Add(time.Second).Truncate(time.Minute)
		if s.lastMinute.Swap(minute.Unix()) != minute.Unix() && s.timetable.next(minute.Add(-time.Second)).Equal(minute) {
			s.start(onSchedule)
		}
	}))
	return err
}

func (s *scheduled) dropTrigger() {
	if s.trigger != nil {
		_ = s.daemon.scheduler.RemoveJob(s.trigger.ID()) // it cannot fail for a job that is there
	}
}

func (d *Daemon) hasWaitingJob(check *probes.Check) bool {
	journal, _ := d.store.Jobs() // the check's next round reports a journal that cannot be read
	for _, job := range journal {
		if job.Check == check.Name && job.Origin == d.origin && !job.Done {
			return true
		}
	}
	return false
}

// start begins a round. A check that is following a job needs no second one.
func (s *scheduled) start(why occasion) {
	const mostOverlapping = 100
	s.state.Lock()
	defer s.state.Unlock()
	if s.InJob && s.running > 0 {
		s.missedPrompt = s.missedPrompt || why == prompted
		return
	}
	if s.halted || s.running >= mostOverlapping {
		return
	}
	s.running++
	s.rounds.Go(func() {
		if !s.mayStart(why) {
			s.goesOn(false)
			return
		}
		began := time.Now()
		before := s.daemon.latestOf(s.Name)
		own := s.daemon.stateOf(s.Name)
		aim := s.aim(why, before)
		var state health.State
		for again := true; again; again = s.goesOn(again) {
			round := roundDueIn(s.Schedule.Interval(time.Now()))
			round.Aim = aim
			round.Only = s.toRecheck(why, before)
			state, again = s.round(s.ctx, round, s.obstacle(why), s.daemon.publish)
		}
		s.planNext(why, own, state, time.Since(began))
	})
}

func (s *scheduled) goesOn(unfinished bool) bool {
	s.state.Lock()
	defer s.state.Unlock()
	if unfinished && !s.halted {
		return true
	}
	s.running--
	return false
}

// halt lets no more rounds start, and cancels those under way after the grace.
func (s *scheduled) halt(grace time.Duration) {
	s.state.Lock()
	defer s.state.Unlock()
	s.halted = true
	s.dropExtra()
	time.AfterFunc(grace, s.cancel)
}

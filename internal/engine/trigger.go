package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"hpcanary/probes"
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

	state   sync.Mutex
	halted  bool
	running int
}

func (d *Daemon) schedule(check *probes.Check) (*scheduled, error) {
	s := &scheduled{runner: d.newRunner(check, d.siteOf(check)), daemon: d}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	var err error
	if check.Schedule.Cron != "" {
		s.trigger, err = d.scheduler.NewJob(gocron.CronJob(check.Schedule.Cron, false), gocron.NewTask(s.start))
	} else {
		s.trigger, err = d.scheduler.NewJob(gocron.DurationJob(check.Schedule.Every), gocron.NewTask(s.start),
			gocron.WithStartAt(gocron.WithStartDateTimePast(s.timetable.next(time.Now()))))
	}
	if err != nil {
		return s, fmt.Errorf("cannot schedule %s: %w", check.Name, err)
	}
	d.forgetIfChanged(check)
	d.mu.Lock()
	last := d.states[check.Name].Verdict
	d.mu.Unlock()
	if delay, overdue := s.timetable.catchUp(last.Start, time.Now()); overdue || (check.InJob && d.hasWaitingJob(check)) {
		timer := time.AfterFunc(delay, s.start)
		context.AfterFunc(s.ctx, func() { timer.Stop() })
	}
	return s, nil
}

// forgetIfChanged keeps what other settings found from standing for a check's present ones.
func (d *Daemon) forgetIfChanged(check *probes.Check) {
	key := "digest/" + check.Name
	if before := d.store.Recall(key); before != nil && string(before) != check.Digest {
		d.mu.Lock()
		delete(d.states, check.Name)
		d.mu.Unlock()
		if err := d.store.ForgetLatestRounds(check.Name); err != nil {
			d.log.Warn("status may show a changed check's old result until its next round", "check", check.Name, "error", err)
		}
	}
	d.store.Remember(key, []byte(check.Digest))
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
func (s *scheduled) start() {
	const mostOverlapping = 100
	s.state.Lock()
	defer s.state.Unlock()
	if s.halted || (s.InJob && s.running > 0) || s.running >= mostOverlapping {
		return
	}
	s.running++
	s.rounds.Go(func() {
		for again := true; again; again = s.goesOn(again) {
			round := probes.Round{Due: time.Now().Add(s.Schedule.Interval(time.Now())), Progress: func(string) {}}
			_, again = s.round(s.ctx, round, s.daemon.blockerOf(s.Check), s.daemon.publish)
			if s.InJob { // these results are rare, and their jobs are gone
				s.daemon.noteFlush(s.engine.store.Flush())
			}
		}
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
	time.AfterFunc(grace, s.cancel)
}

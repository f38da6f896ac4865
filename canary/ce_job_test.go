package canary

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/ce"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// scriptedElement gives each job the state that its age calls for.
type scriptedElement struct {
	state     func(age time.Duration) batch.Job
	work      ce.Work
	submitErr error
	pollErr   func() error
	// wrongToken returns another job's proof, and cutShort a proof without its end.
	wrongToken, cutShort bool
	ignoresCancel        bool
	jobs                 map[string]time.Time
	submits              int
}

func (e *scriptedElement) Submit(_ context.Context, submission batch.Submission) (batch.Receipt, error) {
	e.submits++
	e.jobs[submission.Name] = time.Now()
	if e.submitErr != nil {
		return batch.Receipt{}, e.submitErr
	}
	return batch.Receipt{ID: fmt.Sprint(e.submits)}, nil
}

func (e *scriptedElement) Jobs(_ context.Context, sought []batch.Ticket) ([]batch.Job, error) {
	if e.pollErr != nil && e.pollErr() != nil {
		return nil, fault.Fail(results.ReasonRefused, "", "down")
	}
	submitted, exists := e.jobs[sought[0].Name]
	job := e.state(time.Since(submitted))
	job.Name = sought[0].Name
	job.ID = "1"
	if !exists || job.State == "" {
		return nil, nil
	}
	return []batch.Job{job}, nil
}

func (e *scriptedElement) Cancel(_ context.Context, jobs []batch.Job) error {
	if !e.ignoresCancel {
		delete(e.jobs, jobs[0].Name)
	}
	return nil
}

func (e *scriptedElement) Output(_ context.Context, job batch.Job) (string, error) {
	token := strings.TrimPrefix(job.Name, batch.NamePrefix)
	started := e.jobs[job.Name].Unix() + 40
	if job.State != batch.JobExited {
		return "", nil
	}
	if e.wrongToken {
		token = "0123456789abcdef"
	} else if e.cutShort {
		return "hpcanary " + token + " start c1 1\n", nil
	}
	return fmt.Sprintf("hpcanary %s start c1 %d\nhpcanary %[1]s end 0 %[3]d\n", token, started, started+5), nil
}

func (e *scriptedElement) Work(context.Context, batch.Job) (ce.Work, error) { return e.work, nil }

func healthy(age time.Duration) batch.Job {
	switch {
	case age < 10*time.Second:
		return batch.Job{State: batch.JobHandoff}
	case age < time.Minute:
		return batch.Job{State: batch.JobWaiting}
	}
	return batch.Job{State: batch.JobExited}
}

func always(job batch.Job) func(time.Duration) batch.Job {
	return func(time.Duration) batch.Job { return job }
}

// site is a runner with one scripted element, in virtual time.
type site struct {
	*testing.T
	*scriptedElement
	settings *config.Cluster
	store    *store.Store
	runner   *Runner
}

func withElement(t *testing.T, element scriptedElement, test func(*site)) {
	t.Helper()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		tokenFile := filepath.Join(dir, "token")
		if err := os.WriteFile(tokenFile, []byte("opaque"), 0o600); err != nil {
			t.Fatal(err)
		}
		state, err := store.Open(dir, slog.Default())
		if err != nil {
			t.Fatal(err)
		}
		defer state.Close()
		element.jobs = map[string]time.Time{}
		arc := &config.Element{Name: "ce", Kind: "arc", Address: "https://127.0.0.1:1/arex", TokenFile: tokenFile}
		s := &site{T: t, scriptedElement: &element, store: state, settings: &config.Cluster{Elements: []*config.Element{arc}}}
		s.restart()
		test(s)
	})
}

func (s *site) restart() {
	s.runner = NewRunner(s.settings, nil, s.store, store.Daemon, new(atomic.Int64), slog.New(slog.DiscardHandler))
	s.runner.elements[0].Element = s.scriptedElement
}

func (s *site) round() Outcome {
	outcome := s.unrecordedRound()
	if outcome.Release != nil {
		outcome.Release(s.Context())
	}
	return outcome
}

func (s *site) unrecordedRound() Outcome {
	const every = 15 * time.Minute
	return s.runner.Run(s.Context(), Order{
		Check:    "grid",
		Via:      "ce",
		Job:      agent.Job{Request: batch.Request{Nodes: 1, Walltime: time.Minute}},
		Origin:   results.Scheduled,
		MaxWait:  30 * time.Minute,
		Timeout:  time.Minute,
		Interval: every,
		Due:      time.Now().Add(every),
		Progress: func(string) {},
	})
}

// until runs rounds until one gives the wanted status, reason and phase. The rounds before it must be unknown.
func (s *site) until(want string) results.Result {
	s.Helper()
	for range 10 {
		result := s.round().Job
		got := fmt.Sprint(result.Status, " ", result.Reason, " ", result.Phase)
		if strings.HasPrefix(got, want) {
			return result
		}
		if result.Status != results.Unknown {
			s.Fatalf("want %s, got %+v", want, result.Finding)
		}
	}
	s.Fatalf("no round gave %s", want)
	return results.Result{}
}

func (s *site) expectJobs(submitted, left int) {
	s.Helper()
	journal, _ := s.store.Jobs()
	if s.submits != submitted || len(s.jobs) != left || len(journal) != left {
		s.Fatalf("want %d jobs submitted and %d left, got %d and %d, with %d in the journal",
			submitted, left, s.submits, len(s.jobs), len(journal))
	}
}

func TestEachStageIsTimedApart(t *testing.T) {
	withElement(t, scriptedElement{state: healthy}, func(s *site) {
		result := s.until("pass")
		for phase, want := range map[string]float64{"handoff": 10, "queue": 30, "run": 5, "output": 15} {
			if got, _ := result.Phases.Get(phase); got < want || got > want+6 {
				s.Errorf("%s: want about %v, got %v", phase, want, result.Phases)
			}
		}
		s.expectJobs(1, 0)
	})
}

func TestAnElementsWordIsNoPass(t *testing.T) {
	expect := func(element scriptedElement, want string) {
		t.Helper()
		withElement(t, element, func(s *site) {
			s.until(want)
			if journal, _ := s.store.Jobs(); len(journal) > 0 {
				s.Errorf("%s: the job was not removed", want)
			}
		})
	}
	expect(scriptedElement{state: healthy, cutShort: true}, "fail node_fail run")
	expect(scriptedElement{state: healthy, wrongToken: true}, "fail lost output")
	expect(scriptedElement{state: always(batch.Job{State: batch.JobExited, ExitCode: 1})}, "fail lost output")
	expect(scriptedElement{state: always(batch.Job{})}, "fail lost handoff")
	expect(scriptedElement{state: always(batch.Job{State: batch.JobErrored})}, "fail rejected")
	expect(scriptedElement{state: always(batch.Job{State: batch.JobFinishing})}, "fail stalled output")
	expect(scriptedElement{state: always(batch.Job{State: batch.JobRunning})}, "fail timeout run")
	expect(scriptedElement{state: always(batch.Job{State: batch.JobWaiting}), work: ce.Work{Whole: true}}, "fail stalled queue")
}

func TestAHeldJobFailsAndMakesWayForTheNext(t *testing.T) {
	held := batch.Job{State: batch.JobWaiting, Obstacle: batch.ForRelease}
	withElement(t, scriptedElement{state: always(held), work: ce.Work{Running: 5, Whole: true}}, func(s *site) {
		s.until("fail rejected queue")
		s.expectJobs(1, 0)
		s.state = healthy
		s.until("pass")
	})
}

func TestABusyElementKeepsOneCanaryOverARestart(t *testing.T) {
	busy := scriptedElement{state: always(batch.Job{State: batch.JobWaiting}), work: ce.Work{Running: 5, Whole: true}}
	withElement(t, busy, func(s *site) {
		for range 8 {
			s.until("warn busy")
			s.restart()
		}
		s.work = ce.Work{}
		for range 8 {
			s.until("unknown waiting")
		}
		s.expectJobs(1, 1)
	})
}

func TestAnEndThatNobodySawIsNoNews(t *testing.T) {
	withElement(t, scriptedElement{state: always(batch.Job{State: batch.JobWaiting})}, func(s *site) {
		s.round()
		time.Sleep(time.Hour)
		s.restart()
		s.state = healthy
		s.until("pass")
		s.expectJobs(2, 0)
	})
}

func TestADeadElementStaysFailedAndGetsFewJobs(t *testing.T) {
	withElement(t, scriptedElement{state: always(batch.Job{State: batch.JobHandoff}), ignoresCancel: true}, func(s *site) {
		s.until("fail stalled handoff")
		for end := time.Now().Add(24 * time.Hour); time.Now().Before(end); {
			outcome := s.round()
			if outcome.Job.Reason != results.ReasonStalled {
				s.Fatalf("the outage broke off with %+v", outcome.Job.Finding)
			}
			if !outcome.Unfinished {
				time.Sleep(15 * time.Minute)
			}
		}
		if s.submits > 8 {
			s.Errorf("%d jobs piled up in a day", s.submits)
		}
		s.state = healthy
		s.ignoresCancel = false
		s.submits = 0
		for s.round().Unfinished {
			continue
		}
		s.expectJobs(s.submits, 0)
	})
}

func TestOneFailedPollIsNoOutageAndTwoAre(t *testing.T) {
	polls := 0
	failsOnce := func() error {
		polls++
		if polls == 3 {
			return os.ErrClosed
		}
		return nil
	}
	withElement(t, scriptedElement{state: healthy, pollErr: failsOnce}, func(s *site) {
		s.until("pass")
		s.pollErr = func() error { return os.ErrClosed }
		s.until("fail refused")
		s.pollErr = nil
		s.until("pass")
		s.expectJobs(2, 0)
	})
}

func TestAnUncertainSubmitIsFoundByItsNameAndRemoved(t *testing.T) {
	uncertain := errors.Join(fault.Fail(results.ReasonTimeout, "", "no answer"), batch.ErrUncertain)
	withElement(t, scriptedElement{state: healthy, submitErr: uncertain}, func(s *site) {
		s.until("fail timeout submit")
		s.submitErr = nil
		s.until("pass")
		s.expectJobs(2, 0)
	})
}

func TestCountsThatExplainNothingAreNeitherBusyNorStalled(t *testing.T) {
	submitsFor := map[ce.Work]int{
		{Whole: true, Elsewhere: true}:                      1,
		{Whole: true, Running: 2, FreeSlots: 6, Waiting: 1}: 2,
	}
	for work, submits := range submitsFor {
		withElement(t, scriptedElement{state: always(batch.Job{State: batch.JobWaiting}), work: work}, func(s *site) {
			for range 5 {
				result := s.round().Job
				if result.Reason != results.ReasonWaiting {
					s.Fatalf("%+v gave %+v", work, result.Finding)
				}
			}
			s.expectJobs(submits, 1)
		})
	}
}

func TestAJobWhoseVerdictWasNotRecordedIsJudgedAgainAfterARestart(t *testing.T) {
	withElement(t, scriptedElement{state: healthy}, func(s *site) {
		lost := s.unrecordedRound().Job
		s.restart()
		again := s.until("pass")
		if lost.Status != results.Pass || !slices.Equal(again.Notes, lost.Notes) {
			s.Errorf("got %+v, and then %+v", lost, again)
		}
		s.expectJobs(1, 0)
	})
}

func TestAFullRouteIsBusyAndAJobThatItHoldsIsReplaced(t *testing.T) {
	unrouted := func(age time.Duration) batch.Job {
		if age > 40*time.Minute {
			return batch.Job{State: batch.JobErrored, Obstacle: batch.ForLimit}
		}
		return batch.Job{State: batch.JobHandoff, Obstacle: batch.ForLimit}
	}
	withElement(t, scriptedElement{state: unrouted, work: ce.Work{Running: 8000, Waiting: 2001, AtLimit: true}}, func(s *site) {
		for range 8 {
			s.until("warn busy")
		}
		if s.submits < 3 || len(s.jobs) != 1 {
			s.Errorf("%d jobs were submitted, and %d are left", s.submits, len(s.jobs))
		}
		s.state = healthy
		s.until("pass")
	})
	withElement(t, scriptedElement{state: unrouted, work: ce.Work{Running: 8000, Waiting: 20}}, func(s *site) {
		s.until("fail stalled handoff")
	})
}

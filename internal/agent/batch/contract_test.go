package batch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

type runFunc = func(context.Context, int, process.Command) (process.Output, error)

// contractors opens every dialect that has a server, by name, on a way to run its commands.
func contractors(t *testing.T) map[string]func(runFunc) System {
	all := map[string]func(runFunc) System{
		"arc":      func(run runFunc) System { return replayARC(t, run) },
		"htcondor": func(run runFunc) System { return replayHTCondor(t, run) },
	}
	for _, dialect := range dialects {
		if dialect.HasController {
			all[dialect.Name] = func(run runFunc) System { return dialect.Open(Host{Run: run, Workdir: "/w", User: sampleUser}) }
		}
	}
	return all
}

var sampleJob = Submission{Request: Request{Nodes: 1, Walltime: time.Minute}, Name: sampleName, Script: "#!/bin/sh\necho proof\n"}

// TestContract holds every dialect to what the life of a canary counts on.
func TestContract(t *testing.T) {
	for name, open := range contractors(t) {
		inScene := func(title string, test func(*testing.T, System, *scene)) {
			t.Run(name+"/"+title, func(t *testing.T) {
				s := openScene(t, name, title)
				test(t, open(s.run), s)
			})
		}
		inScene("waiting", testWaitingJob)
		inScene("gone", func(t *testing.T, system System, _ *scene) {
			if jobs, err := system.Jobs(t.Context(), []Ticket{{Name: sampleName, ID: "999"}}); len(jobs) > 0 || err != nil {
				t.Errorf("want no job and no error, got %+v, %v", jobs, err)
			}
		})
		inScene("refused", func(t *testing.T, system System, _ *scene) {
			if _, err := system.Submit(t.Context(), sampleJob); finding(err) != "fail rejected" || !strings.Contains(err.Error(), `"`) {
				t.Errorf("want a sure refusal that quotes the system, got %s: %v", finding(err), err)
			}
		})
		inScene("down", func(t *testing.T, system System, _ *scene) {
			_, submitErr := system.Submit(t.Context(), sampleJob)
			jobs, err := system.Jobs(t.Context(), []Ticket{{Name: sampleName, ID: "999"}})
			if submitErr == nil || err == nil || len(jobs) > 0 || errors.Is(submitErr, ErrUncertain) ||
				fault.From(submitErr).Status != results.Fail || fault.From(err).Status != results.Fail || fault.From(submitErr).Reason == results.ReasonRejected {
				t.Errorf("want two sure failures, got %s (%v) and %s (%v)", finding(submitErr), submitErr, finding(err), err)
			}
		})
		t.Run(name+"/silent", func(t *testing.T) {
			for _, silence := range []error{context.DeadlineExceeded, nil} {
				system := open(func(context.Context, int, process.Command) (process.Output, error) {
					return process.Output{Code: 137}, silence
				})
				if _, err := system.Submit(t.Context(), sampleJob); !errors.Is(err, ErrUncertain) {
					t.Errorf("a submit without an answer must be uncertain, got %v", err)
				}
				if _, err := system.Jobs(t.Context(), []Ticket{{Name: sampleName, ID: "999"}}); err == nil {
					t.Error("a query without an answer was read as an empty queue")
				}
				if err := system.Cancel(t.Context(), []Job{{ID: "999", Name: sampleName}}); err == nil {
					t.Error("a cancel without an answer was counted as done")
				}
			}
		})
	}
}

// testWaitingJob submits a job, finds it by its name alone and by its id, and cancels it.
func testWaitingJob(t *testing.T, system System, s *scene) {
	receipt, err := system.Submit(t.Context(), sampleJob)
	if err != nil || receipt.ID == "" || !strings.Contains(s.said(), sampleName) {
		t.Fatalf("got %+v, %v from %s", receipt, err, s.said())
	}
	var own []Job
	for _, ticket := range []Ticket{{Name: sampleName}, {Name: sampleName, ID: receipt.ID}} {
		jobs, err := system.Jobs(t.Context(), []Ticket{ticket})
		if slices.ContainsFunc(jobs, func(job Job) bool { return !canaryName.MatchString(job.Name) }) {
			t.Errorf("a job that is no canary was listed: %+v", jobs)
		}
		own = slices.DeleteFunc(jobs, func(job Job) bool { return job.Name != sampleName })
		if err != nil || len(own) != 1 || own[0].State != JobWaiting || own[0].ID != receipt.ID {
			t.Fatalf("by %+v: want job %s waiting, got %+v, %v", ticket, receipt.ID, own, err)
		}
	}
	s.ran = nil
	if err := system.Cancel(t.Context(), own); err != nil || !strings.Contains(s.said(), receipt.ID) {
		t.Errorf("got %v from %s", err, s.said())
	}
}

func TestAStateThatIsNotKnownHasNotEnded(t *testing.T) {
	if JobState("hibernating").Ended() {
		t.Error("a job in a newer agent's state would be neither followed nor cancelled")
	}
}

func TestTheLocalSystemHasNoJobsBeforeItsWorkdirIsMade(t *testing.T) {
	if jobs, err := localDialect.Open(Host{Workdir: t.TempDir() + "/new"}).Jobs(t.Context(), nil); len(jobs) > 0 || err != nil {
		t.Errorf("got %+v, %v", jobs, err)
	}
}

// Package contract holds the tests that every batch system and compute element must pass.
package contract

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/batch/transcript"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// Systems open a system, by the name of its transcript, on a way to run its commands.
type Systems map[string]func(*testing.T, transcript.RunFunc) batch.System

// SampleJob is the job of every transcript.
var SampleJob = batch.Submission{
	Request: batch.Request{Nodes: 1, Walltime: time.Minute},
	Name:    transcript.JobName,
	Script:  "#!/bin/sh\necho proof\n",
}

// Test holds each system to what the life of a canary counts on.
func Test(t *testing.T, systems Systems) {
	for name, open := range systems {
		inScene := func(title string, test func(*testing.T, batch.System, *transcript.Scene)) {
			t.Run(name+"/"+title, func(t *testing.T) {
				s := transcript.Open(t, name, title)
				test(t, open(t, s.Run), s)
			})
		}
		inScene("waiting", testWaitingJob)
		inScene("gone", func(t *testing.T, system batch.System, _ *transcript.Scene) {
			if jobs, err := system.Jobs(t.Context(), []batch.Ticket{{Name: transcript.JobName, ID: "999"}}); len(jobs) > 0 || err != nil {
				t.Errorf("want no job and no error, got %+v, %v", jobs, err)
			}
		})
		inScene("refused", func(t *testing.T, system batch.System, _ *transcript.Scene) {
			if _, err := system.Submit(t.Context(), SampleJob); Finding(err) != "fail rejected" || !strings.Contains(err.Error(), `"`) {
				t.Errorf("want a sure refusal that quotes the system, got %s: %v", Finding(err), err)
			}
		})
		inScene("down", func(t *testing.T, system batch.System, _ *transcript.Scene) {
			_, submitErr := system.Submit(t.Context(), SampleJob)
			jobs, err := system.Jobs(t.Context(), []batch.Ticket{{Name: transcript.JobName, ID: "999"}})
			if submitErr == nil || err == nil || len(jobs) > 0 || errors.Is(submitErr, batch.ErrUncertain) ||
				fault.From(submitErr).Status != results.Fail || fault.From(err).Status != results.Fail || fault.From(submitErr).Reason == results.ReasonRejected {
				t.Errorf("want two sure failures, got %s (%v) and %s (%v)", Finding(submitErr), submitErr, Finding(err), err)
			}
		})
		t.Run(name+"/silent", func(t *testing.T) {
			for _, silence := range []error{context.DeadlineExceeded, nil} {
				system := open(t, func(context.Context, int, process.Command) (process.Output, error) {
					return process.Output{Code: 137}, silence
				})
				if _, err := system.Submit(t.Context(), SampleJob); !errors.Is(err, batch.ErrUncertain) {
					t.Errorf("a submit without an answer must be uncertain, got %v", err)
				}
				if _, err := system.Jobs(t.Context(), []batch.Ticket{{Name: transcript.JobName, ID: "999"}}); err == nil {
					t.Error("a query without an answer was read as an empty queue")
				}
				if err := system.Cancel(t.Context(), []batch.Job{{ID: "999", Name: transcript.JobName}}); err == nil {
					t.Error("a cancel without an answer was counted as done")
				}
			}
		})
	}
}

// testWaitingJob submits a job, finds it by its name alone and by its id, and cancels it.
func testWaitingJob(t *testing.T, system batch.System, s *transcript.Scene) {
	receipt, err := system.Submit(t.Context(), SampleJob)
	if err != nil || receipt.ID == "" || !strings.Contains(s.Said(), transcript.JobName) {
		t.Fatalf("got %+v, %v from %s", receipt, err, s.Said())
	}
	var own []batch.Job
	for _, ticket := range []batch.Ticket{{Name: transcript.JobName}, {Name: transcript.JobName, ID: receipt.ID}} {
		jobs, err := system.Jobs(t.Context(), []batch.Ticket{ticket})
		if slices.ContainsFunc(jobs, func(job batch.Job) bool { return !batch.IsCanaryName(job.Name) }) {
			t.Errorf("a job that is no canary was listed: %+v", jobs)
		}
		own = slices.DeleteFunc(jobs, func(job batch.Job) bool { return job.Name != transcript.JobName })
		if err != nil || len(own) != 1 || own[0].State != batch.JobWaiting || own[0].ID != receipt.ID {
			t.Fatalf("by %+v: want job %s waiting, got %+v, %v", ticket, receipt.ID, own, err)
		}
	}
	s.Ran = nil
	if err := system.Cancel(t.Context(), own); err != nil || !strings.Contains(s.Said(), receipt.ID) {
		t.Errorf("got %v from %s", err, s.Said())
	}
}

// Fuzz changes the scenes of the transcripts. Whatever is read from one must fit into a reply,
// and only a canary may be listed, under an id that no client would take for an option.
func Fuzz(f *testing.F, systems Systems) {
	for _, name := range slices.Sorted(maps.Keys(systems)) {
		for _, body := range strings.Split(transcript.Text(f, name), "\n## ")[1:] {
			f.Add(name, body)
		}
	}
	f.Fuzz(func(t *testing.T, name, body string) {
		open := systems[name]
		played := transcript.Read(t, body)
		if open == nil {
			return
		}
		system := open(t, func(ctx context.Context, calls int, command process.Command) (process.Output, error) {
			if !played.HasAnswer(command) {
				return process.Output{}, nil
			}
			return played.Run(ctx, calls, command)
		})
		ctx := t.Context()
		receipt, _ := system.Submit(ctx, SampleJob)
		jobs, _ := system.Jobs(ctx, []batch.Ticket{{Name: transcript.JobName, ID: receipt.ID}})
		for _, job := range jobs {
			if !batch.IsCanaryName(job.Name) || job.ID == "" || job.ID[0] == '-' || strings.ContainsAny(job.ID, " \n/") || job.State == "" {
				t.Errorf("it listed %+v", job)
			}
		}
		_ = system.Cancel(ctx, jobs)
		read := []any{receipt, jobs}
		if scheduler, is := system.(batch.Scheduler); is {
			_ = scheduler.CompleteNeeds(ctx, jobs)
			machine, _ := scheduler.Machine(ctx)
			machine.Reservations, _ = scheduler.Reservations(ctx)
			groups, _ := scheduler.Groups(ctx)
			load, _ := scheduler.Load(ctx)
			read = append(read, machine, machine.NodesFor("", SampleJob.Walltime), groups, load)
		}
		if _, err := json.Marshal(read); err != nil {
			t.Error(err)
		}
	})
}

// Finding gives an error's status and reason, and says whether the submit is uncertain.
func Finding(err error) string {
	if err == nil {
		return "none"
	}
	failure := fault.From(err)
	words := []string{string(failure.Status), string(failure.Reason)}
	if errors.Is(err, batch.ErrUncertain) {
		words = append(words, "uncertain")
	}
	return strings.Join(words, " ")
}

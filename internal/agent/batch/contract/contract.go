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

// Opener opens a system whose commands are answered by run.
type Opener = func(t *testing.T, run transcript.RunFunc) batch.System

// Systems holds an Opener for each system, under the name of its transcript.
type Systems map[string]Opener

// SampleJob is the job of every transcript.
var SampleJob = batch.Submission{
	Request: batch.Request{Nodes: 1, Walltime: time.Minute},
	Name:    transcript.JobName,
	Script:  "#!/bin/sh\necho proof\n",
}

// absentJob is one that no scene has.
var absentJob = batch.Ticket{Name: transcript.JobName, ID: "999"}

// Test holds each system to what the code that follows a canary depends on.
// Each transcript needs the scenes "waiting", "gone", "refused" and "down".
func Test(t *testing.T, systems Systems) {
	for name, open := range systems {
		inScene := func(title string, test func(*testing.T, batch.System, *transcript.Scene)) {
			t.Run(name+"/"+title, func(t *testing.T) {
				scene := transcript.Open(t, name, title)
				test(t, open(t, scene.Run), scene)
			})
		}
		inScene("waiting", testWaitingJob)
		inScene("gone", testGoneJob)
		inScene("refused", testRefusedJob)
		inScene("down", testSystemDown)
		t.Run(name+"/silent", func(t *testing.T) { testNoAnswer(t, open) })
	}
}

// testWaitingJob submits a job, finds it by its name alone and by its id, and cancels it.
func testWaitingJob(t *testing.T, system batch.System, scene *transcript.Scene) {
	receipt, err := system.Submit(t.Context(), SampleJob)
	if err != nil || receipt.ID == "" || !strings.Contains(scene.Commands(), transcript.JobName) {
		t.Fatalf("got %+v, %v from %s", receipt, err, scene.Commands())
	}
	var own []batch.Job
	for _, id := range []string{"", receipt.ID} {
		ticket := batch.Ticket{Name: transcript.JobName, ID: id}
		jobs, err := system.Jobs(t.Context(), []batch.Ticket{ticket})
		if slices.ContainsFunc(jobs, func(job batch.Job) bool { return !batch.IsCanaryName(job.Name) }) {
			t.Errorf("a job that is no canary was listed: %+v", jobs)
		}
		own = slices.DeleteFunc(jobs, func(job batch.Job) bool { return job.Name != transcript.JobName })
		if err != nil || len(own) != 1 || own[0].State != batch.JobWaiting || own[0].ID != receipt.ID {
			t.Fatalf("by %+v: want job %s waiting, got %+v, %v", ticket, receipt.ID, own, err)
		}
	}
	scene.Ran = nil
	err = system.Cancel(t.Context(), own)
	if err != nil || !strings.Contains(scene.Commands(), receipt.ID) {
		t.Errorf("got %v from %s", err, scene.Commands())
	}
}

func testGoneJob(t *testing.T, system batch.System, _ *transcript.Scene) {
	jobs, err := system.Jobs(t.Context(), []batch.Ticket{absentJob})
	if len(jobs) > 0 || err != nil {
		t.Errorf("want no job and no error, got %+v, %v", jobs, err)
	}
}

func testRefusedJob(t *testing.T, system batch.System, _ *transcript.Scene) {
	_, err := system.Submit(t.Context(), SampleJob)
	if Finding(err) != "fail rejected" || !strings.Contains(err.Error(), `"`) {
		t.Errorf("want a sure refusal that quotes the system, got %s: %v", Finding(err), err)
	}
}

func testSystemDown(t *testing.T, system batch.System, _ *transcript.Scene) {
	isFailure := func(err error) bool { return err != nil && fault.From(err).Status == results.Fail }
	_, err := system.Submit(t.Context(), SampleJob)
	if !isFailure(err) || errors.Is(err, batch.ErrUncertain) || fault.From(err).Reason == results.ReasonRejected {
		t.Errorf("want a submit that surely failed and was no refusal, got %s: %v", Finding(err), err)
	}
	jobs, err := system.Jobs(t.Context(), []batch.Ticket{absentJob})
	if !isFailure(err) || len(jobs) > 0 {
		t.Errorf("want a query that failed, got %+v and %s: %v", jobs, Finding(err), err)
	}
}

// testNoAnswer has every command end without a word: first at its deadline, and then by a signal.
func testNoAnswer(t *testing.T, open Opener) {
	for _, runErr := range []error{context.DeadlineExceeded, nil} {
		system := open(t, func(context.Context, int, process.Command) (process.Output, error) {
			return process.Output{Code: 137}, runErr
		})
		if _, err := system.Submit(t.Context(), SampleJob); !errors.Is(err, batch.ErrUncertain) {
			t.Errorf("a submit without an answer must be uncertain, got %v", err)
		}
		if _, err := system.Jobs(t.Context(), []batch.Ticket{absentJob}); err == nil {
			t.Error("a query without an answer was read as an empty queue")
		}
		if err := system.Cancel(t.Context(), []batch.Job{{ID: absentJob.ID, Name: absentJob.Name}}); err == nil {
			t.Error("a cancel without an answer was counted as done")
		}
	}
}

// answers is all that Fuzz reads from a system.
type answers struct {
	Receipt batch.Receipt
	Jobs    []batch.Job
	Machine batch.Machine
	Nodes   []batch.Node
	Load    batch.Load
}

// Fuzz mutates the scenes of the transcripts. Whatever is read from one must be possible to send as JSON,
// and only a canary may be listed, under an id that no client would take for an option.
func Fuzz(f *testing.F, systems Systems) {
	for _, name := range slices.Sorted(maps.Keys(systems)) {
		scenes := strings.Split(transcript.Text(f, name), "\n## ")
		for _, body := range scenes[1:] {
			f.Add(name, body)
		}
	}
	f.Fuzz(func(t *testing.T, name, body string) {
		open, known := systems[name]
		if !known {
			return
		}
		scene := transcript.Read(t, body)
		system := open(t, func(ctx context.Context, calls int, command process.Command) (process.Output, error) {
			if !scene.HasAnswer(command) {
				return process.Output{}, nil
			}
			return scene.Run(ctx, calls, command)
		})
		read := askEverything(t.Context(), system)
		for _, job := range read.Jobs {
			idIsSafe := job.ID != "" && job.ID[0] != '-' && !strings.ContainsAny(job.ID, " \n/")
			if !batch.IsCanaryName(job.Name) || !idIsSafe || job.State == "" {
				t.Errorf("it listed %+v", job)
			}
		}
		if _, err := json.Marshal(read); err != nil {
			t.Error(err)
		}
	})
}

// askEverything calls each method once. It ignores errors, which are the right answer to most of a fuzzer's input.
func askEverything(ctx context.Context, system batch.System) answers {
	var read answers
	read.Receipt, _ = system.Submit(ctx, SampleJob)
	read.Jobs, _ = system.Jobs(ctx, []batch.Ticket{{Name: transcript.JobName, ID: read.Receipt.ID}})
	_ = system.Cancel(ctx, read.Jobs)
	scheduler, isScheduler := system.(batch.Scheduler)
	if !isScheduler {
		return read
	}
	_ = scheduler.CompleteNeeds(ctx, read.Jobs)
	read.Machine, _ = scheduler.Machine(ctx)
	read.Machine.Reservations, _ = scheduler.Reservations(ctx)
	read.Machine.Topology, _ = scheduler.Topology(ctx, read.Machine)
	read.Nodes = read.Machine.NodesFor("", SampleJob.Walltime)
	read.Load, _ = scheduler.Load(ctx)
	return read
}

// Finding sums up an error as its status and reason, as in "fail rejected". It adds "uncertain" if the job may exist.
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

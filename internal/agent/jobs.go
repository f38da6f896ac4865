package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"hpcanary/internal/batch"
	"hpcanary/internal/fault"
	"hpcanary/internal/payload"
	"hpcanary/internal/process"
	"hpcanary/results"
)

func (s *server) dialect() (batch.Dialect, error) {
	dialect, known := batch.Find(s.Site.Batch)
	if !known {
		return dialect, fmt.Errorf("the agent does not know the batch system %q", s.Site.Batch)
	}
	return dialect, nil
}

func (s *server) openBatch(ctx context.Context) (batch.System, error) {
	dialect, err := s.dialect()
	if err != nil {
		return nil, err
	}
	env, err := environmentWith(ctx, dialect.Client, s.Site.Setup)
	if err != nil {
		return nil, err
	}
	env = env.without(dialect.Disturbs)
	run := func(ctx context.Context, calls int, command process.Command) (process.Output, error) {
		path, found := env.find(command.Path)
		if !found {
			return process.Output{}, fault.Unknown(results.ReasonAgent, "", command.Path+" is not on PATH")
		}
		s.calls.Add(int32(calls))
		command.Path, command.Env = path, slices.Concat(env, command.Env)
		return process.Run(ctx, command)
	}
	return dialect.Open(batch.Host{Run: run, Workdir: s.Site.Workdir, Cluster: s.Site.BatchCluster}), nil
}

func (s *server) folder(token string) string {
	return filepath.Join(s.Site.Workdir, batch.NamePrefix+token)
}

func (s *server) ready(ctx context.Context) error {
	system, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	return system.Ready(ctx)
}

func (s *server) submit(ctx context.Context, reply *Reply) error {
	dialect, err := s.dialect()
	if err != nil {
		return err
	}
	if _, err := dialect.ReadArgs(s.Submit.Request); err != nil {
		return err
	}
	system, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	folder := s.folder(s.Submit.Token)
	if err := os.MkdirAll(s.Site.Workdir, 0o700); err != nil {
		return workdirFault(err)
	}
	// The folder is made only once, so one token never becomes two jobs.
	if err := os.Mkdir(folder, 0o700); errors.Is(err, fs.ErrExist) {
		return errors.Join(errors.New("a job with this token was already submitted"), batch.ErrUncertain)
	} else if err != nil {
		return workdirFault(err)
	}
	script, err := s.Submit.prepare(folder, dialect, s.policy.logPath())
	if err == nil {
		var receipt batch.Receipt
		if receipt, err = system.Submit(ctx, batch.Submission{Request: s.Submit.Request, Name: filepath.Base(folder), Script: script}); err == nil {
			reply.Receipt = &receipt
		}
	}
	if err != nil && !errors.Is(err, batch.ErrUncertain) {
		_ = os.RemoveAll(folder) // the first error is the one to report
	}
	return err
}

func workdirFault(err error) error {
	failure := payload.FileFault(err, "submit")
	failure.Message = "the workdir is not usable: " + failure.Message
	if errors.Is(err, fs.ErrPermission) {
		failure.Status, failure.Reason = results.Unknown, results.ReasonAgent
		failure.Message += "; set workdir to a folder that the account may write"
	}
	return failure
}

// prepare creates every file that the job will write or read, because a network
// file system caches a file's absence, and returns the job's script.
func (j *Job) prepare(folder string, dialect batch.Dialect, log string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	order, err := json.Marshal(taskOrder{Token: j.Token, Nodes: j.Nodes, Loopback: dialect.SingleHost, Task: j.Task, Log: log})
	if err != nil {
		return "", err
	}
	create := func(path, content string) {
		if err == nil {
			err = os.WriteFile(path, []byte(content), 0o600)
		}
	}
	create(filepath.Join(folder, proofFile), "")
	if j.hasStep() {
		create(filepath.Join(folder, stepFile), j.stepScript(folder, self, dialect))
		create(filepath.Join(folder, orderFile), string(order))
		for rank := range j.Reporters() {
			create(filepath.Join(folder, fmt.Sprint(reportFile, rank)), "")
			if j.Task != nil && j.Task.Fabric != nil && rank%2 == 0 {
				create(payload.ListenerFile(folder, rank), "")
			}
		}
	}
	if err != nil {
		return "", workdirFault(err)
	}
	return j.script(folder, dialect), nil
}

// follow opens the file afresh for each look, which is what makes NFS check it.
func (s *server) follow(ctx context.Context, reply *Reply) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.hangup, stop)()
	reply.Proof = &ProofPart{Next: s.Follow.Offset}
	for pause := 10 * time.Millisecond; ; pause = min(pause+pause/8, 500*time.Millisecond) {
		text, err := readLines(s.Site.Workdir, filepath.Join(batch.NamePrefix+s.Follow.Token, proofFile), s.Follow.Offset)
		if errors.Is(err, fs.ErrNotExist) {
			reply.Proof.Gone = true
			return nil
		}
		if err != nil {
			return payload.FileFault(err, "run")
		}
		reply.Proof.Text, reply.Proof.Next = string(text), s.Follow.Offset+int64(len(text))
		if len(text) > 0 || !process.Pause(ctx, pause) {
			return nil
		}
	}
}

// readLines leaves a line that is still being written for the next time.
func readLines(workdir, name string, offset int64) ([]byte, error) {
	const most = 1 << 20
	file, err := os.OpenInRoot(workdir, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, offset, most))
	if end := bytes.LastIndexByte(text, '\n') + 1; end > 0 || len(text) < most {
		text = text[:end]
	}
	return text, err
}

func (s *server) survey(ctx context.Context, reply *Reply) error {
	system, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	switch {
	case s.Survey.Load:
		load, err := system.Load(ctx)
		reply.Load = &load
		return err
	case s.Survey.Machine:
		machine, err := system.Machine(ctx)
		reply.Machine = &machine
		return err
	}
	reply.Jobs, err = system.Jobs(ctx)
	if err != nil || !slices.ContainsFunc(reply.Jobs, func(job batch.Job) bool { return job.State == batch.JobWaiting }) {
		return err
	}
	machine, err := system.Machine(ctx)
	if err == nil {
		reply.Machine = &machine
		machine.Reservations, err = system.Reservations(ctx)
	}
	// What a job excludes matters only beside nodes that are free, as those of its reservation may be.
	anyFree := slices.ContainsFunc(machine.NodeSets, func(set batch.NodeSet) bool { return set.State.Free() })
	if err == nil && slices.ContainsFunc(reply.Jobs, func(job batch.Job) bool {
		return job.State == batch.JobWaiting && job.Needs.Partial && (anyFree || job.Needs.Reservation != "")
	}) {
		err = system.CompleteNeeds(ctx, reply.Jobs)
	}
	if err != nil && fault.From(err).Status == results.Fail {
		return err
	}
	return nil // a site may hide its nodes or reservations, and the jobs are still worth having
}

func (s *server) remove(ctx context.Context) error {
	// A policy counts jobs by their folders, so none may outlive its own.
	if s.Remove.Cancel || (s.policy != nil && slices.ContainsFunc(s.Remove.Tokens, s.isUnfinished)) {
		if err := s.cancel(ctx); err != nil {
			return err
		}
	}
	var failures []error
	for _, token := range s.Remove.Tokens {
		err := os.RemoveAll(s.folder(token))
		// A job on its way out may still hold or write a file.
		for tries := 0; err != nil && tries < 10 && process.Pause(ctx, 100*time.Millisecond); tries++ {
			err = os.RemoveAll(s.folder(token))
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func (s *server) isUnfinished(token string) bool {
	text, err := os.ReadFile(filepath.Join(s.folder(token), proofFile))
	return err == nil && !ReadProof(token, string(text)).Ended
}

// cancel finds the jobs by name, so that an id that now belongs to another job is never hit.
func (s *server) cancel(ctx context.Context) error {
	system, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	jobs, err := system.Jobs(ctx)
	jobs = slices.DeleteFunc(jobs, func(job batch.Job) bool {
		return job.State.Ended() || !slices.Contains(s.Remove.Tokens, job.Name[len(batch.NamePrefix):])
	})
	if err != nil || len(jobs) == 0 {
		return err
	}
	return system.Cancel(ctx, jobs)
}

package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

func (s *server) dialect() (batch.Dialect, error) {
	dialect, known := batch.Find(s.Site.Batch)
	if !known {
		return dialect, fmt.Errorf("the agent does not know the batch system %q", s.Site.Batch)
	}
	return dialect, nil
}

func (s *server) openBatch(ctx context.Context) (batch.Scheduler, environment, error) {
	dialect, err := s.dialect()
	if err != nil {
		return nil, nil, err
	}
	env, err := environmentWith(ctx, dialect.Client, s.Site.Setup)
	if err != nil {
		return nil, nil, err
	}
	env = env.without(dialect.Disturbs)
	return dialect.Open(s.batchHost(env)), env, nil
}

func (s *server) batchHost(env environment) batch.Host {
	run := func(ctx context.Context, calls int, command process.Command) (process.Output, error) {
		path, found := env.find(command.Path)
		if !found {
			return process.Output{}, fault.Unknown(results.ReasonAgent, "", command.Path+" is not on PATH")
		}
		s.calls.Add(int32(calls))
		command.Path, command.Env = path, slices.Concat(env, command.Env)
		return process.Run(ctx, command)
	}
	return batch.Host{Run: run, Workdir: s.Site.Workdir, Cluster: s.Site.BatchCluster, User: accountName()}
}

// accountName falls back on the environment, as a static binary cannot ask a site's directory service.
func accountName() string {
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	return cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"))
}

func (s *server) folder(token string) string {
	return filepath.Join(s.Site.Workdir, batch.NamePrefix+token)
}

func (s *server) ready(ctx context.Context) error {
	system, _, err := s.openBatch(ctx)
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
	system, env, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	self, err := os.Executable()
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
	shop := &workshop{Job: s.Submit, folder: folder, agent: self, dialect: dialect}
	if !dialect.CarriesEnvironment {
		shop.exports = env.exports()
	}
	err = shop.prepare(ctx, env, s.policy.logPath())
	if err != nil {
		err = workdirFault(err)
	} else {
		var receipt batch.Receipt
		receipt, err = system.Submit(ctx, batch.Submission{Request: s.Submit.Request, Name: filepath.Base(folder), Script: shop.script()})
		if err == nil {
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
		failure.Status = results.Unknown
		failure.Reason = results.ReasonAgent
		failure.Message += "; set workdir to a folder that the account may write"
	}
	return failure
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

// isUnfinished reads only the end of the proof, which a launcher's complaints can make vast.
func (s *server) isUnfinished(token string) bool {
	const tail = 64 << 10
	name := filepath.Join(batch.NamePrefix+token, proofFile)
	info, err := os.Stat(filepath.Join(s.Site.Workdir, name))
	if err != nil {
		return false
	}
	text, _ := readLines(s.Site.Workdir, name, max(info.Size()-tail, 0)) // one that cannot be read shows no end
	return !strings.Contains(string(text), "\n"+proofPrefix(token)+"end ")
}

// cancel finds the jobs by name, so that an id that now belongs to another job is never hit.
func (s *server) cancel(ctx context.Context) error {
	system, _, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	jobs, err := system.Jobs(ctx, nil)
	jobs = slices.DeleteFunc(jobs, func(job batch.Job) bool {
		return job.State.Ended() || !slices.Contains(s.Remove.Tokens, strings.TrimPrefix(job.Name, batch.NamePrefix))
	})
	if err != nil || len(jobs) == 0 {
		return err
	}
	return system.Cancel(ctx, jobs)
}

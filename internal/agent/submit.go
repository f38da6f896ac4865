package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/results"
)

// submit makes the job's folder and submits the job. After a failure it removes the folder, unless the job may exist.
func (s *server) submit(ctx context.Context, reply *Reply) error {
	job := s.Submit
	dialect, err := s.dialect()
	if err != nil {
		return err
	}
	if _, err := dialect.ReadArgs(job.Request); err != nil {
		return err
	}
	system, env, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	agentPaths, err := ownPaths()
	if err != nil {
		return err
	}
	folder := &jobFolder{job: job, path: s.folderOf(job.Token), agentPaths: agentPaths, dialect: dialect, setup: s.Site.Setup}
	if !dialect.CarriesEnvironment {
		folder.exports = env.exports()
	}
	if err := s.makeJobFolder(folder.path); err != nil {
		return err
	}
	if err := folder.prepare(ctx, env, s.policy.logPath()); err != nil {
		_ = os.RemoveAll(folder.path) // the first error is the one to report
		if errors.As(err, new(buildError)) {
			return err
		}
		return s.workdirFault(err)
	}

	submission := batch.Submission{Request: job.Request, Name: jobName(job.Token), Script: folder.script()}
	if job.Rotation {
		submission.Args = slices.Concat(dialect.LowestPriority, job.Args) // the site's own come last, and so prevail
	}
	receipt, err := system.Submit(ctx, submission)
	if err == nil {
		reply.Receipt = &receipt
		s.keepID(job.Token, receipt.ID)
	} else if !errors.Is(err, batch.ErrUncertain) {
		cleanUpJourneys(ctx, folder.path)
		_ = os.RemoveAll(folder.path) // as above
	}
	return err
}

// ownPaths returns this program's path with its links resolved, and then the one by which it was started.
func ownPaths() ([]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	started, err := exec.LookPath(os.Args[0])
	if err != nil || !filepath.IsAbs(started) {
		started = self
	}
	return []string{self, started}, nil
}

func (s *server) folderOf(token string) string { return filepath.Join(s.Site.Workdir, jobName(token)) }

// makeJobFolder fails if the folder is there already, so that one token never becomes two jobs.
func (s *server) makeJobFolder(path string) error {
	if err := os.MkdirAll(s.Site.Workdir, 0o700); err != nil {
		return s.workdirFault(err)
	}
	err := os.Mkdir(path, 0o700)
	if errors.Is(err, fs.ErrExist) {
		return errors.Join(errors.New("a job with this token was already submitted"), batch.ErrUncertain)
	}
	if err != nil {
		return s.workdirFault(err)
	}
	return nil
}

// workdirFault blames the file system, unless the account has met a limit of its own or simply may not write there.
func (s *server) workdirFault(err error) error {
	workdir := payload.Storage{Path: s.Site.Workdir}
	failure := workdir.Fault(err, results.PhaseSubmit)
	failure.Message = "the workdir is not usable: " + failure.Message
	if errors.Is(err, fs.ErrPermission) && failure.Status == results.Fail {
		failure.Status = results.Unknown
		failure.Reason = results.ReasonAgent
		failure.Message += "; set workdir to a folder that the account may write"
	}
	return failure
}

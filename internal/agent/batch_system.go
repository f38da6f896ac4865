package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"slices"

	"hpcanary/internal/agent/batch"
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

// openBatch returns the site's batch system, and the environment in which its clients run.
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

// batchHost runs a dialect's commands in the environment, and counts their calls for the reply.
func (s *server) batchHost(env environment) batch.Host {
	run := func(ctx context.Context, calls int, command process.Command) (process.Output, error) {
		path, found := env.find(command.Path)
		if !found {
			return process.Output{}, fault.Unknown(results.ReasonAgent, "", command.Path+" is not on PATH")
		}
		s.calls.Add(int32(calls))
		command.Path = path
		command.Env = slices.Concat(env, command.Env)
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

func (s *server) ready(ctx context.Context) error {
	system, _, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	return system.Ready(ctx)
}

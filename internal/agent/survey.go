package agent

import (
	"context"
	"slices"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func (s *server) survey(ctx context.Context, reply *Reply) error {
	system, _, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	wanted := *s.Survey
	if wanted.Load {
		load, err := system.Load(ctx)
		reply.Load = &load
		return err
	}
	if wanted.Jobs {
		reply.Jobs, err = system.Jobs(ctx, wanted.Sought)
		if err != nil || !slices.ContainsFunc(reply.Jobs, func(job batch.Job) bool { return job.State == batch.JobWaiting }) {
			return err
		}
		wanted.Reservations = true
	}
	machine, err := system.Machine(ctx)
	if err != nil && !wanted.Jobs {
		return err
	}
	if err == nil {
		reply.Machine = &machine
		reply.Bounds = s.policy.bounds()
		if wanted.Groups {
			machine.Groups, _ = system.Groups(ctx) // many sites have no topology
		}
	}
	if err == nil && wanted.Reservations {
		machine.Reservations, err = system.Reservations(ctx)
	}
	if err == nil && slices.ContainsFunc(reply.Jobs, func(job batch.Job) bool { return needsMatter(job, machine) }) {
		err = system.CompleteNeeds(ctx, reply.Jobs)
	}
	if err != nil && fault.From(err).Status == results.Fail {
		return err
	}
	return nil // a site may hide its nodes or reservations, and the rest is still worth having
}

// needsMatter is true of a job that may be waiting beside room that it could use.
func needsMatter(job batch.Job, machine batch.Machine) bool {
	return job.State == batch.JobWaiting && job.Needs.Partial && (job.Needs.Reservation != "" || slices.ContainsFunc(machine.NodeSets, func(set batch.NodeSet) bool {
		return set.State.Free() || (job.Obstacle == batch.ForScheduler && set.AllocatedCPUs < set.CPUs)
	}))
}

package agent

import (
	"context"
	"slices"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func (s *server) survey(ctx context.Context, reply *Reply) error {
	system, env, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	wanted := *s.Survey
	if wanted.Boots {
		if dialect, _ := s.dialect(); dialect.Boots != nil { // openBatch has found it
			reply.Boots, err = dialect.Boots(ctx, s.batchHost(env))
		}
		return err
	}
	if wanted.Load {
		load, err := system.Load(ctx)
		reply.Load = &load
		return err
	}
	if wanted.Jobs {
		reply.Jobs, err = system.Jobs(ctx, wanted.Sought)
		if err != nil || wanted.Briefly || !slices.ContainsFunc(reply.Jobs, isWaiting) {
			return err
		}
		wanted.Reservations = true
	}

	machine, err := system.Machine(ctx)
	if err != nil && wanted.Jobs {
		return onlyFailure(err)
	}
	if err != nil {
		return err
	}
	if slices.ContainsFunc(reply.Jobs, func(job batch.Job) bool { return topologyMatters(job, machine) }) {
		wanted.Groups = true
	}
	if machine.Partial || wanted.Groups {
		err = onlyFailure(system.CompleteMachine(ctx, &machine))
		if err != nil {
			return err
		}
	}
	reply.Machine = &machine
	reply.Bounds = s.policy.bounds()
	if wanted.Groups {
		machine.Topology, _ = system.Topology(ctx, machine) // many sites have none
	}
	if wanted.Reservations {
		machine.Reservations, err = system.Reservations(ctx)
		if err != nil {
			return onlyFailure(err)
		}
	}
	if slices.ContainsFunc(reply.Jobs, func(job batch.Job) bool { return needsMatter(job, machine) }) {
		return onlyFailure(system.CompleteNeeds(ctx, reply.Jobs))
	}
	return nil
}

// onlyFailure drops an error that does not blame the cluster.
// A site may hide its nodes or reservations, and the rest of a survey is still worth having.
func onlyFailure(err error) error {
	if err != nil && fault.From(err).Status == results.Fail {
		return err
	}
	return nil
}

func isWaiting(job batch.Job) bool { return job.State == batch.JobWaiting }

// topologyMatters reports whether the topology is worth more calls to the controller. It is if the job could be taken for
// stalled beside a free node, or needs several nodes of a queue that is not simply full.
func topologyMatters(job batch.Job, machine batch.Machine) bool {
	mayStall := job.Obstacle == batch.ForNodes || job.Obstacle == batch.ForScheduler
	queues := machine.QueuesFor(job.Needs.Queues)
	return isWaiting(job) && slices.ContainsFunc(machine.NodeSets, func(set batch.NodeSet) bool {
		matters := (mayStall && set.State.Free()) || (job.Needs.Nodes > 1 && set.State != batch.NodeBusy)
		return matters && set.In(queues...)
	})
}

// needsMatter reports whether the rest of a job's needs are worth another call to the controller.
// They are if the job may be waiting beside room that it could use.
func needsMatter(job batch.Job, machine batch.Machine) bool {
	if !isWaiting(job) || !job.Needs.Partial {
		return false
	}
	if job.Needs.Reservation != "" {
		return true
	}
	return slices.ContainsFunc(machine.NodeSets, func(set batch.NodeSet) bool {
		hasFreeCPUs := set.AllocatedCPUs < set.CPUs
		return set.State.Free() || (hasFreeCPUs && job.Obstacle == batch.ForScheduler)
	})
}

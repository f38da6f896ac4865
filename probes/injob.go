package probes

import (
	"cmp"
	"context"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// The defaults of every check that runs in a job.
const (
	defaultJobInterval = 15 * time.Minute
	defaultJobTimeout  = time.Minute
	defaultMaxWait     = 30 * time.Minute
)

// jobSpec is what a kind says about its job. The zero value is a plain canary on one node.
type jobSpec struct {
	// task, if set, is the payload that the job's nodes run.
	task *payload.Task
	// leastNodes is the fewest nodes that it can work with, and the default. Zero means one.
	leastNodes int
	// step means that the batch system's launcher must start it on each node.
	step bool
	// every and timeout are the defaults. Zero means defaultJobInterval and defaultJobTimeout.
	every, timeout time.Duration
	// values are those of the job as a whole, and not of its nodes.
	values []value
	// keepsItsShape means that the job cannot be cut into a sweep's chunks.
	keepsItsShape bool
	// rework, if set, changes or adds to what the job's nodes reported.
	rework func(ctx context.Context, round Round, order canary.Order, seen *Observation)
}

// job is the job before the check's keys have been read.
func (s jobSpec) job() agent.Job {
	job := agent.Job{Request: batch.Request{Nodes: max(s.leastNodes, 1)}, Step: s.step}
	if s.task != nil {
		job.Tasks = []payload.Task{*s.task}
	}
	return job
}

// inJob makes the probe run in a batch job. It reads the keys that all such checks share.
func inJob(check *config.Check, probe Probe, spec jobSpec) Probe {
	job := spec.job()
	order := readOrder(check, job, cmp.Or(check.Timeout, spec.timeout, defaultJobTimeout))
	probe.OnCluster = true
	probe.Usage = Usage{Job: &order.Job, Via: order.Via, Rotates: order.Rotate}
	probe.defaults.every = cmp.Or(spec.every, defaultJobInterval)
	probe.defaults.timeout = cmp.Or(spec.timeout, defaultJobTimeout)
	probe.measures.phases = append(probe.measures.phases, results.PhaseSubmit, results.PhaseQueue, results.PhaseRun)
	probe.JobTraits = JobTraits{
		InJob:     true,
		MayPin:    order.MayPin,
		isSoak:    isSoak(job),
		jobValues: spec.values,
	}
	if order.Job.Queue != "" {
		probe.Subject += ", in " + order.Job.Queue
	}

	probe.RunsOnceForAll = order.Job.RunsOnceForAll()
	if order.Via != "" {
		probe.Subject += ", via " + order.Via
		probe.measures.phases = append(probe.measures.phases, results.PhaseHandoff, results.PhaseOutput)
		probe.jobValues = append(probe.jobValues, value{results.ValueCredentialExpiresIn, units.Seconds})
	} else if !spec.keepsItsShape && !probe.RunsOnceForAll {
		probe.Sweep = sweepOf(order, probe.Speeds)
	}

	probe.Tasks = spec.tasks(check, probe.mounts, order)
	probe.Shaped = func(series string, nodes int, length time.Duration) (TaskFinder, error) {
		shaped, err := reshape(check, order, job.Nodes, nodes, length)
		shaped.Check = series
		shaped.Of = check.Name
		return spec.tasks(check, probe.mounts, shaped), err
	}
	return probe
}

func isSoak(job agent.Job) bool { return len(job.Tasks) > 0 && job.Tasks[0].Soak != nil }

func sweepOf(order canary.Order, speeds []sweep.Speed) *sweep.Check {
	swept := &sweep.Check{
		Name:    order.Check,
		Request: order.Job.Request,
		MaxWait: order.MaxWait,
		Timeout: order.Timeout,
		Speeds:  speeds,
	}
	if len(order.Job.Tasks) > 0 {
		swept.Task = &order.Job.Tasks[0]
	}
	return swept
}

// tasks gives each round one task, which runs the order.
func (s jobSpec) tasks(check *config.Check, mounts *mountMemory, order canary.Order) TaskFinder {
	return func(_ context.Context, round Round) ([]Task, error) {
		order := round.timed(order)
		order.Job.Reservation = cmp.Or(round.Reservation, order.Job.Reservation)
		if mounts != nil && order.Via == "" {
			order.Job.Tasks = []payload.Task{mounts.withUsualMount(round, order.Job.Tasks[0])}
		}
		run := func(ctx context.Context) Observation {
			outcome := round.Canaries.Run(ctx, order)
			seen := observeJob(check.Cluster, outcome)
			if s.rework != nil {
				s.rework(ctx, round, order, &seen)
			}
			if order.Via == "" && len(seen.Parts) > 0 {
				round.Canaries.NoteClasses(order.Job, seen.Parts)
			}
			return seen
		}
		return []Task{{SelfTimed: true, Run: run}}, nil
	}
}

func observeJob(cluster *config.Cluster, outcome canary.Outcome) Observation {
	seen := Observation{
		Result:     outcome.Job,
		RetryAt:    outcome.RetryAt,
		TriedAt:    outcome.TriedAt,
		Skipped:    outcome.Skipped,
		Unfinished: outcome.Unfinished,
		Release:    outcome.Release,
	}
	for _, report := range outcome.Reports {
		seen.Parts = append(seen.Parts, report.Results...)
	}
	if len(seen.Parts) == 0 && outcome.FailedOn != "" {
		seen.Parts = []results.Result{{Target: outcome.FailedOn, Finding: outcome.Job.Finding}}
	}
	for i, part := range seen.Parts {
		if group := cluster.GroupOf(part.Target); group != "" {
			seen.Parts[i].Notes.Set(results.NoteGroup, group)
		}
	}
	return seen
}

// RunAside runs a job other than the check's own, by the check's route and with its timeout.
// The purpose names the job in the journal.
func (c *Check) RunAside(ctx context.Context, round Round, purpose string, job agent.Job) canary.Outcome {
	order := canary.Order{
		Check:   purpose + ":" + c.Name,
		Job:     job,
		Via:     c.Usage.Via,
		Timeout: c.Timeout,
		MaxWait: defaultMaxWait,
	}
	return round.Canaries.Run(ctx, round.timed(order))
}

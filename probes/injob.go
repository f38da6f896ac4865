package probes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

const defaultMaxWait = 30 * time.Minute

// RunAside runs another job than the check's own, by the check's way in and with its timeout. The purpose names it in the journal.
func (c *Check) RunAside(ctx context.Context, round Round, purpose string, job agent.Job) canary.Outcome {
	return round.Canaries.Run(ctx, round.timed(canary.Order{Check: purpose + ":" + c.Name, Job: job, Via: c.Usage.Via, Timeout: c.Timeout, MaxWait: defaultMaxWait}))
}

// inJob makes base run a canary, with the job's payload if it has one. It reads
// the keys that all such checks share; job.Nodes is the least number of nodes.
func inJob(check *config.Check, base probe, job agent.Job) probe {
	base.onCluster, base.inJob, base.every, base.timeout = true, true, cmp.Or(base.every, 15*time.Minute), time.Minute
	order := readOrder(check, job, cmp.Or(check.Timeout, base.timeout))
	if order.Job.Queue != "" {
		base.subject += ", in " + order.Job.Queue
	}
	base.usage.Job = &order.Job
	base.usage.Via = order.Via
	base.usage.Rotates = order.Rotate
	base.mayPin = order.MayPin
	base.phases = append(base.phases, "submit", "queue", "run")
	if launchesItself := order.Job.Nodes > 1 && order.Job.Reporters() == 1; order.Via != "" {
		base.subject, base.phases = base.subject+", via "+order.Via, append(base.phases, "handoff", "output")
		base.jobValues = append(base.jobValues, value{"credential_expires_in", units.Seconds})
	} else if !base.keepsItsShape && !launchesItself {
		base.sweep = &sweep.Check{Name: check.Name, Request: order.Job.Request, MaxWait: order.MaxWait, Timeout: order.Timeout, Speeds: base.speeds}
		if len(order.Job.Tasks) > 0 {
			base.sweep.Task = &order.Job.Tasks[0]
		}
	}
	base.tasks = tasksOf(check, base, order)
	base.shaped = func(series string, nodes int, length time.Duration) (func(context.Context, Round) ([]Task, error), error) {
		shaped, err := reshape(check, order, job.Nodes, nodes, length)
		shaped.Check, shaped.Of = series, check.Name
		return tasksOf(check, base, shaped), err
	}
	return base
}

func tasksOf(check *config.Check, base probe, order canary.Order) func(context.Context, Round) ([]Task, error) {
	return func(_ context.Context, round Round) ([]Task, error) {
		order := round.timed(order)
		order.Job.Reservation = cmp.Or(round.Reservation, order.Job.Reservation)
		if base.mounts != nil && order.Via == "" {
			order.Job.Tasks = []payload.Task{base.mounts.withUsualMount(round, order.Job.Tasks[0])}
		}
		return []Task{{SelfTimed: true, Run: func(ctx context.Context) Observation {
			seen := observeJob(check.Cluster, round.Canaries.Run(ctx, order))
			if base.digest != nil {
				base.digest(ctx, round, order, &seen)
			}
			return seen
		}}}, nil
	}
}

// reshape keeps a walltime that the config gave, unless the job would no longer fit in it.
func reshape(check *config.Check, order canary.Order, least, nodes int, length time.Duration) (canary.Order, error) {
	job := &order.Job
	job.Nodes, job.Tasks = cmp.Or(nodes, job.Nodes), slices.Clone(job.Tasks)
	switch isSoak := len(job.Tasks) > 0 && job.Tasks[0].Soak != nil; {
	case job.Nodes < least:
		return order, fmt.Errorf("%s needs at least %d nodes", check.Name, least)
	case job.Nodes > 1 && (order.Via != "" || job.Nodes > dialectOf(check).Widest(job.Request)):
		return order, fmt.Errorf("%s can have only one node, as it has no parallel_environment or goes through a compute element", check.Name)
	case length > 0 && !isSoak:
		return order, fmt.Errorf("%s takes as long as it takes; leave out for, or name a check of the kind soak", check.Name)
	case length > 0:
		soak := *job.Tasks[0].Soak
		soak.For, job.Tasks[0].Soak = length, &soak
		if !check.Section.Has("walltime") {
			job.Walltime = 0
		}
	}
	if length > 0 || !check.Section.Has("walltime") {
		job.Walltime = max(job.Walltime, walltimeOf(*job))
	}
	return order, nil
}

func walltimeOf(job agent.Job) time.Duration {
	longest := time.Minute
	for _, task := range job.Tasks {
		longest = max(longest, task.Longest(job.Nodes))
	}
	return (longest + time.Minute + 30*time.Second).Truncate(time.Minute)
}

func readOrder(check *config.Check, job agent.Job, timeout time.Duration) canary.Order {
	section := check.Section
	job.Queue = yamlfile.Value(section, "queue", config.ParseBatchName, "")
	job.Reservation = yamlfile.Value(section, "reservation", config.ParseBatchName, "")
	job.Nodes = yamlfile.Value(section, "nodes", yamlfile.Int(job.Nodes, agent.MaxNodes), job.Nodes)
	job.Walltime = yamlfile.Value(section, "walltime", units.ParseDuration, 0)
	job.Args = yamlfile.List(section, "args", parseArg)
	order := canary.Order{
		Check: check.Name, Timeout: timeout, MaxWait: yamlfile.Value(section, "max_wait", units.ParseDuration, defaultMaxWait),
		Rotate: yamlfile.Value(section, "rotate", yamlfile.Bool, len(job.Tasks) > 0),
	}
	if section.Has("via") {
		order.Via = readVia(check, job)
		order.Rotate = false
	} else if dialect, known := requireBatch(check); known {
		job.Parallel = check.Cluster.Parallel
		job.SlotsPerNode = check.Cluster.SlotsPerNode
		reading, err := dialect.ReadArgs(job.Request)
		rejectImpossible(check, dialect, reading.Request)
		if _, misnamed := dialect.ReadArgs(batch.Request{Reservation: job.Reservation}); misnamed != nil {
			section.Reject("reservation", misnamed.Error())
		} else if err != nil {
			section.Reject("args", err.Error())
		} else if reading.Nodes < job.Nodes && !section.Has("nodes") {
			section.Reject("args", "they ask for fewer nodes than this check needs; remove that option")
		}
		if reading.NamesNodes && order.Rotate && section.Has("rotate") {
			section.Reject("rotate", "args already name nodes; remove one of the two")
		}
		order.MayPin = !reading.NamesNodes && reading.Cluster == "" && !dialect.SingleHost
		job.Request = reading.Request
		order.Rotate = order.Rotate && order.MayPin
	}
	for i, task := range job.Tasks {
		job.Tasks[i].Limit = timeout
		if task.Soak != nil && job.Walltime != 0 && job.Walltime <= task.Soak.For {
			section.Reject("walltime", "the soak would not fit in it; make it longer than for, or leave it out")
		}
	}
	job.Walltime = cmp.Or(job.Walltime, walltimeOf(job))
	order.Job = job
	return order
}

// parseArg refuses what the batch system would quietly take for one option's value.
func parseArg(text string) (string, error) {
	if strings.Contains(text, " -") && strings.HasPrefix(text, "-") {
		return "", fmt.Errorf("%q holds several options; write them as a list, as in [--account=ops, --qos=short]", text)
	}
	if strings.Contains(text, "${") {
		return yamlfile.WithVariables(yamlfile.Text)(text)
	}
	return text, nil
}

func rejectImpossible(check *config.Check, dialect batch.Dialect, request batch.Request) {
	if request.Reservation != "" && !dialect.HasReservations {
		check.Section.Reject("reservation", "the "+dialect.Name+" batch system has no reservations that a job can name; remove it")
	}
	if request.Nodes > dialect.Widest(request) {
		check.Section.Reject("nodes", "on "+dialect.Name+" a job has several nodes only through a parallel environment; give the cluster "+check.Cluster.Name+
			" a parallel_environment that has control_slaves and a fixed allocation_rule, and that rule as slots_per_node")
	}
}

func observeJob(cluster *config.Cluster, outcome canary.Outcome) Observation {
	seen := Observation{Result: outcome.Job, RetryAt: outcome.RetryAt, Unfinished: outcome.Unfinished, Release: outcome.Release}
	seen.Skipped = outcome.Skipped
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

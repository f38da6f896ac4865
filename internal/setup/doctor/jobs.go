package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/probes"
	"hpcanary/results"
)

// way is how some checks' jobs go in: one queue, account and compute element.
type way struct {
	// check is the narrowest of them.
	check  *probes.Check
	checks []string
	// needsAgent means that one of them runs a payload on its nodes.
	needsAgent bool
	// longest is the walltime, and widest the check, that asks most of the queue.
	longest time.Duration
	widest  *probes.Check
}

func waysOf(checks []*probes.Check) (ways []way) {
	for _, check := range checks {
		job := check.Usage.Job
		if job == nil {
			continue
		}
		at := slices.IndexFunc(ways, func(known way) bool {
			other := known.check.Usage.Job
			return known.check.Usage.Via == check.Usage.Via && other.Queue == job.Queue && other.Reservation == job.Reservation && slices.Equal(other.Args, job.Args)
		})
		if at < 0 {
			at = len(ways)
			ways = append(ways, way{check: check, widest: check})
		}
		ways[at].longest = max(ways[at].longest, job.Walltime)
		if job.Nodes > ways[at].widest.Usage.Job.Nodes {
			ways[at].widest = check
		}
		if job.Nodes < ways[at].check.Usage.Job.Nodes {
			ways[at].check = check
		}
		ways[at].checks = append(ways[at].checks, check.Name)
		ways[at].needsAgent = ways[at].needsAgent || len(job.Tasks) > 0
	}
	return ways
}

func (w way) String() string {
	job := w.check.Usage.Job
	return plaintext.Cut(strings.Join(append([]string{cmp.Or(job.Queue, "the default queue")}, job.Args...), " "), 200)
}

func (c *clusterExam) examineBatch(ctx context.Context) {
	machine, _, err := c.session.Round(c.settings, 0).Canaries.Machine(ctx, canary.Inquiry{Origin: results.Adhoc, Timeout: c.timeout})
	switch {
	case err == nil:
		c.add(passed("controller", "", "it answers, with the queues "+plaintext.Cut(strings.Join(batch.QueueNames(machine.Queues), ", "), 300)))
	case fault.From(err).Status == results.Fail: // a submit that it does not answer may still arrive later
		c.add(failed("controller", "", err))
		c.add(untried("queue", "no job is sent to a controller that is in trouble", "mend that, and run doctor again"))
		return
	default:
		step := failed("controller", "", err)
		if step.Status == results.Fail && !slices.ContainsFunc(c.direct, func(check *probes.Check) bool { return check.Kind == "nodes" }) {
			step.Status = results.Warn
			step.Fix = "ask the site to let this account list the nodes; until then a full queue cannot be told from a stalled one"
		}
		c.add(step)
	}
	c.tryWays(ctx, waysOf(c.direct), func(way way, outcome canary.Outcome) {
		c.judgeJob(way, outcome, machine)
		c.judgeWidth(way, machine)
	})
}

func (c *clusterExam) examineElements(ctx context.Context) {
	c.tryWays(ctx, waysOf(c.relayed), func(way way, outcome canary.Outcome) {
		via := way.check.Usage.Via
		step := passed("element", via, outcome.Job.Message)
		if !outcome.Job.Status.Up() {
			step = failed("element", via, &fault.Error{Finding: outcome.Job.Finding})
		}
		if step.Reason == results.ReasonAuth || step.Reason == results.ReasonRejected || step.Reason == results.ReasonLost {
			step.Fix = "ask the site whether the element maps this credential to an account that may use " + way.String()
		}
		c.add(step)
	})
}

// tryWays sends one job of one node down each way, a few at a time. It asks for the longest walltime, and ends at once.
func (c *clusterExam) tryWays(ctx context.Context, ways []way, judge func(way, canary.Outcome)) {
	const together = 4
	if c.NoJobs && len(ways) > 0 {
		c.add(untried("queue", "whether jobs run, as --no-jobs was given", "run doctor without it"))
		return
	}
	for some := range slices.Chunk(ways, together) {
		if ctx.Err() != nil {
			return
		}
		outcomes := make([]canary.Outcome, len(some))
		var all sync.WaitGroup
		for i, way := range some {
			job := agent.Job{Request: way.check.Usage.Job.Request}
			round := c.session.Round(c.settings, c.Wait)
			job.Nodes, job.Walltime = 1, way.longest
			if way.check.Usage.Via == "" {
				job.Tasks = []payload.Task{{Inventory: true, Limit: min(c.timeout, job.Walltime)}}
			}
			all.Go(func() {
				defer fault.Catch(c.Log, func(crash *fault.Error) { outcomes[i].Job = fault.Result(crash) })
				outcomes[i] = way.check.RunAside(ctx, round, "doctor", job)
			})
		}
		all.Wait()
		for i, way := range some {
			judge(way, outcomes[i])
		}
	}
}

func (c *clusterExam) judgeJob(way way, outcome canary.Outcome, machine *batch.Machine) {
	finding := outcome.Job.Finding
	target := strings.Join(way.checks, ", ")
	id, wasTaken := outcome.Job.Notes.Get(results.NoteJob)
	isAboutWorkdir := outcome.Started || strings.Contains(finding.Message, "workdir") || strings.Contains(finding.Message, "/"+strings.TrimPrefix(c.settings.Workdir[1:], "/")) ||
		(finding.Phase == "run" && finding.Reason == results.ReasonLost)
	if !finding.Status.Up() && !isAboutWorkdir {
		c.add(c.explainRefusal(way, finding, machine))
		return
	}
	if wasTaken || outcome.Started {
		c.add(passed("queue", target, fmt.Sprintf("%s took job %s", way, id)))
	}
	node, _ := outcome.Job.Notes.Get(results.NoteNode)
	step := failed("workdir", target, &fault.Error{Finding: finding})
	switch {
	case finding.Status == results.Pass:
		step = passed("workdir", target, node+" sees "+c.settings.Workdir+", writes to it and runs the agent")
	case finding.Status == results.Warn:
		step.Step = "commands"
		step.Status = results.Warn
	case outcome.Started && !way.needsAgent && step.Status == results.Fail:
		step.Status = results.Warn
		step.Message = step.Message + " (a plain canary does not need this, but storage, fabric and soak checks do)"
	case finding.Reason == results.ReasonRejected:
		step.Fix = fixes[results.ReasonNotMounted]
	}
	c.add(step)
}

// judgeWidth says nothing of a queue that shows no nodes, as a routing queue does.
func (c *clusterExam) judgeWidth(way way, machine *batch.Machine) {
	job := way.widest.Usage.Job
	if dialect, _ := batch.Find(c.settings.Batch); machine == nil || dialect.SingleHost {
		return
	}
	queues := machine.QueuesFor(strings.FieldsFunc(job.Queue, func(r rune) bool { return r == ',' }))
	nodes := 0
	for _, set := range machine.NodeSets {
		if set.In(queues...) {
			nodes += len(hostlist.Set(set.Names))
		}
	}
	if nodes > 0 && job.Nodes > nodes {
		c.add(Step{
			Step: "queue", Target: way.widest.Name, Status: results.Fail, Reason: results.ReasonRejected,
			Message: fmt.Sprintf("%s asks for %d nodes, and %s has %d", way.widest.Name, job.Nodes, way, nodes), Fix: "lower its nodes, or give it another queue",
		})
	}
}

func (c *clusterExam) explainRefusal(way way, finding results.Finding, machine *batch.Machine) Step {
	job := way.check.Usage.Job
	step := failed("queue", strings.Join(way.checks, ", "), &fault.Error{Finding: finding})
	step.Message = fmt.Sprintf("for %s, in %s: %s", step.Target, way, step.Message)
	switch {
	case finding.Reason != results.ReasonRejected:
	case machine != nil && job.Queue != "" && !strings.ContainsAny(job.Queue, ",@") && machine.QueuesFor([]string{job.Queue}) == nil:
		step.Fix = "no queue is named " + job.Queue + "; " + yamlfile.Suggest(job.Queue, batch.QueueNames(machine.Queues))
	case job.Nodes > 1:
		step.Status = results.Unknown
		step.Fix = fmt.Sprintf("doctor asked for one node, where the check has %d; run hpcanary probe %s", job.Nodes, way.check.Name)
	}
	return step
}

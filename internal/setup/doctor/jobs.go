package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"hpcanary/internal/output"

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

func (c *clusterExam) examineBatch(ctx context.Context) {
	canaries := c.session.Round(c.settings, 0).Canaries
	machine, _, err := canaries.Machine(ctx, canary.Inquiry{Origin: results.Adhoc, Timeout: c.timeout})
	switch {
	case err == nil:
		queues := strings.Join(batch.QueueNames(machine.Queues), ", ")
		c.add(passed("controller", "", "it answers, with the queues "+plaintext.Cut(queues, 300)))
	case fault.From(err).Status == results.Fail: // a submit that it does not answer may still arrive later
		c.add(failed("controller", "", err))
		c.add(untried("queue", "no job is sent to a controller that is in trouble", "mend that, and run doctor again"))
		return
	default:
		step := failed("controller", "", err)
		listsNodes := func(check *probes.Check) bool { return check.Rule.Tests.Part == results.PartQueues }
		if step.Status == results.Fail && !slices.ContainsFunc(c.direct, listsNodes) {
			step.Status = results.Warn
			step.Fix = "ask the site to let this account list the nodes; until then a full queue cannot be told from a stalled one"
		}
		c.add(step)
	}
	c.tryRoutes(ctx, routesOf(slices.DeleteFunc(slices.Clone(c.direct), usesGPUs)), func(route route, outcome canary.Outcome) {
		c.judgeJob(route, outcome, machine)
		c.judgeWidth(route, machine)
	})
	c.examineGPUs(ctx)
}

func (c *clusterExam) examineElements(ctx context.Context) {
	c.tryRoutes(ctx, routesOf(c.viaElement), func(route route, outcome canary.Outcome) {
		via := route.narrowest.Usage.Via
		step := passed("element", via, outcome.Job.Message)
		if !outcome.Job.Status.Up() {
			step = failed("element", via, &fault.Error{Finding: outcome.Job.Finding})
		}
		if step.Reason == results.ReasonAuth || step.Reason == results.ReasonRejected || step.Reason == results.ReasonLost {
			step.Fix = "ask the site whether the element maps this credential to an account that may use " + route.describe()
		}
		c.add(step)
	})
}

// tryRoutes sends one job of one node by each route, a few at a time.
// The job asks for the longest walltime of its route, and ends at once.
func (c *clusterExam) tryRoutes(ctx context.Context, routes []route, judge func(route, canary.Outcome)) {
	const together = 4
	if c.NoJobs && len(routes) > 0 {
		c.add(untried("queue", "whether jobs run, as --no-jobs was given", "run doctor without it"))
		return
	}
	for some := range slices.Chunk(routes, together) {
		if ctx.Err() != nil {
			return
		}
		outcomes := make([]canary.Outcome, len(some))
		var all sync.WaitGroup
		for i, route := range some {
			job := agent.Job{Request: route.narrowest.Usage.Job.Request}
			round := c.session.Round(c.settings, c.Wait)
			job.Nodes = 1
			job.Walltime = route.longest
			if route.narrowest.Usage.Via == "" {
				job.Tasks = []payload.Task{{Inventory: true, Limit: min(c.timeout, job.Walltime)}}
			}
			all.Go(func() {
				defer fault.Catch(c.Log, func(crash *fault.Error) { outcomes[i].Job = fault.Result(crash) })
				outcomes[i] = route.narrowest.RunAside(ctx, round, "doctor", job)
			})
		}
		all.Wait()
		for i, route := range some {
			judge(route, outcomes[i])
		}
	}
}

func (c *clusterExam) judgeJob(route route, outcome canary.Outcome, machine *batch.Machine) {
	finding := outcome.Job.Finding
	if !finding.Status.Up() && !outcome.Started && !isAboutWorkdir(finding, c.settings.Workdir) {
		c.add(explainRefusal(route, finding, machine))
		return
	}
	target := strings.Join(route.checks, ", ")
	id, wasTaken := outcome.Job.Notes.Get(results.NoteJob)
	if wasTaken || outcome.Started {
		c.add(passed("queue", target, route.describe()+" took job "+id))
	}
	node, _ := outcome.Job.Notes.Get(results.NoteNode)
	step := failed("workdir", target, &fault.Error{Finding: finding})
	switch {
	case finding.Status == results.Pass:
		step = passed("workdir", target, node+" sees "+c.settings.Workdir+", writes to it and runs the agent")
	case finding.Status == results.Warn:
		step.Step = "commands"
		step.Status = results.Warn
	case outcome.Started && !route.needsAgent && step.Status == results.Fail:
		step.Status = results.Warn
		step.Message += " (a plain canary does not need this, but storage, fabric and soak checks do)"
	case finding.Reason == results.ReasonRejected: // the batch system could not start the job in the workdir
		step.Fix = output.FixFor(results.ReasonNotMounted, "")
	}
	c.add(step)
}

// isAboutWorkdir is for a job that never started. The workdir is the only storage that such a job has used.
func isAboutWorkdir(finding results.Finding, workdir string) bool {
	switch finding.Reason {
	case results.ReasonNotMounted, results.ReasonIOError, results.ReasonReadOnly, results.ReasonNoSpace, results.ReasonQuota,
		results.ReasonHung:
		return true
	default:
		lacksProof := finding.Reason == results.ReasonLost && finding.Phase == results.PhaseRun
		mayNotWrite := finding.Reason == results.ReasonAgent && finding.Phase == results.PhaseSubmit
		return lacksProof || mayNotWrite || batch.BlamesFolder(finding.Message, workdir)
	}
}

// judgeWidth fails a check that asks for more nodes than its queue has.
// It says nothing of a queue that shows no nodes, as a routing queue does.
func (c *clusterExam) judgeWidth(route route, machine *batch.Machine) {
	job := route.widest.Usage.Job
	dialect, _ := batch.Find(c.settings.Batch)
	if machine == nil || dialect.SingleHost {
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
			Step:    "queue",
			Target:  route.widest.Name,
			Status:  results.Fail,
			Reason:  results.ReasonRejected,
			Message: fmt.Sprintf("%s asks for %d nodes, and %s has %d", route.widest.Name, job.Nodes, route.describe(), nodes),
			Fix:     "lower its nodes, or give it another queue",
		})
	}
}

// explainRefusal gives the step for a job that the queue did not run.
func explainRefusal(route route, finding results.Finding, machine *batch.Machine) Step {
	job := route.narrowest.Usage.Job
	step := failed("queue", strings.Join(route.checks, ", "), &fault.Error{Finding: finding})
	step.Message = fmt.Sprintf("for %s, in %s: %s", step.Target, route.describe(), step.Message)
	if finding.Reason != results.ReasonRejected {
		return step
	}
	namesOneLocalQueue := job.Queue != "" && !strings.ContainsAny(job.Queue, ",@")
	hasUsualFix := step.Fix == output.FixFor(finding.Reason, finding.Phase)
	switch {
	case namesOneLocalQueue && machine != nil && machine.QueuesFor([]string{job.Queue}) == nil:
		step.Fix = "no queue is named " + job.Queue + "; " + yamlfile.Suggest(job.Queue, batch.QueueNames(machine.Queues))
	case job.Nodes > 1:
		step.Status = results.Unknown
		step.Fix = fmt.Sprintf("doctor asked for one node, where the check has %d; run hpcanary probe %s", job.Nodes, route.narrowest.Name)
	case hasUsualFix && batch.BlamesAccount(finding.Message):
		step.Fix = "name an account that this user may charge in the check's args, as in [--account=NAME] for Slurm or [-A, NAME] for qsub"
	}
	return step
}

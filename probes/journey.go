package probes

import (
	"context"
	"os"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent/journey"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/httpclient"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// longestJourney leaves a journey on a login node within the hour that the agent gives a request.
const longestJourney = 55 * time.Minute

func readJourney(check *config.Check) Probe {
	section := check.Section
	from := yamlfile.Value(section, "from", yamlfile.OneOf(fromOutside, fromLogin, fromCompute), placeOf(check, fromOutside))
	reader := stepReader{check: section, from: from}
	steps := reader.readAll()
	probe := Probe{
		Subject:  "a journey of " + plaintext.Plural(len(steps.All()), "step"),
		defaults: defaults{every: 15 * time.Minute, timeout: time.Minute},
		measures: measures{phases: []string{journey.PhaseShell}},
		watched:  []baseline.Measure{timeTaken(1)},
	}
	var requests []httpclient.Request
	for _, step := range steps.All() {
		if from != fromCompute || step.Name != results.PhaseRun { // every job has that phase
			probe.measures.phases = append(probe.measures.phases, step.Name)
		}
		if step.HTTP != nil {
			requests = append(requests, *step.HTTP)
		}
	}
	hasReport := slices.ContainsFunc(steps.Steps, func(step journey.Step) bool { return step.Report != "" })
	if hasReport { // a suite's time is mostly its jobs' wait in the queue
		probe.watched = nil
	}
	if from != fromOutside && check.Timeout > longestJourney && (from == fromLogin || len(steps.Build) > 0) {
		section.Reject("timeout", "a login node gives a journey at most 55m; split it into several")
	}

	task := payload.Task{Journey: steps}
	switch from {
	case fromCompute:
		probe.Subject += ", from compute"
		return inJob(check, probe, jobSpec{task: &task, every: time.Hour, timeout: 90 * time.Second, keepsItsShape: !steps.CanShareAJob()})
	case fromLogin:
		probe = onLoginNodes(check, probe, task)
		onEachNode := yamlfile.Value(section, "each_node", yamlfile.Bool, !hasReport)
		if onEachNode && hasReport {
			section.Reject("each_node", "a journey with a report runs on one login node; remove it")
		} else if !onEachNode {
			probe.defaults.quorum = config.Quorum{}
			probe.Tasks = onOneLoginNode(check, task)
		}
	default:
		steps.OnProber = true
		probe.reach.isOpaque = len(requests) < len(steps.All())
		for _, request := range requests {
			probe.reach.peers = append(probe.reach.peers, firstPeerOf(request))
		}
		run := func(ctx context.Context) Observation { return journeyFromOutside(ctx, steps, requests, check.Timeout) }
		probe.Tasks = always(Task{SelfTimed: true, Run: run})
	}
	probe.Tasks = sparingPasswords(check, probe.Tasks, requests...)
	return probe
}

// journeyFromOutside has its tokens renewed before its clock starts.
func journeyFromOutside(ctx context.Context, steps *payload.Journey, requests []httpclient.Request, limit time.Duration) Observation {
	for _, request := range requests {
		if _, err := request.Renew(ctx); err != nil {
			return observed(results.Result{}, err)
		}
	}
	found := steps.Run(ctx, payload.Node{Limit: limit, Folder: os.TempDir()})
	return Observation{Result: found[0], Parts: found[1:]}
}

package canary

import (
	"context"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// RotationName stands in for the check's name in the journal's entries of the rotation.
const RotationName = "(rotation)"

// Sighting is the machine at one moment, as a certain job finds it.
type Sighting struct {
	At     time.Time
	Bounds agent.Bounds
	// Machine has no topology.
	Machine *batch.Machine
	// Nodes are those of the job's queue.
	Nodes []batch.Node

	listing queueNodes
}

// LastSighting returns the newest answer about the machine that any check has had, if it is newer than a moment.
// It costs the controller nothing.
func (r *Runner) LastSighting(job agent.Job, after time.Time) (Sighting, bool) {
	topic, _ := machineSurvey(job.Reservation)
	answer := loadMemo[controllerAnswer](r, topic)
	ofJobs := loadMemo[controllerAnswer](r, jobsTopic(r.settings.BatchCluster, r.settings.Workdir))
	if ofJobs.Machine != nil && ofJobs.At.After(answer.At) {
		answer = ofJobs
	}
	if answer.Machine == nil || !answer.At.After(after) || answer.At.After(time.Now()) {
		return Sighting{}, false
	}
	listing := r.nodesOfQueue(answer.Machine, job)
	return Sighting{At: answer.At, Bounds: answer.Bounds, Machine: answer.Machine, Nodes: listing.seen, listing: listing}, true
}

// Look asks for the machine, if the budget has room to spare. LastSighting then has the answer.
func (r *Runner) Look(ctx context.Context, job agent.Job, timeout time.Duration) (wasAsked bool) {
	topic, survey := machineSurvey(job.Reservation)
	_, wasAsked = r.askIfSpare(ctx, topic, survey, timeout)
	return wasAsked
}

// Boots asks when the nodes were started, if the batch system can say and the budget has room to spare.
func (r *Runner) Boots(ctx context.Context, timeout time.Duration) (booted map[string]time.Time, wasAsked bool) {
	if r.dialect.Boots == nil {
		return nil, true
	}
	answer, wasAsked := r.askIfSpare(ctx, "boots", agent.Survey{Boots: true}, timeout)
	booted = map[string]time.Time{}
	for _, boot := range answer.Boots {
		for node := range hostlist.Set(boot.Nodes) {
			booted[node] = answer.At.Add(-boot.Ago)
		}
	}
	return booted, wasAsked
}

func (r *Runner) askIfSpare(ctx context.Context, topic string, survey agent.Survey, timeout time.Duration) (controllerAnswer, bool) {
	request := agent.Request{Limit: timeout, Survey: &survey}
	return r.askController(ctx, question{topic: topic, request: request, after: time.Now(), givesWay: true})
}

// Topology says where the nodes lie. It asks again once that is an hour old, if the budget has room to spare.
// IsKnown is false until it has been asked for once.
func (r *Runner) Topology(ctx context.Context, timeout time.Duration) (_ batch.Topology, isKnown bool) {
	answer := loadMemo[controllerAnswer](r, topicLayout)
	isKnown = answer.Machine != nil
	if !isKnown || time.Since(answer.At).Abs() > time.Hour {
		fresh, wasAsked := r.askIfSpare(ctx, topicLayout, layoutSurvey, timeout)
		isKnown = isKnown || wasAsked
		if fresh.Machine != nil {
			answer = fresh
		}
	}
	if answer.Machine == nil {
		return batch.Topology{}, isKnown
	}
	return answer.Machine.Topology, true
}

// Lists gives the nodes, and those that are out of service, as a Coverage has them.
func (s Sighting) Lists() (all, absent string) {
	return hostlist.Fold(s.listing.all), hostlist.Fold(s.listing.absent)
}

// NoteListing records those in a check's coverage, and returns that.
func (s Sighting) NoteListing(memory store.Memory, check string) (updated Coverage) {
	UpdateCoverage(memory, check, func(coverage *Coverage) {
		coverage.noteListing(s.listing, s.At)
		updated = *coverage
	})
	return updated
}

// NoteClasses says of each node, or pair of nodes, what kind it is. It goes by the last sighting, and asks nothing.
func (r *Runner) NoteClasses(job agent.Job, found []results.Result) {
	sighting, _ := r.LastSighting(job, time.Time{})
	for i, result := range found {
		a, b := results.LinkEnds(result.Target)
		var classes []string
		for _, node := range []string{a, b} {
			if set := sighting.listing.sets[node]; set != nil {
				classes = append(classes, set.Class())
			}
		}
		slices.Sort(classes)
		if len(classes) > 0 {
			found[i].Notes.Set(results.NoteClass, strings.Join(slices.Compact(classes), " paired with "))
		}
	}
}

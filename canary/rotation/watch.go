package rotation

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// lane is how a node can be had. The nodes of one job are all in one lane, since each lane keeps jobs waiting for its own reasons.
type lane int

const (
	noLane lane = iota
	idleLane
	// plannedLane has the idle nodes that are kept for a job which has yet to start.
	plannedLane
	// besideLane has the nodes that run other work, and have CPUs left.
	besideLane
)

// node is what the rotation has seen of a compute node since the daemon started.
type node struct {
	batch.Node
	lane lane
	// isListed means that the last sighting had it.
	isListed bool
	inPass   bool
	// cameBack is when it was last started or returned to service, and worked when it last had other work.
	cameBack, worked time.Time
	// failed is the start of the last test that it is known to have failed.
	failed time.Time
	// tried is when its last pass ended. Misses counts the passes in a row that did not test it.
	tried  time.Time
	misses int
	// wasRefused means that the batch system would not give it a job of its own.
	wasRefused bool
}

func laneOf(seen batch.Node) lane {
	set := seen.Set
	switch {
	case seen.State == batch.NodeIdle:
		return idleLane
	case seen.KeptBy != "":
		return noLane
	case seen.State == batch.NodeReserved && set.Planned:
		return plannedLane
	case seen.State == batch.NodeBusy && set.AllocatedCPUs > 0 && set.AllocatedCPUs < set.CPUs:
		return besideLane
	}
	return noLane
}

// watch takes in what other checks have seen of the machine. It asks for more only while some node is wanted.
func (r *Rotation) watch(ctx context.Context) {
	const stepsToBoots = 30
	r.findObstacles()
	isActive := len(r.activeChecks()) > 0
	r.takeSighting()
	sinceLook := time.Since(results.Later(r.sighting.At, r.lookedAt))
	if isActive && sinceLook > r.step*11/12 && (sinceLook >= stepsToBoots*r.step || r.wantsAnyNode()) {
		if r.canaries.Look(ctx, r.job, r.timeout) {
			r.lookedAt = time.Now()
		}
		r.takeSighting()
		r.findObstacles()
		return
	}
	if isActive && !r.sighting.At.IsZero() && time.Since(r.askedBoots) >= stepsToBoots*r.step {
		r.askForBoots(ctx)
	}
}

func (r *Rotation) askForBoots(ctx context.Context) {
	booted, wasAsked := r.canaries.Boots(ctx, r.timeout)
	if wasAsked {
		r.askedBoots = time.Now()
	}
	for name, at := range booted {
		if known := r.nodes[name]; known != nil {
			known.cameBack = results.Later(known.cameBack, at)
		}
	}
}

func (r *Rotation) takeSighting() {
	sighting, isNew := r.canaries.LastSighting(r.job, r.sighting.At)
	if !isNew {
		return
	}
	r.sighting = sighting
	r.pace.earn(len(sighting.Nodes))
	wasOut := hostlist.Set(r.checks[0].standing.Out) // this outlasts a restart
	for _, known := range r.nodes {
		known.isListed = false
	}
	for _, seen := range sighting.Nodes {
		known := cmp.Or(r.nodes[seen.Name], &node{})
		r.nodes[seen.Name] = known
		r.noteState(known, seen, wasOut[seen.Name])
	}
	for name, known := range r.nodes {
		if !known.isListed && !known.inPass {
			delete(r.nodes, name)
		}
	}
	if time.Since(r.loadedAt) > 5*r.step {
		r.loadCoverage()
	}
	all, absent := sighting.Lists()
	for _, check := range r.checks {
		if check.coverage.Nodes != all || check.coverage.Absent != absent {
			check.coverage = sighting.NoteListing(r.memory, check.Name)
		}
	}
}

func (r *Rotation) noteState(known *node, seen batch.Node, wasOut bool) {
	const toEnd = time.Minute // so long may our own job hold it, after its proof
	at := r.sighting.At
	wasAsleep := known.State == batch.NodeSleeping
	if (wasOut || wasAsleep) && seen.State.Available() && seen.State != batch.NodeSleeping {
		known.cameBack = at
	}
	known.Node = seen
	known.lane = laneOf(seen)
	known.isListed = true
	if seen.State == batch.NodeBusy && known.lane == noLane && !known.inPass && at.Sub(known.tried) > min(toEnd, r.step) {
		known.worked = at
		known.misses = 0
	}
}

// loadCoverage reads what the checks' own jobs, sweeps and the passes have found.
func (r *Rotation) loadCoverage() {
	r.loadedAt = time.Now()
	for _, check := range r.checks {
		check.coverage = canary.LoadCoverage(r.memory, check.Name)
		doubted, faulty := r.engine.Suspects(check.Name)
		check.doubted = hostlist.SetOf(doubted)
		check.faulty = hostlist.SetOf(faulty)
		for name, visit := range check.coverage.Visits {
			if known := r.nodes[name]; known != nil && visit.Status == results.Fail {
				known.failed = results.Later(known.failed, time.Unix(visit.Tested, 0))
			}
		}
		check.hung = lateHangs(check.coverage)
	}
}

// lateHangs lists the nodes that have hung in the last hour.
func lateHangs(coverage canary.Coverage) (nodes []string) {
	for name, visit := range coverage.Visits {
		if visit.Reason == results.ReasonHung && time.Since(time.Unix(visit.Tested, 0)) < time.Hour {
			nodes = append(nodes, name)
		}
	}
	return nodes
}

func (r *Rotation) findObstacles() {
	const noRoom = "the agent's policy has no room for it; write the access kit again"
	bounds := r.sighting.Bounds
	for _, check := range r.checks {
		check.obstacle = r.engine.Obstacle(check.Name)
		switch {
		case check.obstacle != "":
		case bounds.Nodes > 0 && min(bounds.RotationNodes, bounds.RotationJobsPerHour) == 0:
			check.obstacle = noRoom
		case check.launcher != "":
			check.obstacle = "it calls " + check.launcher + ", and so cannot share a job; set cover: off"
		case len(check.hung) >= canary.MostHung:
			check.obstacle = fmt.Sprintf("it has hung on %s within an hour", hostlist.Fold(check.hung))
		case time.Now().Before(r.pace.restUntil):
			check.obstacle = "its last job did not run: " + r.pace.restFor
		}
	}
}

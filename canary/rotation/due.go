package rotation

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
)

// urgency is why a node is due. The lowest goes first.
type urgency int

const (
	cameBack urgency = iota
	suspect
	overdue
	// cameFree is a node that has run other work since its last test. It may not be free again for a day.
	cameFree
	notDue
)

// urgencyOf takes its times as shares of the cover time. The remarks give them for 24 hours.
func (c *rotatingCheck) urgencyOf(n *node, now time.Time) urgency {
	visit := c.coverage.Visits[n.Name]
	tested := time.Unix(visit.Tested, 0)
	age := now.Sub(tested).Abs()
	sinceTried := now.Sub(n.tried) // the check's own jobs may be too narrow to clear it
	switch {
	case n.cameBack.Truncate(time.Second).After(tested):
		return cameBack
	case c.doubted[n.Name] && age > c.Cover/144: // 10 minutes
		return suspect
	case c.faulty[n.Name] && sinceTried > c.Cover/24:
		return suspect
	case visit.Status.Up() && now.Sub(n.failed) < c.Cover && age > c.Cover/8:
		return suspect
	case age > c.Cover*2/3:
		return overdue
	case n.worked.After(tested) && age > c.Cover/24:
		return cameFree
	}
	return notDue
}

// candidate is a node, with how it stands in the check that wants it most.
type candidate struct {
	*node
	urgency urgency
	tested  int64
}

func (r *Rotation) candidateOf(n *node, checks []*rotatingCheck, now time.Time) candidate {
	best := candidate{node: n, urgency: notDue, tested: now.Unix()}
	for _, check := range checks {
		best.urgency = min(best.urgency, check.urgencyOf(n, now))
		best.tested = min(best.tested, check.coverage.Visits[n.Name].Tested)
	}
	if best.urgency == cameFree && !r.pace.hasNodeTime() {
		best.urgency = notDue
	}
	return best
}

// mayTry is false for some time after a pass has missed the node, and for longer after each miss.
func (r *Rotation) mayTry(n *node, now time.Time) bool {
	longest := r.checks[0].Cover / 4
	wait := min(r.step/2<<min(n.misses, 10), longest)
	switch {
	case n.inPass:
		return false
	case n.wasRefused:
		wait = 2 * longest
	case n.misses == 0:
		return true
	}
	return now.Sub(n.tried) >= wait
}

// wantsAnyNode reports whether a look could lead to a job.
func (r *Rotation) wantsAnyNode() bool {
	checks := r.activeChecks()
	now := time.Now()
	for _, known := range r.nodes {
		mayComeFree := known.State.Available() && known.State != batch.NodeSleeping
		if mayComeFree && r.mayTry(known, now) && r.candidateOf(known, checks, now).urgency != notDue {
			return true
		}
	}
	return r.sighting.At.IsZero()
}

// freeNodes lists those that a job could have now, the most urgent first and then the longest unseen.
func (r *Rotation) freeNodes(checks []*rotatingCheck, now time.Time) (free []candidate) {
	isTaken := r.canaries.NodesInJobs()
	for _, known := range r.nodes {
		isSeenSince := r.sighting.At.After(known.tried) || known.misses == 0
		isFree := known.lane != noLane && !isTaken[known.Name]
		if isFree && isSeenSince && r.mayTry(known, now) && r.pace.lanes[known.lane].isOpen(now) {
			free = append(free, r.candidateOf(known, checks, now))
		}
	}
	slices.SortFunc(free, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.urgency, b.urgency), cmp.Compare(a.tested, b.tested), strings.Compare(a.Name, b.Name))
	})
	return free
}

// isStruggling is true of a node that keeps being missed. It may be what keeps its jobs from starting.
func (n *node) isStruggling() bool { return n.misses >= 2 }

// nextPass takes the most urgent free node, and the others that are due and can go with it. It is nil if none is due.
func (r *Rotation) nextPass() *pass {
	const fewestWithPairs = 3
	checks := r.activeChecks()
	now := time.Now()
	free := r.freeNodes(checks, now)
	if len(free) < 2 {
		checks = slices.DeleteFunc(checks, (*rotatingCheck).needsPairs)
		free = r.freeNodes(checks, now)
	}
	if len(free) == 0 || free[0].urgency == notDue {
		return nil
	}
	first := free[0]
	next := &pass{lane: first.lane, width: r.widest()}
	if first.isStruggling() {
		next.width = min(max(next.width>>(2*min(first.misses-1, 8)), 2), next.width)
	}
	for _, other := range free {
		goesAlong := other.urgency != notDue && other.lane == first.lane && other.isStruggling() == first.isStruggling()
		if goesAlong && len(next.nodes) < next.width {
			next.nodes = append(next.nodes, other.node)
		}
	}
	next.checks = slices.DeleteFunc(checks, func(check *rotatingCheck) bool { return !check.isDueOnAny(next.nodes, now) })

	needsPartners := slices.ContainsFunc(next.checks, (*rotatingCheck).needsPairs)
	slices.SortStableFunc(free, func(a, b candidate) int { return cmp.Compare(a.distanceTo(first.lane), b.distanceTo(first.lane)) })
	for _, other := range free {
		if needsPartners && len(next.nodes) < min(fewestWithPairs, next.width) && !slices.Contains(next.nodes, other.node) {
			next.nodes = append(next.nodes, other.node)
		}
	}
	for _, other := range free {
		next.spare = append(next.spare, other.Node)
	}
	return next
}

// distanceTo is lowest for the node that is least likely to hold up a job in the lane.
func (c candidate) distanceTo(wanted lane) int {
	if c.lane == wanted {
		return c.misses
	}
	return c.misses + int(c.lane)
}

func (c *rotatingCheck) needsPairs() bool { return c.Task != nil && c.Task.Fabric != nil }

// isDueOnAny is also true of a check that would soon need a job of its own there.
func (c *rotatingCheck) isDueOnAny(nodes []*node, now time.Time) bool {
	soon := now.Add(c.Cover / 6)
	return slices.ContainsFunc(nodes, func(n *node) bool { return c.urgencyOf(n, now) != notDue || c.urgencyOf(n, soon) == overdue })
}

package rotation

import (
	"cmp"
	"math"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/results"
)

const (
	// JobsPerHour bounds a rotation's jobs at the usual step.
	JobsPerHour = 90
	// MostPasses may be under way at once. Each has one job at a time.
	MostPasses = 3
	// NodeTimeShare is the share of the machine's time up to which nodes are also tested just because they have come free.
	NodeTimeShare = 0.00045
	// JobOverhead is what a job is taken to hold its nodes for, before its script starts and after it ends.
	JobOverhead = 5 * time.Second
	// MostGPUNodes bounds a job that holds GPUs.
	MostGPUNodes = 16
)

// pace is what a rotation has learned of its batch system, and what it has spent.
type pace struct {
	// width is the most nodes for the next job, and mostWidth what that may grow to.
	width, mostWidth int
	lanes            [besideLane + 1]laneState
	// submits are those of the last hour.
	submits []time.Time
	// nodeSeconds is what is left of the share of the machine's time, as of earnedAt.
	nodeSeconds float64
	earnedAt    time.Time
	// restUntil is when to try again after a job that could not run at all, and restFor what went wrong.
	restUntil time.Time
	restFor   string
	failures  int
}

// laneState is how the jobs of one lane have fared.
type laneState struct {
	// usualWait is about how long they wait before they start.
	usualWait time.Duration
	// misses counts the passes in a row that did not start.
	misses      int
	closedUntil time.Time
}

// newPace starts narrow on GPUs, since a driver that hangs leaves a process stuck on each node.
func newPace(mostWidth int, usesGPUs bool) pace {
	if usesGPUs {
		return pace{width: min(canary.MostHung, mostWidth), mostWidth: min(mostWidth, MostGPUNodes)}
	}
	return pace{width: mostWidth, mostWidth: mostWidth}
}

func (r *Rotation) widest() int {
	return min(r.pace.width, cmp.Or(r.sighting.Bounds.RotationNodes, math.MaxInt))
}

// jobsPerHour is higher for a cover time so short that it looks more often than once a minute.
func (r *Rotation) jobsPerHour() int {
	own := int(JobsPerHour * time.Minute / r.step)
	return min(own, cmp.Or(r.sighting.Bounds.RotationJobsPerHour, own))
}

// allowsJob keeps some of the hour's jobs for those that narrow a fault down.
func (p *pace) allowsJob(perHour int) bool {
	p.submits = slices.DeleteFunc(p.submits, func(at time.Time) bool { return time.Since(at) > time.Hour })
	return len(p.submits) < perHour-perHour/10
}

func (p *pace) hasNodeTime() bool { return p.nodeSeconds > 0 }

// earn adds the share of the time that has passed on a machine of so many nodes. Neither savings nor debts last beyond six hours.
func (p *pace) earn(nodes int) {
	rate := NodeTimeShare * float64(nodes)
	most := rate * (6 * time.Hour).Seconds()
	if !p.earnedAt.IsZero() {
		p.nodeSeconds = min(max(p.nodeSeconds, -most)+rate*time.Since(p.earnedAt).Seconds(), most)
	}
	p.earnedAt = time.Now()
}

func (l laneState) isOpen(now time.Time) bool { return !now.Before(l.closedUntil) }

// patience is how long a job of the lane may wait. It allows for at least one cycle of Slurm's backfill, at its default.
func (l laneState) patience() time.Duration {
	return min(max(2*l.usualWait, 45*time.Second), 10*time.Minute)
}

// learn takes in how a pass's jobs went.
func (p *pace) learn(done *pass, step time.Duration) {
	var widestStarted int
	var wasRefused, wasMissed bool
	lane := &p.lanes[done.lane]
	for _, job := range done.jobs {
		p.submits = append(p.submits, job.submitted)
		wasRefused = wasRefused || (job.Reason == results.ReasonRejected && !job.started)
		wasMissed = wasMissed || job.Reason == results.ReasonBusy
		if job.started {
			widestStarted = max(widestStarted, job.nodes)
			p.nodeSeconds -= float64(job.nodes) * (job.ran + JobOverhead).Seconds()
			lane.usualWait = (3*lane.usualWait + job.waited) / 4
		}
	}
	switch {
	case wasRefused && len(done.nodes) > 2:
		p.width = max(widestStarted, len(done.nodes)/4, min(p.width, 2))
	case widestStarted >= p.width && !done.hasHung():
		p.width = min(2*p.width, p.mostWidth)
	}
	switch {
	case widestStarted > 0:
		lane.misses = 0
		p.failures = 0
	case wasMissed:
		lane.noteMiss(step)
	case len(done.jobs) > 0:
		p.failures++
		p.restFor = done.jobs[len(done.jobs)-1].Message
		p.restUntil = time.Now().Add(step << min(p.failures-1, 6))
	}
}

// noteMiss does nothing about a few misses, which are usual on a busy machine. After that the scheduler may be slow, so
// it waits longer for each job, or may never give us these nodes, so it tries less often.
func (l *laneState) noteMiss(step time.Duration) {
	const usualMisses = 4
	l.misses++
	if l.misses > usualMisses {
		l.usualWait = l.patience()
		l.closedUntil = time.Now().Add(step << min(l.misses-usualMisses-1, 5))
	}
}

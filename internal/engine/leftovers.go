package engine

import (
	"context"
	"slices"
	"time"

	"hpcanary/internal/engine/peer"
)

// leftovers removes the jobs of a peer that has died. A peer that is only cut off from us goes on following its jobs, which
// the agent can see on the cluster, so it removes only those that nobody has followed for a long time.
type leftovers struct {
	daemon *Daemon
	// lookedAt is when the jobs were last looked at, and couldReach has the clusters that could be reached then.
	lookedAt   time.Time
	couldReach map[string]bool
	// removed are tokens.
	removed []string
}

// abandonedAfter is how many times its gone_after a peer's job must have been left alone.
const abandonedAfter = 15

func (l *leftovers) tend(ctx context.Context, peers []peer.Status) {
	at := slices.IndexFunc(peers, func(other peer.Status) bool { return other.IsGone && len(other.Standing.Jobs) > 0 })
	if at < 0 || time.Since(l.lookedAt) < 5*peers[at].GoneAfter {
		return
	}
	l.lookedAt = time.Now()
	// After an outage, a living peer gets the time until the next look to show itself.
	couldReach := l.couldReach
	l.couldReach = map[string]bool{}
	for _, check := range l.daemon.runningChecks() {
		verdict := l.daemon.ownStateOf(check.Name).At(l.daemon.clock.Now()).Verdict
		isDirect := check.InJob && check.Usage.Via == ""
		if !isDirect || verdict.Start.IsZero() || cannotGetThrough(check.Check, verdict) || l.couldReach[check.Cluster.Name] {
			continue
		}
		l.couldReach[check.Cluster.Name] = true
		for _, other := range peers {
			if other.IsGone && couldReach[check.Cluster.Name] {
				l.removeThrough(ctx, check, other)
			}
		}
	}
}

func (l *leftovers) removeThrough(ctx context.Context, check *scheduled, other peer.Status) {
	const mostAtOnce = 8
	tried := 0
	for _, job := range other.Standing.Jobs {
		if !job.IsDirect || job.Cluster != check.Cluster.Name || slices.Contains(l.removed, job.Token) || tried == mostAtOnce {
			continue
		}
		tried++
		isGone, err := check.live.canaries.RemoveAbandoned(ctx, check.Timeout, job.Token, abandonedAfter*other.GoneAfter)
		if err != nil {
			check.log.Debug("a job of a peer that is gone could not be removed", "peer", other.Name, "error", err)
		} else if isGone {
			l.daemon.log.Info("nothing is left of a job of a peer that is gone", "peer", other.Name, "check", job.Check)
			l.removed = append(l.removed, job.Token)
		}
	}
}

package probes

import (
	"slices"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/results"
)

// LooksAt reports whether the check should run at once when another check meets this fault. other is that check's state.
func (c *Check) LooksAt(trouble results.Trouble, other health.State) bool {
	switch {
	case !slices.Contains(c.Rule.LooksAt, trouble.Cause):
		return false
	case c.InJob && trouble.Reason == results.ReasonHung: // each job would leave a process stuck on one more node
		return false
	case trouble.Cause == c.Rule.Tests:
		return true
	case trouble.Status != results.Fail:
		return false
	case len(trouble.Targets) == 0:
		return true
	}
	isOwnFailedQueue := func(queue results.Result) bool {
		return queue.Status == results.Fail && isQueueOf(queue, *c.Usage.Job)
	}
	return trouble.Cause.Part == results.PartQueues && c.InJob && slices.ContainsFunc(other.Targets, isOwnFailedQueue)
}

// relate fills in what each check has to do with the others.
func (p *Plan) relate() {
	logins := map[*config.Cluster]*Check{}
	for _, cluster := range p.Config.Clusters {
		logins[cluster] = p.loginCheckOf(cluster)
	}
	for _, check := range p.Checks {
		shared := check.Uses()
		if check.Rule.Tests != ownCause(check.Check) && !slices.Contains(shared, check.Rule.Tests) {
			shared = append(shared, check.Rule.Tests)
		}
		check.Rule.Shares = len(shared) > 0
		login := logins[check.Cluster]
		if login != nil && slices.Contains(check.Needs, login.Name) { // being blocked by that check already makes it run
			shared = slices.DeleteFunc(shared, func(part results.Cause) bool { return slices.Contains(login.Uses(), part) })
		}
		if check.RunsOutOfTurn {
			check.Rule.LooksAt = shared
		}
		check.LeavesLogins = login != nil && check.Usage.Task != nil
	}
}

// loginCheckOf is the first check that tests the logins to the cluster, or nil.
func (p *Plan) loginCheckOf(cluster *config.Cluster) *Check {
	for _, check := range p.Checks {
		if check.Cluster == cluster && check.Rule.Tests.Part == results.PartLogin {
			return check
		}
	}
	return nil
}

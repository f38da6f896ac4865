package probes

import (
	"slices"
	"strings"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

func nameCause(host string) results.Cause {
	return results.Cause{Part: results.PartName, Of: strings.ToLower(strings.TrimSuffix(host, "."))}
}

// partOf is a part of the check's cluster.
func partOf(check *config.Check, part results.Part) results.Cause {
	if check.Cluster == nil {
		return results.Cause{}
	}
	return results.Cause{Part: part, Of: check.Cluster.Name}
}

func mountCause(check *config.Check, folder string) results.Cause {
	cause := partOf(check, results.PartMount)
	cause.Of += ":" + folder
	return cause
}

func ownCause(check *config.Check) results.Cause {
	return results.Cause{Part: results.PartCheck, Of: check.Name}
}

// logsIn is false where the prober is on the cluster, and for a job through a compute element.
func (c *Check) logsIn() bool {
	return c.OnCluster && c.Usage.Via == "" && c.Cluster != nil && c.Cluster.Login != nil
}

// usesBatch reports whether it calls the batch system's own commands.
func (c *Check) usesBatch() bool { return (c.InJob && c.Usage.Via == "") || c.Usage.Calls > 0 }

// Uses lists the parts that it must get through.
func (c *Check) Uses() (parts []results.Cause) {
	if c.logsIn() {
		parts = append(parts, nameCause(c.Cluster.Login.Host), partOf(c.Check, results.PartLogin))
	}
	if c.usesBatch() {
		parts = append(parts, partOf(c.Check, results.PartController))
	}
	if c.usesBatch() && c.InJob {
		parts = append(parts, partOf(c.Check, results.PartQueues))
	}
	return parts
}

var (
	noAddress = []results.Reason{
		results.ReasonServFail, results.ReasonNXDomain, results.ReasonNoData,
		results.ReasonRefused, results.ReasonUnreachable, results.ReasonTimeout,
	}
	noPlaceToRun = []results.Reason{results.ReasonClosed, results.ReasonMaintenance, results.ReasonStalled}
	ofStorage    = []results.Reason{
		results.ReasonNotMounted, results.ReasonRemounted, results.ReasonHung, results.ReasonNoSpace, results.ReasonReadOnly,
		results.ReasonCorrupt, results.ReasonIOError,
	}
)

// CauseOf says where the fault lies that one of its results shows.
func (c *Check) CauseOf(result results.Result) results.Cause {
	reason, tests := result.Reason, c.Rule.Tests
	isOverLimit := reason == results.ReasonSlow || reason == results.ReasonLimit
	mayBeOfLogin := c.logsIn() && !isOverLimit && (!c.InJob || result.IsVerdict()) // a job's nodes have phases of their own
	switch {
	case reason == results.ReasonProber:
		return results.Cause{Part: results.PartProber}
	case mayBeOfLogin && reason == results.ReasonResolve:
		return nameCause(c.Cluster.Login.Host)
	case mayBeOfLogin && remote.IsLoginPhase(result.Phase):
		return partOf(c.Check, results.PartLogin)
	case tests.Part == results.PartName && slices.Contains(noAddress, reason):
		return tests
	case c.usesBatch() && reason == results.ReasonController:
		return partOf(c.Check, results.PartController)
	case c.usesBatch() && reason == results.ReasonSubmitHost:
		return partOf(c.Check, results.PartSubmitHost)
	case c.usesBatch() && slices.Contains(noPlaceToRun, reason):
		return partOf(c.Check, results.PartQueues)
	case c.usesBatch() && slices.Contains(ofStorage, reason) && result.Phase == canary.PhaseRun:
		return mountCause(c.Check, c.Cluster.Workdir)
	case tests.Part == results.PartMount && (slices.Contains(ofStorage, reason) || reason == results.ReasonSlow):
		return tests
	}
	return ownCause(c.Check)
}

// Matters is false for a result that is no trouble of the check's, whatever its status.
func (c *Check) Matters(result results.Result) bool {
	return result.Reason != results.ReasonOutlier && (c.matters == nil || c.matters(result))
}

// LooksAt reports whether it should run at once when another check, which is in that state, meets this fault.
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
	return trouble.Cause.Part == results.PartQueues && c.InJob && slices.ContainsFunc(other.Targets, func(queue results.Result) bool {
		return queue.Status == results.Fail && isQueueOf(queue, *c.Usage.Job)
	})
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
		if login != nil && slices.Contains(check.Needs, login.Name) { // it looks when that one blocks it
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

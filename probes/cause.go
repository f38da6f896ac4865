package probes

import (
	"slices"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

func nameCause(host string) results.Cause {
	return results.Cause{Part: results.PartName, Of: strings.ToLower(strings.TrimSuffix(host, "."))}
}

// partOf names a part of the check's cluster as a cause.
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

// ownCause is the cause of a fault that no other check can meet.
func ownCause(check *config.Check) results.Cause {
	return results.Cause{Part: results.PartCheck, Of: check.Name}
}

// logsIn is false where the prober is on the cluster, and for a job through a compute element.
func (c *Check) logsIn() bool {
	return c.OnCluster && c.Usage.Via == "" && c.Cluster != nil && c.Cluster.Login != nil
}

// usesBatch reports whether it calls the batch system's own commands.
func (c *Check) usesBatch() bool { return (c.InJob && c.Usage.Via == "") || c.Usage.Calls > 0 }

// Uses lists the parts of the cluster that the check must get through.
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
	reasonsForNoAddress = []results.Reason{
		results.ReasonServFail, results.ReasonNXDomain, results.ReasonNoData,
		results.ReasonRefused, results.ReasonUnreachable, results.ReasonTimeout,
	}
	reasonsForNoPlaceToRun = []results.Reason{results.ReasonClosed, results.ReasonMaintenance, results.ReasonStalled}
	reasonsOfStorage       = []results.Reason{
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
	case tests.Part == results.PartName && slices.Contains(reasonsForNoAddress, reason):
		return tests
	case c.usesBatch() && reason == results.ReasonController:
		return partOf(c.Check, results.PartController)
	case c.usesBatch() && reason == results.ReasonSubmitHost:
		return partOf(c.Check, results.PartSubmitHost)
	case c.usesBatch() && slices.Contains(reasonsForNoPlaceToRun, reason):
		return partOf(c.Check, results.PartQueues)
	case c.usesBatch() && slices.Contains(reasonsOfStorage, reason) && result.Phase == results.PhaseRun:
		return mountCause(c.Check, c.Cluster.Workdir)
	case tests.Part == results.PartRecords && reason == results.ReasonRecords:
		return tests
	case tests.Part == results.PartMount && (slices.Contains(reasonsOfStorage, reason) || reason == results.ReasonSlow):
		return tests
	}
	return ownCause(c.Check)
}

// Matters is false for a result that is no trouble of the check's, whatever its status.
func (c *Check) Matters(result results.Result) bool {
	return result.Reason != results.ReasonOutlier && (c.matters == nil || c.matters(result))
}

package web

import (
	"cmp"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// These fixed words are all that the public is told of a cause.
var (
	publicObstacles = map[results.Part]string{
		results.PartName:       "the cluster's name cannot be looked up",
		results.PartLogin:      "logins are down",
		results.PartController: "the batch system is down",
		results.PartQueues:     "jobs do not start",
		results.PartSubmitHost: "jobs cannot be submitted",
	}
	publicBlindness = map[results.Reason]string{
		results.ReasonStale:       "It has not been checked lately.",
		results.ReasonUntested:    "It has not been checked lately.",
		results.ReasonBlocked:     "It cannot be checked while something that it needs is down.",
		results.ReasonBusy:        "The test job is still waiting in the queue.",
		results.ReasonWaiting:     "The test job is still waiting in the queue.",
		results.ReasonMaintenance: "It cannot be checked while the nodes are reserved for maintenance.",
	}
)

// publicWhy says why a service is not known, or is down on account of another. It is empty if the answer says it all.
func publicWhy(view status.View, topic status.Topic) string {
	obstacle := publicObstacles[obstacleOf(view, topic.Check)]
	switch {
	case topic.Reply == health.CannotTell && obstacle != "":
		return "It cannot be checked while " + obstacle + "."
	case topic.Reply == health.CannotTell:
		return cmp.Or(publicBlindness[topic.Reason], "The monitor cannot check it just now.")
	case topic.Status == results.Fail && obstacle != "" && !slices.Contains(topic.Checks, topic.Check):
		return "This is because " + obstacle + "."
	}
	return ""
}

// obstacleOf is the part whose fault stops a check, or stops one that blocks it. It is empty if none is known.
func obstacleOf(view status.View, check string) results.Part {
	suspects := []string{check}
	if view.State(check).Verdict.Reason == results.ReasonBlocked {
		suspects = view.History.Rules.Needed(check)
	}
	for _, suspect := range suspects {
		if state := view.State(suspect); state.Verdict.Status == results.Fail {
			return cmp.Or(state.Cause().Part, view.History.Rules.Of(suspect).Tests.Part)
		}
	}
	return ""
}

// isInMaintenance reports whether a window covers the check that the answer rests on. A failure outside the windows outranks that.
func isInMaintenance(view status.View, topic status.Topic) bool {
	failsUnplanned := func(check string) bool {
		state := view.State(check)
		return !view.Alarms[check].Muted && state.Verdict.Status == results.Fail && topic.Question.IsAbout(state.Cause())
	}
	return view.Alarms[topic.Check].Muted && !slices.ContainsFunc(topic.Checks, failsUnplanned)
}

// Package health decides how a check is doing, for every consumer. It is pure:
// the time is always passed in.
package health

import (
	"fmt"
	"slices"

	"hpcanary/config"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// Everything is the target that stands for a whole machine.
const Everything = "all"

// IsOngoing reports whether a result only says that its job waits or runs. Its times are not final.
func IsOngoing(result results.Result) bool {
	_, noted := result.Notes.Get(results.NoteOngoing)
	return noted || result.Reason == results.ReasonBusy || result.Reason == results.ReasonWaiting
}

// Judge gives the verdict on a round from its targets' results. The quorum is of
// nodes: a link or a storage target that they share must be up in any case.
func Judge(targets []results.Result, quorum config.Quorum) results.Finding {
	isShared := func(target results.Result) bool { return results.ScopeOf(target) != results.ScopeNode }
	if !slices.ContainsFunc(targets, isShared) {
		return judge(targets, quorum)
	}
	nodes := results.InScope(results.ScopeNode, targets)
	shared := judge(slices.DeleteFunc(slices.Clone(targets), func(target results.Result) bool { return !isShared(target) }), config.Quorum{Share: 1})
	if verdict := judge(nodes, quorum); len(nodes) > 0 && !shared.Status.WorseThan(verdict.Status) {
		return verdict
	}
	return shared
}

func judge(targets []results.Result, quorum config.Quorum) results.Finding {
	if len(targets) == 0 {
		return fault.Unknown(results.ReasonUntested, "", "there was no target to test").Finding
	}
	counts := map[results.Status]int{}
	for _, target := range targets {
		counts[target.Status]++
	}
	needed := quorum.Of(len(targets))
	up := counts[results.Pass] + counts[results.Warn]
	status := results.Fail
	switch {
	case up >= needed && counts[results.Pass] == len(targets):
		if len(targets) == 1 {
			return fault.Pass(Naming(targets[0]))
		}
		return fault.Pass(fmt.Sprintf("all %d targets pass", len(targets)))
	case up >= needed:
		status = results.Warn
	case up+counts[results.Unknown] >= needed:
		status = results.Unknown
	case counts[results.Fail] == 0:
		return fault.Fail(results.ReasonMismatch, "", fmt.Sprintf("the quorum is %d targets, and there are only %d", needed, len(targets))).Finding
	}
	// An unknown verdict is explained by a target that is unknown, not by one that failed.
	cause := targets[0]
	for _, target := range targets {
		if cause.Status != status || status == results.Warn {
			if target.Status.WorseThan(cause.Status) || (status == results.Unknown && target.Status == status) {
				cause = target
			}
		}
	}
	verdict := results.Finding{Status: status, Reason: cause.Reason, Phase: cause.Phase, Message: Naming(cause)}
	if len(targets) > 1 {
		verdict.Message = fmt.Sprintf("%d of %d targets pass; %s", counts[results.Pass], len(targets), verdict.Message)
	}
	return verdict
}

// Naming returns the result's message, with its target named once.
func Naming(result results.Result) string {
	if plaintext.Mentions(result.Message, result.Target) || result.Target == Everything {
		return result.Message
	}
	return result.Target + ": " + result.Message
}

// Blocks reports whether a check in this state stops those that need it from running.
func Blocks(needed results.Finding) bool {
	return needed.Status == results.Fail || needed.Reason == results.ReasonBlocked
}

package health

import (
	"fmt"
	"slices"

	"hpcanary/config"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// WholeMachine is the target that stands for a whole machine.
const WholeMachine = "all"

// QuorumStatus says whether enough targets have passed. It is pass if they have, unknown if
// the untested ones could still make up the number, and fail if even those could not.
func QuorumStatus(passed, untested, needed int) results.Status {
	switch {
	case passed >= needed:
		return results.Pass
	case passed+untested >= needed:
		return results.Unknown
	}
	return results.Fail
}

// Judge gives the verdict on a round from its targets' results. The quorum applies only to
// nodes. Whatever they share, such as a link or a storage target, must be up in any case.
func Judge(targets []results.Result, quorum config.Quorum) results.Finding {
	isNode := func(target results.Result) bool { return results.ScopeOf(target) == results.ScopeNode }
	isShared := func(target results.Result) bool { return !isNode(target) }
	if !slices.ContainsFunc(targets, isShared) {
		return judgeByQuorum(targets, quorum)
	}
	nodes := results.InScope(results.ScopeNode, targets)
	shared := slices.DeleteFunc(slices.Clone(targets), isNode)
	ofNodes := judgeByQuorum(nodes, quorum)
	ofShared := judgeByQuorum(shared, config.Quorum{Share: 1})
	if len(nodes) == 0 || ofShared.Status.WorseThan(ofNodes.Status) {
		return ofShared
	}
	return ofNodes
}

// judgeByQuorum passes only if every target does. If fewer do, but enough are up, it warns.
func judgeByQuorum(targets []results.Result, quorum config.Quorum) results.Finding {
	if len(targets) == 0 {
		return fault.Unknown(results.ReasonUntested, "", "there was no target to test").Finding
	}
	counts := map[results.Status]int{}
	for _, target := range targets {
		counts[target.Status]++
	}
	needed := quorum.Of(len(targets))
	up := counts[results.Pass] + counts[results.Warn]
	status := QuorumStatus(up, counts[results.Unknown], needed)
	if status == results.Pass && counts[results.Pass] < len(targets) {
		status = results.Warn
	}

	switch {
	case status == results.Pass && len(targets) == 1:
		return fault.Pass(MessageWithTarget(targets[0]))
	case status == results.Pass:
		return fault.Pass(fmt.Sprintf("all %d targets pass", len(targets)))
	case status == results.Fail && counts[results.Fail] == 0:
		message := fmt.Sprintf("the quorum is %d targets, and there are only %d", needed, len(targets))
		return fault.Fail(results.ReasonMismatch, "", message).Finding
	}
	example := targetExplaining(status, targets)
	verdict := results.Finding{Status: status, Reason: example.Reason, Phase: example.Phase, Message: MessageWithTarget(example)}
	if len(targets) > 1 {
		verdict.Message = fmt.Sprintf("%d of %d targets pass; %s", counts[results.Pass], len(targets), verdict.Message)
	}
	return verdict
}

// targetExplaining picks the target that a verdict takes its reason from: the first of the worst.
// An unknown verdict is explained by a target that is unknown, and not by one that failed.
func targetExplaining(verdict results.Status, targets []results.Result) results.Result {
	worst := targets[0]
	for _, target := range targets {
		if verdict == results.Unknown && target.Status == results.Unknown {
			return target
		}
		if target.Status.WorseThan(worst.Status) {
			worst = target
		}
	}
	return worst
}

// MessageWithTarget returns the result's message, with its target in front unless the message names it already.
func MessageWithTarget(result results.Result) string {
	if result.Message == "" {
		return result.Target
	}
	if plaintext.Mentions(result.Message, result.Target) || result.Target == WholeMachine {
		return result.Message
	}
	return result.Target + ": " + result.Message
}

// IsOngoing reports whether a result only says that its job waits or runs. The times of such a result are not final.
func IsOngoing(result results.Result) bool {
	_, isNoted := result.Notes.Get(results.NoteOngoing)
	return isNoted || onlyWaits(result.Finding)
}

// Blocks reports whether a check with this verdict stops the checks that need it from running.
func Blocks(needed results.Finding) bool {
	return needed.Status == results.Fail || needed.Reason == results.ReasonBlocked
}

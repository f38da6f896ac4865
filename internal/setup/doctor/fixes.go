package doctor

import (
	"regexp"
	"strings"

	"hpcanary/results"
)

// ownFix matches how hpcanary's own errors begin their advice.
var ownFix = regexp.MustCompile(`; ((?:add|allow|as root|build|check|choose|did you mean|fill|for an account|give|if (?:it is wanted|that is meant|those are)|install|it must|it needs|keep|` +
	`log in|make|mend|move|name|put|raise|remove|renew|run|see|set|start|use|write)\b.*)`)

// splitFix parts a message from its advice, which a finding has no field for. It passes over quoted words,
// which are a cluster's. It decides only how a step is laid out, and never its status.
func splitFix(message string) (cause, fix string) {
	for from := 0; ; {
		at := ownFix.FindStringSubmatchIndex(message[from:])
		if at == nil {
			return message, ""
		}
		cause = message[:from+at[0]]
		if strings.Count(cause, `"`)%2 == 0 {
			return cause, message[from+at[2]:]
		}
		from += at[2]
	}
}

func fixFor(finding results.Finding) string {
	switch reason, phase := finding.Reason, finding.Phase; {
	case reason == results.ReasonTimeout && (phase == "auth" || phase == "session"):
		return "look at the home file system and the directory service on that node, and at the account's start-up files"
	case reason == results.ReasonTimeout && phase == "run":
		return "look at that node's prologue and mounts, or raise the check's walltime"
	case reason == results.ReasonExit && phase == "run":
		return "look in the batch system's log on that node"
	case reason == results.ReasonRejected && strings.Contains(strings.ToLower(finding.Message), "account"):
		return "name an account that this user may charge in the check's args, as in [--account=NAME] for Slurm or [-A, NAME] for qsub"
	}
	if fix, known := fixes[finding.Reason]; known {
		return fix
	}
	return "docs/reasons.md says what to look at for " + string(finding.Reason)
}

// fixes are what to change in a set-up that has never worked. docs/reasons.md has what to look at when one stops working.
var fixes = map[results.Reason]string{
	results.ReasonResolve:     "check the spelling of the host; if this prober's DNS cannot see it, set the login's resolver or addresses",
	results.ReasonRefused:     "check the address and the port, and that the service runs there",
	results.ReasonUnreachable: "ask for a route and a firewall rule from this host, or set the login's jump",
	results.ReasonTimeout:     "a firewall may be dropping it: ask for a rule from this host, or set the login's jump",
	results.ReasonTLS:         "name the authority that signed its certificate as ca",
	results.ReasonProtocol:    "check that this is the right port, and that no wrapper changes what the batch commands print",
	results.ReasonHostKey:     "ask the site for its fingerprint; only if that is the one shown, put that key in known_hosts in place of any old one",
	results.ReasonAuth:        "check the user and the key, and that the site lists that key for this host's address",
	results.ReasonMFA:         "ask the site for a key without a second factor (hpcanary access-kit writes the request), or use a control_socket",
	results.ReasonNoLogin:     "wait until logins are open, or ask the site to let this account in",
	results.ReasonExit:        "look at the account's shell and its start-up files",
	results.ReasonRejected:    "give the check the queue, walltime and args that this site asks of every job",
	results.ReasonController:  "look at the controller, and at this login node's way to it",
	results.ReasonSubmitHost:  "look at munged, or the batch system's own authentication and config, on that node",
	results.ReasonBusy:        "nothing is known to be wrong: run doctor with a longer --wait, or give the check a quieter queue",
	results.ReasonWaiting:     "run doctor with a longer --wait, or give the check a quieter queue",
	results.ReasonStalled:     "look at the scheduler",
	results.ReasonClosed:      "give the check a queue that is open, or have this one opened",
	results.ReasonMaintenance: "run doctor again after the maintenance",
	results.ReasonLost:        "set the cluster's workdir to a folder that all login and compute nodes share, and that is not purged",
	results.ReasonNotMounted:  "set the cluster's workdir to a folder that the compute nodes mount too, or mend that node's mount",
	results.ReasonIOError:     "set the cluster's workdir to a folder that the compute nodes may write",
	results.ReasonReadOnly:    "set the cluster's workdir to a folder that the account may write",
	results.ReasonNoSpace:     "make room in the workdir, or move it",
	results.ReasonQuota:       "make room under the account's quota, or move the workdir",
	results.ReasonHung:        "look at the file system that holds the workdir",
	results.ReasonPolicy:      "run hpcanary access-kit again, and have the site install the new policy",
	results.ReasonAgent:       "check the cluster's agent, workdir and setup",
	results.ReasonProber:      "mend that on this host",
	results.ReasonUntested:    "run doctor again",
}

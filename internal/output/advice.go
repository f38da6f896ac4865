package output

import (
	"cmp"
	"strings"

	"hpcanary/results"
)

// advice is what to do about one reason.
type advice struct {
	// lookAt is for a check that has stopped working. It is the last column of docs/reasons.md, and a test keeps
	// the two the same. CHECK stands for the check's name.
	lookAt string
	// lookAtInPhase takes the place of lookAt for a failure in one of these phases. The phase tells what was being spoken to.
	lookAtInPhase map[string]string
	// fix is what to change in a set-up that has never worked. It may be empty.
	fix string
	// fixInPhase takes the place of fix for a failure in one of these phases.
	fixInPhase map[string]string
}

// WhatToLookAt says what to look at first when a check has that finding.
func WhatToLookAt(check string, finding results.Finding) string {
	found := adviceByReason[finding.Reason]
	return strings.ReplaceAll(cmp.Or(found.lookAtInPhase[finding.Phase], found.lookAt), "CHECK", check)
}

// FixFor says what to change in a set-up that fails with that reason, in that phase. The phase may be empty.
func FixFor(reason results.Reason, phase string) string {
	found := adviceByReason[reason]
	return cmp.Or(found.fixInPhase[phase], found.fix, "docs/reasons.md says what to look at for "+string(reason))
}

const fixForHungLogin = "look at the home file system and the directory service on that node, and at the account's start-up files"

// Each of these is the advice for several phases.
const (
	atTheDNSServer = "that DNS server, its forwarders, and firewalls on the way to it"
	atTheHome      = "the home file system and the directory service on that node"
	atTheServer    = "the load and the log of whatever the message names"
	atTheListener  = "what listens there"
)

const atTheGPU = "mend that node as the message says"

func inGPUPhases(text string) map[string]string {
	byPhase := map[string]string{}
	for _, phase := range results.GPUPhases() {
		byPhase[phase] = text
	}
	return byPhase
}

var adviceByReason = map[results.Reason]advice{
	results.ReasonResolve: {
		lookAt: "the zone, and the prober's resolver",
		fix:    "check the spelling of the host; if this prober's DNS cannot see it, set the login's resolver or addresses",
	},
	results.ReasonServFail: {lookAt: "its zone and its forwarders"},
	results.ReasonNXDomain: {lookAt: "the zone"},
	results.ReasonNoData:   {lookAt: "the zone"},
	results.ReasonRefused: {
		lookAt: "whether the service runs",
		fix:    "check the address and the port, and that the service runs there",
	},
	results.ReasonUnreachable: {
		lookAt: "links and firewalls",
		fix:    "ask for a route and a firewall rule from this host, or set the login's jump",
	},
	results.ReasonTimeout: {
		lookAt: "what the message says was waited for, and the check's timeout",
		lookAtInPhase: map[string]string{
			"resolve":              "the prober's resolver, and the zone's servers",
			"query":                atTheDNSServer,
			"tcp_fallback":         atTheDNSServer,
			results.PhaseJump:      "the jump host, and the way to it",
			results.PhaseConnect:   "the network, firewalls, and whether that host is up",
			results.PhaseHandshake: "sshd, and the load on that node",
			results.PhaseAuth:      atTheHome,
			results.PhaseSession:   atTheHome,
			"greeting":             atTheServer,
			"tls":                  atTheServer,
			"response":             atTheServer,
			"transfer":             atTheServer,
			results.PhaseRun:       "that node's prologue and mounts, and the check's walltime",
		},
		fix: "a firewall may be dropping it: ask for a rule from this host, or set the login's jump",
		fixInPhase: map[string]string{
			results.PhaseAuth:    fixForHungLogin,
			results.PhaseSession: fixForHungLogin,
			results.PhaseRun:     "look at that node's prologue and mounts, or raise the check's walltime",
		},
	},
	results.ReasonTLS: {
		lookAt: "the message",
		fix:    "name the authority that signed its certificate as ca",
	},
	results.ReasonProtocol: {
		lookAt: "what listens there, and wrappers around batch commands",
		lookAtInPhase: map[string]string{
			"query":                atTheListener,
			"tcp_fallback":         atTheListener,
			results.PhaseHandshake: atTheListener,
			"greeting":             atTheListener,
			"transfer":             atTheListener,
		},
		fix: "check that this is the right port, and that no wrapper changes what the batch commands print",
	},
	results.ReasonMismatch: {
		lookAt: "the message, and what the check expects",
		lookAtInPhase: map[string]string{
			"query":    "the zone's records, and the check's expect",
			"greeting": "what listens there, and the check's expect",
			"response": "the web server's log, and the service behind it",
			"transfer": "the page itself, and the check's body",
			"share":    "what that node has mounted there",
		},
	},
	results.ReasonHostKey: {
		lookAt: "the fingerprints in the message; confirm them before editing known_hosts",
		fix:    "ask the site for its fingerprint; only if that is the one shown, put that key in known_hosts in place of any old one",
	},
	results.ReasonAuth: {
		lookAt: "the account, its key and the directory service; for a CE, its lists of users and the token's issuer",
		fix:    "check the user and the key, and that the site lists that key for this host's address",
	},
	results.ReasonMFA: {
		lookAt: "an exception for the account",
		fix:    "ask the site for a key without a second factor (hpcanary access-kit writes the request), or use totp or a control_socket",
	},
	results.ReasonNoLogin: {
		lookAt: "the notice in the message",
		fix:    "wait until logins are open, or ask the site to let this account in",
	},
	results.ReasonExit: {
		lookAt: "its last words in the message",
		fix:    "look at the account's shell and its start-up files",
		fixInPhase: map[string]string{
			results.PhaseRun: "look in the batch system's log on that node",
		},
	},
	results.ReasonBusy: {
		lookAt: "nothing",
		fix:    "nothing is known to be wrong: run doctor with a longer --wait, or give the check a quieter queue",
	},
	results.ReasonWaiting: {
		lookAt: "the message, for what could not be seen",
		fix:    "run doctor with a longer --wait, or give the check a quieter queue",
	},
	results.ReasonStalled: {
		lookAt: "the scheduler, and nodes that do not boot; in handoff or output, A-REX or the job router",
		fix:    "look at the scheduler",
	},
	results.ReasonClosed: {
		lookAt: "the states of queues and nodes",
		fix:    "give the check a queue that is open, or have this one opened",
	},
	results.ReasonMaintenance: {
		lookAt: "probe --reservation NAME tests inside it",
		fix:    "run doctor again after the maintenance",
	},
	results.ReasonRejected: {
		lookAt: "the account, QOS and limits in the message",
		fix:    "give the check the queue, walltime and args that this site asks of every job",
	},
	results.ReasonController: {
		lookAt: "slurmctld, qmaster, pbs_server or the schedd",
		fix:    "look at the controller, and at this login node's way to it",
	},
	results.ReasonSubmitHost: {
		lookAt: "munged, pbs_iff or trqauthd, and the batch config on that node",
		fix:    "look at munged, or the batch system's own authentication and config, on that node",
	},
	results.ReasonOverloaded: {lookAt: "that user's scripts"},
	results.ReasonNodeFail:   {lookAt: "that node"},
	results.ReasonLost: {
		lookAt: "the controller's or the CE's log, and the workdir",
		fix:    "set the cluster's workdir to a folder that all login and compute nodes share, and that is not purged",
	},
	results.ReasonExpiring: {lookAt: "whatever renews it"},
	results.ReasonNotMounted: {
		lookAt: "that node's mounts",
		fix:    "set the cluster's workdir to a folder that the compute nodes mount too, or mend that node's mount",
	},
	results.ReasonRemounted: {lookAt: "what ran on that node at that time: cron, configuration management, health checks"},
	results.ReasonHung: {
		lookAt:        "the servers, and that node's client",
		lookAtInPhase: inGPUPhases("that node's kernel log, before you reboot it"),
		fix:           "look at the file system that holds the workdir",
		fixInPhase:    inGPUPhases("reboot that node"),
	},
	results.ReasonNoSpace: {
		lookAt: "its space and inodes",
		fix:    "make room in the workdir, or move it",
	},
	results.ReasonQuota: {
		lookAt: "the account's files",
		fix:    "make room under the account's quota, or move the workdir",
	},
	results.ReasonReadOnly: {
		lookAt: "that node's kernel log",
		fix:    "set the cluster's workdir to a folder that the account may write",
	},
	results.ReasonCorrupt: {
		lookAt:        "the file system, link or node, at once",
		lookAtInPhase: inGPUPhases("the GPU or the nodes in the message"),
	},
	results.ReasonMissing:   {lookAt: "that node's kernel log, and the GPU's seat and power", fix: atTheGPU},
	results.ReasonDriver:    {lookAt: "that node's kernel log, and what was last updated there", fix: atTheGPU},
	results.ReasonECC:       {lookAt: "the message, for whether to reset the GPU or replace it", fix: atTheGPU},
	results.ReasonThrottled: {lookAt: "that node's fans, coolant and power supplies", fix: atTheGPU},
	results.ReasonLink:      {lookAt: "the link in the message", fix: atTheGPU},
	results.ReasonIOError: {
		lookAt: "the message",
		fix:    "set the cluster's workdir to a folder that the compute nodes may write",
	},
	results.ReasonSlow:    {lookAt: "hpcanary history CHECK"},
	results.ReasonLimit:   {lookAt: "hpcanary history CHECK"},
	results.ReasonSlowed:  {lookAt: "what has changed since then; if the new level is meant, run hpcanary baseline --accept CHECK"},
	results.ReasonOutlier: {lookAt: "the update that it may have missed, or what slows it"},
	results.ReasonProber: {
		lookAt: "its keys, disk and network, and any controls",
		fix:    "mend that on this host",
	},
	results.ReasonAgent: {
		lookAt: "the fix in the message",
		fix:    "check the cluster's agent, workdir and setup",
	},
	results.ReasonPolicy: {
		lookAt: "a new access kit",
		fix:    "run hpcanary access-kit again, and have the site install the new policy",
	},
	results.ReasonSuspect: {lookAt: "that node's mounts and logs, and what the canaries that were sent to it found"},
	results.ReasonRecords: {
		lookAt: "the accounting database, and whether the account may see all users' jobs",
		fix:    "have the site let the account see all users' jobs, or remove the check",
	},
	results.ReasonBlocked: {lookAt: "that check"},
	results.ReasonStale:   {lookAt: "whether the daemon runs"},
	results.ReasonUntested: {
		lookAt: "the message",
		fix:    "run doctor again",
	},
}

package output

import (
	"strings"

	"hpcanary/results"
)

// advice is the last column of docs/reasons.md, and a test holds the two together.
var advice = []struct {
	reason results.Reason
	lookAt string
}{
	{results.ReasonResolve, "the zone, and the prober's resolver"},
	{results.ReasonServFail, "its zone and its forwarders"},
	{results.ReasonNXDomain, "the zone"},
	{results.ReasonNoData, "the zone"},
	{results.ReasonRefused, "whether the service runs"},
	{results.ReasonUnreachable, "links and firewalls"},
	{results.ReasonTimeout, "the phase: connect is the network, handshake is sshd, auth and session are often the home file system or the directory"},
	{results.ReasonTLS, "the message"},
	{results.ReasonProtocol, "what listens there, and wrappers around batch commands"},
	{results.ReasonMismatch, "the message, and the check's expect"},
	{results.ReasonHostKey, "the fingerprints in the message; confirm them before editing known_hosts"},
	{results.ReasonAuth, "the account, its key and the directory service; for a CE, its lists of users and the token's issuer"},
	{results.ReasonMFA, "an exception for the account"},
	{results.ReasonNoLogin, "the notice in the message"},
	{results.ReasonExit, "its last words in the message"},
	{results.ReasonBusy, "nothing"},
	{results.ReasonWaiting, "the message, for what could not be seen"},
	{results.ReasonStalled, "the scheduler, and nodes that do not boot; in handoff or output, A-REX or the job router"},
	{results.ReasonClosed, "the states of queues and nodes"},
	{results.ReasonMaintenance, "probe --reservation NAME tests inside it"},
	{results.ReasonRejected, "the account, QOS and limits in the message"},
	{results.ReasonController, "slurmctld, qmaster, pbs_server or the schedd"},
	{results.ReasonSubmitHost, "munged, pbs_iff or trqauthd, and the batch config on that node"},
	{results.ReasonOverloaded, "that user's scripts"},
	{results.ReasonNodeFail, "that node"},
	{results.ReasonLost, "the controller's or the CE's log, and the workdir"},
	{results.ReasonExpiring, "whatever renews it"},
	{results.ReasonNotMounted, "that node's mounts"},
	{results.ReasonRemounted, "what ran on that node at that time: cron, configuration management, health checks"},
	{results.ReasonHung, "the servers, and that node's client"},
	{results.ReasonNoSpace, "its space and inodes"},
	{results.ReasonQuota, "the account's files"},
	{results.ReasonReadOnly, "that node's kernel log"},
	{results.ReasonCorrupt, "the file system, link or node, at once"},
	{results.ReasonIOError, "the message"},
	{results.ReasonSlow, "hpcanary history CHECK"},
	{results.ReasonLimit, "hpcanary history CHECK"},
	{results.ReasonOutlier, "the update that it may have missed"},
	{results.ReasonProber, "its keys, disk and network, and any controls"},
	{results.ReasonAgent, "the fix in the message"},
	{results.ReasonPolicy, "a new access kit"},
	{results.ReasonBlocked, "that check"},
	{results.ReasonStale, "whether the daemon runs"},
	{results.ReasonUntested, "the message"},
}

// lookAt says what to look at first.
func lookAt(check string, reason results.Reason) string {
	for _, entry := range advice {
		if entry.reason == reason {
			return strings.ReplaceAll(entry.lookAt, "CHECK", check)
		}
	}
	return ""
}

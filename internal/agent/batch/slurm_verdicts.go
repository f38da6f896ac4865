package batch

import (
	"regexp"
	"strings"
)

// This file gives a verdict on every word with which Slurm 20.11 to 26.05 describes a job or a node.
// A word that is not here is never taken for busy or for up.

// slurmJobStates holds the states that say all by themselves. A pending job is judged by slurmReasons.
var slurmJobStates = map[string]standing{
	"RUNNING":    {state: JobRunning},
	"COMPLETING": {state: JobRunning},
	"RESIZING":   {state: JobRunning},
	"SIGNALING":  {state: JobRunning}, //nolint:misspell // Slurm's own word
	"STAGE_OUT":  {state: JobRunning},

	"CONFIGURING":   {state: JobStarting},
	"POWER_UP_NODE": {state: JobStarting},

	"SUSPENDED":     waitingFor(ForTurn),
	"STOPPED":       waitingFor(ForRelease),
	"REQUEUE_HOLD":  waitingFor(ForRelease),
	"SPECIAL_EXIT":  waitingFor(ForRelease),
	"RESV_DEL_HOLD": waitingFor(ForReplacement),

	"COMPLETED":     {state: JobExited},
	"FAILED":        {state: JobExited},
	"CANCELLED":     {state: JobCancelled},
	"PREEMPTED":     {state: JobDropped},
	"REVOKED":       {state: JobDropped},
	"DEADLINE":      {state: JobDropped},
	"TIMEOUT":       {state: JobTimedOut},
	"NODE_FAIL":     {state: JobNodeFailed},
	"BOOT_FAIL":     {state: JobNodeFailed},
	"LAUNCH_FAILED": {state: JobNodeFailed},
	"RECONFIG_FAIL": {state: JobNodeFailed},
	"OUT_OF_MEMORY": {state: JobKilled},
	"OUT_OF_ME+":    {state: JobKilled},
}

const slurmPendingStates = "PENDING REQUEUED REQUEUE_FED EXPEDITING"

// slurmReasons holds the reasons of a pending job, and the free text that Slurm puts in their place. The first match counts.
var slurmReasons = []struct {
	standing
	pattern *regexp.Regexp
}{
	{waitingFor(ForScheduler), wholly(``)},
	{waitingFor(ForOthers), wholly(`Priority`)},
	{waitingFor(ForMaintenance), wholly(`ReqNodeNotAvail, Reserved for maintenance`)},
	{waitingFor(ForNodes), wholly(
		`Resources`, `ReqNodeNotAvail.*`, `Nodes required for job .*`, `NodeDown`, `Constraints`, `SchedDefer`, `Prolog`, `Cleaning`,
	)},
	// Slurm 26.05 puts these in the place of Resources.
	{waitingFor(ForNodes), wholly(
		`Required nodes (lack available resources|do not fit topology)`, `No suitable topology unit found.*`,
		`(Insufficient resources in|Weight-based selection .*) topology unit`, `No available nodes in topology`,
		`Exceeded maximum node limit during topology allocation`,
	)},
	{waitingFor(ForQueue), wholly(`PartitionDown`, `PartitionInactive`)},
	{waitingFor(ForRelease), wholly(`JobHeld(Admin|User)`, `job requeued in (held|special exit) state`)},
	{waitingFor(ForReplacement), wholly(`Reservation(Deleted|Invalid)`, `Reservation .*(was deleted|is invalid|has ended)`)},

	// It got its nodes, and could not be started on them.
	{standing{state: JobErrored}, wholly(
		`.* requeued held`, `JobHoldMaxRequeue`, `JobLaunchFailure`, `SystemFailure`, `BurstBufferOperation`,
	)},

	// It waits for something that running jobs hold, or for a set time.
	{waitingFor(ForTurn), wholly(
		`BeginTime`, `Dependency`, `Reservation`, `Licenses`, `JobArrayTaskLimit`, `FedJobLock`, `MaxPoweredUpNodes`,
		`BurstBuffer(Resources|StageIn)`, `NvidiaImexChannels`, `MpiPortsBusy`,
	)},

	// A limit on RunMinutes counts only running jobs, and so it clears as they end. One on Minutes or Wall is an allocation.
	{waitingFor(ForLimit), wholly(`(QOS|Assoc)Grp\w+RunMinutes(Limit)?`)},
	{waitingFor(ForNothing), wholly(`(QOS|Assoc)Grp\w*(Minutes|Wall)(Limit)?`, `Job is at or exceeds .*`)},
	{waitingFor(ForLimit), wholly(
		`(QOS|Assoc)Grp\w+`, `Max\w+PerAccount`, `(QOS|Association)(Job|Resource)Limit`, slurmOwnLimits,
	)},

	// The job asks for more than its partition, account or QOS allows.
	{waitingFor(ForNothing), wholly(
		`Partition(Node|Time)Limit`, `BadConstraints`, `MaxMemPerLimit`, `DependencyNeverSatisfied`, `DeadLine`,
		`(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?`, `QOSMin\w+`, `(QOS|Association)TimeLimit`,
		`(QOS|Account)NotAllowed`, `Job's (account|QOS) not .*`, `uid \d+ not in group permitted .*`,
	)},

	// These pass when the accounting database returns, when old usage decays, or when nodes join the partition.
	{waitingFor(ForChange), wholly(`Invalid(Account|QOS)`, `AccountingPolicy`, `QOSUsageThreshold`, `PartitionConfig`)},

	// These say how a requeued job's last run ended, until the scheduler considers it again.
	{waitingFor(ForScheduler), wholly(`NonZeroExitCode`, `RaisedSignal.*`, `TimeLimit`, `InactiveLimit`, `OutOfMemory`)},
}

// slurmOwnLimits are the limits that count only the user's own jobs.
const slurmOwnLimits = `(QOS)?Max\w+PerUser(Limit)?|AssocMax(Jobs|SubmitJob)Limit`

var slurmOwnLimit = wholly(slurmOwnLimits)

// slurmStanding lets the state count for more than the reason, which may be left over or be free text.
func slurmStanding(native, reason string) standing {
	word, _, _ := strings.Cut(native, " ") // as in "CANCELLED by 1500"
	byReason := slurmStandingByReason(reason)
	byState, isKnown := slurmJobStates[word]
	switch {
	case hasWord(slurmPendingStates, word):
		return byReason
	case !isKnown:
		return standing{state: JobUnclear}
	case byState.obstacle == ForRelease && byReason.state == JobErrored:
		return byReason
	case word == "FAILED" && byReason.obstacle.IsRefusal():
		return standing{state: JobRefused}
	}
	return byState
}

func slurmStandingByReason(reason string) standing {
	for _, row := range slurmReasons {
		if row.pattern.MatchString(reason) {
			return row.standing
		}
	}
	return waitingFor(ForUnknown)
}

// slurmNodeWords are the base states, flags and suffixes of a node. The first row with a word that a node has gives its state.
var slurmNodeWords = []struct {
	state NodeState
	words string
}{
	{state: NodeSilent, words: "not_responding *"},
	{state: NodeDown, words: "down error fail failing failg inval invalid_reg reboot_issued ^"},
	{state: NodeDrained, words: "drain drained draining drng"},
	{state: NodeMaintenance, words: "maintenance maint $"},
	{state: NodeUnknown, words: "unknown unk"},
	{state: NodeBusy, words: "allocated alloc mixed mix completing comp +"},
	{state: NodeDrained, words: "reboot boot"},
	{state: NodeSleeping, words: "powered_down powering_down powering_up pow_dn pow_up ~ % #"},
	{state: NodeReserved, words: "reserved resv planned plnd blocked block perfctrs npc -"},
	{state: NodeIdle, words: "idle"},
}

const (
	// slurmNeutralWords say nothing about whether a node can run jobs.
	slurmNeutralWords = "cloud dynamic dynamic_future dynamic_norm resume power_down power_up reboot_requested @ !"
	// slurmNonNodeWords mark what can never run our job: a node that does not exist yet, or one without a slurmd.
	slurmNonNodeWords = "future futr external"
)

package batch

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
)

// squeueFormat gives each field a suffix and no width, so that it is printed whole.
// Feature comes last, because it may hold the separator.
const squeueFormat = "JobID:|,Name:|,State:|,Reason:|,exit_code:|,NodeList:|,Partition:|,Reservation:|,NumNodes:|," +
	"MinCpus:|,MinMemory:|,ReqNodes:|,ExcNodes:|,tres-per-node:|,tres-per-job:|,tres-alloc:|,MinTmpDisk:|,Feature:"

// The columns of squeueFormat.
const (
	_ = iota // the id is read by canaryRow
	squeueName
	squeueState
	squeueReason
	squeueExitCode
	squeueNodeList
	squeuePartitions
	squeueReservation
	squeueNodeCount
	squeueMinCPUs
	squeueMinMemory
	squeueRequiredNodes
	squeueExcludedNodes
	squeueTRESPerNode
	squeueTRESPerJob
	squeueTRESTotal
	squeueMinTmpDisk
	squeueFeatures
	squeueColumns
)

// canaryRow matches the id and name that start a row. The parts of a heterogeneous job have ids such as 7+0 and 7+1.
var canaryRow = regexp.MustCompile(`^(\d+)(?:\+\d+)?\|` + NamePrefix + `[0-9a-f]+\|`)

func (s slurm) Jobs(ctx context.Context, _ []Ticket) ([]Job, error) {
	listing, err := s.squeue(ctx, "--Format="+squeueFormat)
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for row := range strings.Lines(listing.Stdout) {
		match := canaryRow.FindStringSubmatch(row)
		if match == nil {
			continue // a heading, a wrapper's banner or another job of this account
		}
		fields := strings.SplitN(strings.TrimSpace(row), "|", squeueColumns)
		if len(fields) != squeueColumns {
			return nil, UnreadableError("squeue", row)
		}
		if id := match[1]; indexOfJob(jobs, id) < 0 {
			jobs = append(jobs, slurmJob(id, fields))
		}
	}
	lacksExcludedNodes := strings.Contains(listing.Stderr, "specification: ExcNodes")
	if lacksExcludedNodes {
		for i := range jobs {
			// Excluded nodes do not matter to a job that names all of its own.
			needs := &jobs[i].Needs
			named, _ := hostlist.Expand(needs.Required) // a list that cannot be read names none
			needs.Partial = len(named) < needs.Nodes
		}
	}
	return jobs, nil
}

func indexOfJob(jobs []Job, id string) int {
	return slices.IndexFunc(jobs, func(job Job) bool { return job.ID == id })
}

// squeue lists all of the account's jobs. After an error, the output's Stdout is empty.
func (s slurm) squeue(ctx context.Context, format string) (process.Output, error) {
	args := []string{"--noheader", "--all", "--states=all", "--user=" + strconv.Itoa(os.Getuid()), format}
	if s.Cluster == "" {
		args = append(args, "--local") // spares a call about the federation
	}
	output, err := s.run(ctx, squeueCalls, process.Command{Path: "squeue", Args: args})
	output.Stdout, err = s.stdoutOf("squeue", output, err)
	return output, err
}

// CompleteNeeds asks for the excluded nodes, which before 24.05 only squeue's short format has.
func (s slurm) CompleteNeeds(ctx context.Context, jobs []Job) error {
	listing, err := s.squeue(ctx, "--format=%i|%j|%x")
	if err != nil {
		return err
	}
	for row := range strings.Lines(listing.Stdout) {
		match := canaryRow.FindStringSubmatch(row)
		if match == nil {
			continue
		}
		if i := indexOfJob(jobs, match[1]); i >= 0 {
			excluded := strings.TrimPrefix(row, match[0])
			jobs[i].Needs.Excluded = strings.TrimSpace(excluded)
			jobs[i].Needs.Partial = false
		}
	}
	return nil
}

// squeueBlanks are the ways in which squeue prints a field that has no value.
var squeueBlanks = []string{"(null)", "N/A", "None", "None assigned", "n/a"}

func slurmJob(id string, fields []string) Job {
	for i, field := range fields {
		if slices.Contains(squeueBlanks, field) {
			fields[i] = ""
		}
	}
	job := Job{
		ID:       id,
		Name:     fields[squeueName],
		Native:   fields[squeueState],
		Reason:   fields[squeueReason],
		ExitCode: slurmExitCode(fields[squeueExitCode]),
		Nodes:    fields[squeueNodeList],
		Needs:    slurmNeeds(fields),
	}
	job.State = slurmJobState(job.Native, job.Reason)
	if job.State == JobWaiting {
		job.Obstacle = slurmObstacle(job.Native, job.Reason)
	}
	return job
}

// atMostAnyGPU matches a request for no device, or for one GPU of any type.
var atMostAnyGPU = regexp.MustCompile(`^((gres[:/])?gpu([:=]1)?)?$`)

func slurmNeeds(fields []string) Needs {
	devices := fields[squeueTRESPerNode] + fields[squeueTRESPerJob]
	needs := Needs{
		Queues:      strings.Split(fields[squeuePartitions], ","),
		Reservation: fields[squeueReservation],
		Nodes:       leadingNumber(fields[squeueNodeCount]),
		CPUsPerNode: leadingNumber(fields[squeueMinCPUs]),
		MemoryMiB:   mebibytes(fields[squeueMinMemory]),
		Required:    fields[squeueRequiredNodes],
		Excluded:    fields[squeueExcludedNodes],
		Devices:     devices != "",
	}
	raiseToTotals(&needs, fields[squeueTRESTotal])

	constraint := fields[squeueFeatures]
	isComplexConstraint := strings.ContainsAny(constraint, "[(*")
	if constraint != "" && !isComplexConstraint {
		needs.Features = slurmFeatures(constraint)
	}
	needsDisk := mebibytes(fields[squeueMinTmpDisk]) > 0
	needs.Opaque = isComplexConstraint || needsDisk || !atMostAnyGPU.MatchString(devices)
	return needs
}

// slurmFeatures reads a constraint such as a&b|c.
func slurmFeatures(constraint string) [][]string {
	isAnd := func(r rune) bool { return r == '&' || r == ',' }
	var alternatives [][]string
	for alternative := range strings.SplitSeq(constraint, "|") {
		alternatives = append(alternatives, strings.FieldsFunc(alternative, isAnd))
	}
	return alternatives
}

// raiseToTotals raises the needs to each node's share of totals such as cpu=4,mem=800M.
// Only the totals show what several tasks, or memory for each CPU, add up to.
func raiseToTotals(needs *Needs, totals string) {
	nodes := max(needs.Nodes, 1)
	for total := range strings.SplitSeq(totals, ",") {
		name, amount, _ := strings.Cut(total, "=")
		switch {
		case name == "cpu":
			share := (leadingNumber(amount) + nodes - 1) / nodes
			needs.CPUsPerNode = max(needs.CPUsPerNode, share)
		case name == "mem" && needs.MemoryMiB > 0:
			needs.MemoryMiB = max(needs.MemoryMiB, mebibytes(amount)/nodes)
		}
	}
}

// slurmJobState takes a state that it does not know as not yet ended.
func slurmJobState(native, reason string) JobState {
	word, _, _ := strings.Cut(native, " ") // as in "CANCELLED by 1500"
	switch word {
	case "PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "EXPEDITING", "RESV_DEL_HOLD", "SPECIAL_EXIT",
		"SUSPENDED", "STOPPED":
		return JobWaiting
	case "CONFIGURING", "POWER_UP_NODE":
		return JobStarting
	case "COMPLETED":
		return JobExited
	case "FAILED":
		if slurmNeverClears.MatchString(reason) {
			return JobRefused
		}
		return JobExited
	case "CANCELLED", "PREEMPTED", "REVOKED":
		return JobCancelled
	case "TIMEOUT", "DEADLINE":
		return JobTimedOut
	case "NODE_FAIL", "BOOT_FAIL", "LAUNCH_FAILED":
		return JobNodeFailed
	case "OUT_OF_MEMORY", "OUT_OF_ME+":
		return JobKilled
	}
	return JobRunning
}

// These match Slurm's pending reasons.
var (
	slurmNeverClears = regexp.MustCompile(`^(` +
		`Partition(Node|Time)Limit|PartitionConfig|BadConstraints|Invalid(Account|QOS)|(QOS|Account)NotAllowed|` +
		`DependencyNeverSatisfied|MaxMemPerLimit|Reservation(Deleted|Invalid)|QOSMin\w+|` +
		`(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|(QOS|Assoc)GrpWallLimit|Job's (account|QOS) not (permitted|known).*` +
		`)$`)
	slurmMinutesLimit  = regexp.MustCompile(`^(QOS|Assoc)Grp\w+Minutes(Limit)?$`)
	slurmWaitsForNodes = regexp.MustCompile(`^(Resources|ReqNodeNotAvail|Nodes required for job|NodeDown|SchedDefer|Prolog|Cleaning)`)
)

func slurmObstacle(native, reason string) Obstacle {
	// A limit on RunMinutes counts only running jobs, so it clears as they end.
	allocationIsSpent := slurmMinutesLimit.MatchString(reason) && !strings.Contains(reason, "RunMinutes")
	switch {
	case native == "SUSPENDED":
		return ForTurn
	case slurmNeverClears.MatchString(reason), allocationIsSpent:
		return ForNothing
	case native == "STOPPED", strings.HasPrefix(reason, "JobH"), strings.HasSuffix(reason, "held"):
		return ForRelease
	case reason == "PartitionDown", reason == "PartitionInactive":
		return ForQueue
	case strings.Contains(reason, "Reserved for maintenance"):
		return ForMaintenance
	case reason == "":
		return ForScheduler
	case reason == "Priority":
		return ForOthers
	case slurmWaitsForNodes.MatchString(reason):
		return ForNodes
	}
	return ForTurn
}

// slurmExitCode reads STATUS:SIGNAL, and the raw wait status that 22.05 prints.
func slurmExitCode(text string) int {
	statusText, signalText, isPair := strings.Cut(text, ":")
	status := leadingNumber(statusText)
	signal := leadingNumber(signalText)
	if !isPair {
		signal = status & 0x7f
		status = (status >> 8) & 0xff
	}
	if signal != 0 {
		return signalExitBase + signal
	}
	return status
}

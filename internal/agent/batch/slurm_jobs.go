package batch

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
)

// A field with a suffix and no width is printed whole. Feature may hold the separator, so it comes last.
const squeueFormat = "JobID:|,Name:|,State:|,Reason:|,exit_code:|,NodeList:|,Partition:|,Reservation:|,NumNodes:|," +
	"MinCpus:|,MinMemory:|,ReqNodes:|,ExcNodes:|,tres-per-node:|,tres-per-job:|,tres-alloc:|,MinTmpDisk:|,Feature:"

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
		columns := strings.Count(squeueFormat, ",") + 1
		fields := strings.SplitN(strings.TrimSpace(row), "|", columns)
		if len(fields) != columns {
			return nil, UnreadableError("squeue", row)
		}
		if !slices.ContainsFunc(jobs, func(job Job) bool { return job.ID == match[1] }) {
			jobs = append(jobs, slurmJob(match[1], fields))
		}
	}
	if strings.Contains(listing.Stderr, "specification: ExcNodes") {
		for i := range jobs {
			named, _ := hostlist.Expand(jobs[i].Needs.Required) // a list that cannot be read names none
			jobs[i].Needs.Partial = len(named) < jobs[i].Needs.Nodes
		}
	}
	return jobs, nil
}

func (s slurm) squeue(ctx context.Context, format string) (process.Output, error) {
	args := []string{"--noheader", "--all", "--states=all", fmt.Sprint("--user=", os.Getuid()), format}
	if s.Cluster == "" {
		args = append(args, "--local") // spares a call about the federation
	}
	output, err := s.run(ctx, squeueCalls, process.Command{Path: "squeue", Args: args})
	output.Stdout, err = s.answer("squeue", output, err)
	return output, err
}

// CompleteNeeds asks for the excluded nodes, which before 24.05 only squeue's short format has.
func (s slurm) CompleteNeeds(ctx context.Context, jobs []Job) error {
	listing, err := s.squeue(ctx, "--format=%i|%j|%x")
	for row := range strings.Lines(listing.Stdout) {
		if match := canaryRow.FindStringSubmatch(row); match != nil {
			if at := slices.IndexFunc(jobs, func(job Job) bool { return job.ID == match[1] }); at >= 0 {
				jobs[at].Needs.Excluded = strings.TrimSpace(row[len(match[0]):])
				jobs[at].Needs.Partial = false
			}
		}
	}
	return err
}

func slurmJob(id string, fields []string) Job {
	for i, field := range fields {
		if slices.Contains([]string{"(null)", "N/A", "None", "None assigned", "n/a"}, field) {
			fields[i] = ""
		}
	}
	job := Job{
		ID: id, Name: fields[1], Native: fields[2], Reason: fields[3],
		State: slurmJobState(fields[2], fields[3]), ExitCode: slurmExitCode(fields[4]), Nodes: fields[5],
		Needs: Needs{
			Queues: strings.Split(fields[6], ","), Reservation: fields[7],
			Nodes: leadingNumber(fields[8]), CPUsPerNode: leadingNumber(fields[9]), MemoryMiB: mebibytes(fields[10]),
			Required: fields[11], Excluded: fields[12], Devices: fields[13]+fields[14] != "",
		},
	}
	job.Needs.weighTotals(fields[15])
	job.Needs.Opaque = mebibytes(fields[16]) > 0 || !anyOneDevice.MatchString(fields[13]+fields[14])
	if constraint := fields[17]; strings.ContainsAny(constraint, "[(*") {
		job.Needs.Opaque = true
	} else if constraint != "" {
		for alternative := range strings.SplitSeq(constraint, "|") {
			job.Needs.Features = append(job.Needs.Features, strings.FieldsFunc(alternative, func(r rune) bool { return r == '&' || r == ',' }))
		}
	}
	if job.State == JobWaiting {
		job.Obstacle = slurmObstacle(job.Native, job.Reason)
	}
	return job
}

var anyOneDevice = regexp.MustCompile(`^((gres[:/])?gpu([:=]1)?)?$`)

// weighTotals reads cpu=4,mem=800M,..., which alone shows what tasks and memory for each CPU add up to.
func (n *Needs) weighTotals(resources string) {
	nodes := max(n.Nodes, 1)
	for resource := range strings.SplitSeq(resources, ",") {
		if name, amount, _ := strings.Cut(resource, "="); name == "cpu" {
			n.CPUsPerNode = max(n.CPUsPerNode, (leadingNumber(amount)+nodes-1)/nodes)
		} else if name == "mem" && n.MemoryMiB > 0 {
			n.MemoryMiB = max(n.MemoryMiB, mebibytes(amount)/nodes)
		}
	}
}

// slurmJobState takes a state that it does not know as not yet final.
func slurmJobState(native, reason string) JobState {
	switch word, _, _ := strings.Cut(native, " "); word {
	case "PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "EXPEDITING", "RESV_DEL_HOLD", "SPECIAL_EXIT", "SUSPENDED", "STOPPED":
		return JobWaiting
	case "CONFIGURING", "POWER_UP_NODE":
		return JobStarting
	case "COMPLETED":
		return JobExited
	case "FAILED":
		if neverClears.MatchString(reason) {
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

var (
	neverClears = regexp.MustCompile(`^(Partition(Node|Time)Limit|PartitionConfig|BadConstraints|Invalid(Account|QOS)|(QOS|Account)NotAllowed|` +
		`DependencyNeverSatisfied|MaxMemPerLimit|Reservation(Deleted|Invalid)|QOSMin\w+|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|` +
		`(QOS|Assoc)GrpWallLimit|Job's (account|QOS) not (permitted|known).*)$`)
	spentAllocation = regexp.MustCompile(`^(QOS|Assoc)Grp\w+Minutes(Limit)?$`)
	waitsForNodes   = regexp.MustCompile(`^(Resources|ReqNodeNotAvail|Nodes required for job|NodeDown|SchedDefer|Prolog|Cleaning)`)
)

func slurmObstacle(native, reason string) Obstacle {
	switch {
	case native == "SUSPENDED":
		return ForTurn
	case neverClears.MatchString(reason), spentAllocation.MatchString(reason) && !strings.Contains(reason, "RunMinutes"):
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
	case waitsForNodes.MatchString(reason):
		return ForNodes
	}
	return ForTurn
}

// slurmExitCode reads STATUS:SIGNAL, and the raw wait status that 22.05 prints.
func slurmExitCode(text string) int {
	status := leadingNumber(text) >> 8 & 0xff
	signal := leadingNumber(text) & 0x7f
	if before, after, found := strings.Cut(text, ":"); found {
		status = leadingNumber(before)
		signal = leadingNumber(after)
	}
	if signal != 0 {
		return 128 + signal
	}
	return status
}

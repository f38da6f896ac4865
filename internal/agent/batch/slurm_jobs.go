package batch

import (
	"cmp"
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
	"MinCpus:|,MinMemory:|,ReqNodes:|,ExcNodes:|,tres-per-node:|,tres-per-job:|,tres-per-socket:|,tres-per-task:|," +
	"tres-alloc:|,MinTmpDisk:|,SCT:|,Contiguous:|,ReqSwitch:|,Account:|,Feature:"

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
	squeueTRESPerSocket
	squeueTRESPerTask
	squeueTRESTotal
	squeueMinTmpDisk
	squeueSocketsCoresThreads
	squeueContiguous
	squeueSwitches
	squeueAccount
	squeueFeatures
	squeueColumns
)

// canaryRow matches the id and name that start a row. The parts of a heterogeneous job have ids such as 7+0 and 7+1.
var canaryRow = regexp.MustCompile(`^(\d+)(?:\+\d+)?\|` + NamePrefix + `[0-9a-f]+\|`)

// Jobs asks about each sought job by itself if squeue has left it out, or fails in a way that is not Slurm's.
func (s slurm) Jobs(ctx context.Context, sought []Ticket) ([]Job, error) {
	jobs, listErr := s.listJobs(ctx)
	sought = slices.DeleteFunc(slices.Clone(sought), func(ticket Ticket) bool { return ticket.ID == "" })
	if listErr != nil && (!IsUnexplained(listErr) || len(sought) == 0) {
		return nil, listErr
	}
	for _, ticket := range sought {
		if hasJobNamed(jobs, ticket.Name) {
			continue
		}
		job, isKnown, err := s.showJob(ctx, ticket)
		switch {
		case IsUnexplained(err) && listErr == nil: // then squeue's word must do
		case err != nil:
			return nil, cmp.Or(listErr, err)
		case isKnown:
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

func (s slurm) listJobs(ctx context.Context) ([]Job, error) {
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
			job := slurmJob(id, fields)
			job.Obstacle = s.correctObstacle(ctx, job, fields[squeueAccount], listing.Stdout)
			jobs = append(jobs, job)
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

// correctObstacle allows for the reasons that do not mean what they say.
func (s slurm) correctObstacle(ctx context.Context, job Job, account, listing string) Obstacle {
	isRunning := func(state JobState) bool { return state == JobRunning || state == JobStarting }
	switch {
	case job.Obstacle == ForLimit && slurmOwnLimit.MatchString(job.Reason) && !hasJobIn(listing, isRunning):
		return ForChange // the user has no job whose end would clear it
	case job.Obstacle == ForLimit && s.isClosedByGroupLimit(ctx, job.Reason, account):
		return ForChange
	case job.Obstacle == ForChange && job.Reason == "InvalidAccount" && account == "" && s.release(ctx) >= "23.11":
		return ForOthers // without accounting no account can be invalid, and such jobs do run
	}
	return job.Obstacle
}

// anyJobRow matches the id, name and state that start the row of any job.
var anyJobRow = regexp.MustCompile(`(?m)^\d[^|\n]*\|[^\n]*?\|([A-Z_]{4,})\|`)

// hasJobIn reports whether a listing has a job, a canary or not, in such a state.
func hasJobIn(listing string, isWanted func(JobState) bool) bool {
	return slices.ContainsFunc(anyJobRow.FindAllStringSubmatch(listing, -1), func(match []string) bool {
		return isWanted(slurmStanding(match[1], "").state)
	})
}

func indexOfJob(jobs []Job, id string) int {
	return slices.IndexFunc(jobs, func(job Job) bool { return job.ID == id })
}

// squeue lists all of the account's jobs. After an error, the output's Stdout is empty.
func (s slurm) squeue(ctx context.Context, format string) (process.Output, error) {
	args := []string{"--noheader", "--all", "--states=all", "--user=" + strconv.Itoa(os.Getuid()), format}
	args = append(args, s.localOnly()...)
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
	found := slurmStanding(job.Native, job.Reason)
	job.State = found.state
	job.Obstacle = found.obstacle
	return job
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

package batch

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"hpcanary/internal/lib/process"
)

// scontrolField matches one KEY=VALUE of a line that scontrol --oneliner prints.
var scontrolField = regexp.MustCompile(`(?:^| )([A-Za-z][\w:/]*)=(\S*)`)

// scontrolRecords reads the lines that start with that key. Free text, such as a comment, comes after the fields that we
// read, so the first value of a key counts.
func scontrolRecords(listing, firstKey string) (records []record) {
	for line := range strings.Lines(listing) {
		if !strings.HasPrefix(line, firstKey+"=") {
			continue
		}
		var one record
		for _, match := range scontrolField.FindAllStringSubmatch(line, -1) {
			one.attributes = append(one.attributes, attribute{name: match[1], value: match[2]})
		}
		one.name = one.get(firstKey)
		records = append(records, one)
	}
	return records
}

// showJob asks the controller itself about a job that squeue did not list. A site's squeue may be a cache, or refuse our options.
func (s slurm) showJob(ctx context.Context, ticket Ticket) (job Job, isKnown bool, err error) {
	args := append(s.localOnly(), "--oneliner", "show", "job", ticket.ID)
	output, err := s.run(ctx, scontrolCalls, process.Command{Path: "scontrol", Args: args})
	if err == nil && strings.Contains(output.Stderr, "Invalid job id") {
		return Job{}, false, nil
	}
	listing, err := s.stdoutOf("scontrol", output, err)
	for _, shown := range scontrolRecords(listing, "JobId") {
		if strings.Contains(shown.get("JobName"), ticket.Name) { // a site's filter may add to the name
			job = slurmJob(ticket.ID, squeueFieldsOf(shown))
			job.Name = ticket.Name
			return job, true, nil
		}
	}
	return Job{}, false, err
}

// squeueFieldsOf puts what scontrol shows of a job into the columns of squeueFormat.
func squeueFieldsOf(job record) []string {
	_, socketsCoresThreads, _ := strings.Cut(job.get("ReqB:S:C:T"), ":")
	return []string{
		squeueName:                job.get("JobName"),
		squeueState:               job.get("JobState"),
		squeueReason:              strings.ReplaceAll(job.get("Reason"), "_", " "),
		squeueExitCode:            job.get("ExitCode"),
		squeueNodeList:            job.get("NodeList"),
		squeuePartitions:          job.get("Partition"),
		squeueReservation:         job.get("Reservation"),
		squeueNodeCount:           job.get("NumNodes"),
		squeueMinCPUs:             job.get("MinCPUsNode"),
		squeueMinMemory:           cmp.Or(job.get("MinMemoryNode"), job.get("MinMemoryCPU")),
		squeueRequiredNodes:       job.get("ReqNodeList"),
		squeueExcludedNodes:       job.get("ExcNodeList"),
		squeueTRESPerNode:         job.get("TresPerNode"),
		squeueTRESPerJob:          job.get("TresPerJob"),
		squeueTRESPerSocket:       job.get("TresPerSocket"),
		squeueTRESPerTask:         job.get("TresPerTask"),
		squeueTRESTotal:           cmp.Or(job.get("ReqTRES"), job.get("TRES")),
		squeueMinTmpDisk:          job.get("MinTmpDiskNode"),
		squeueSocketsCoresThreads: socketsCoresThreads,
		squeueContiguous:          job.get("Contiguous"),
		squeueSwitches:            job.get("Switches"),
		squeueAccount:             job.get("Account"),
		squeueFeatures:            job.get("Features"),
	}
}

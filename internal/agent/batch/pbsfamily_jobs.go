package batch

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// sequenceOf is the 12 of an id such as 12.server. Listings shorten the server's name, but never this part.
func sequenceOf(id string) string {
	sequence, _, _ := strings.Cut(id, ".")
	return sequence
}

var (
	pbsFamilyID = regexp.MustCompile(`^\d+(\[\d*\])?(\.[\w.@:-]+)?$`)
	// userJobRow matches a row of qstat -u, which has the id, the owner, the queue and the start of the name.
	userJobRow = regexp.MustCompile(`(?m)^(\d+)\S* +\S+ +\S+ +(\S+) `)
)

// selectIDs lists the account's jobs. It leaves out arrays, as a canary is never one.
func selectIDs(ctx context.Context, c client, filters ...string) ([]string, error) {
	args := append([]string{"-u", c.User}, filters...)
	text, _, err := queryPBSFamily(ctx, c, 1, "qselect", args...)
	if err != nil {
		return nil, err
	}
	var ids []string
	for line := range strings.Lines(text) {
		id := strings.TrimSpace(line)
		if pbsFamilyID.MatchString(id) && !strings.Contains(id, "[") {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// candidateIDs lists the account's jobs that may be canaries. For a busy account, one short listing spares the server
// a long one of each job. That listing also serves where a site's wrapper turns qselect away.
func candidateIDs(ctx context.Context, c client) ([]string, error) {
	const mostUnfiltered = 20
	ids, selectErr := selectIDs(ctx, c)
	if !IsUnexplained(selectErr) && len(ids) <= mostUnfiltered {
		return ids, selectErr
	}
	text, _, err := queryPBSFamily(ctx, c, 1, "qstat", "-u", c.User)
	if err != nil {
		return nil, err
	}
	isOtherJob := map[string]bool{}
	for _, row := range userJobRow.FindAllStringSubmatch(text, -1) {
		isOtherJob[row[1]] = !strings.HasPrefix(row[2], NamePrefix)
		if selectErr != nil {
			ids = append(ids, row[1])
		}
	}
	if selectErr != nil && len(ids) == 0 && text != "" {
		return nil, selectErr
	}
	return slices.DeleteFunc(ids, func(id string) bool { return isOtherJob[sequenceOf(id)] }), nil
}

// canariesAmong runs qstat with the options on the ids, and returns the jobs that are canaries of this account.
func canariesAmong(ctx context.Context, c client, calls int, options, ids []string) ([]record, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	text, someOver, err := queryPBSFamily(ctx, c, calls, "qstat", slices.Concat(options, ids)...)
	if err != nil {
		return nil, err
	}
	listing := readRecords(text, "Job Id: ")
	if len(listing) == 0 && !someOver {
		return nil, UnreadableError("qstat", text)
	}
	var canaries []record
	for _, listed := range listing {
		name := listed.get("Job_Name")
		if name == "" || listed.get("job_state") == "" || !pbsFamilyID.MatchString(listed.name) {
			return nil, UnreadableError("qstat", "Job Id: "+listed.name)
		}
		isOurs := strings.HasPrefix(listed.get("Job_Owner"), c.User+"@")
		if isOurs && IsCanaryName(name) {
			canaries = append(canaries, listed)
		}
	}
	return canaries, nil
}

// pbsFamilyJob reads the fields that both systems share. The job is waiting until the caller says otherwise.
func pbsFamilyJob(listed record, needs Needs) Job {
	return Job{
		ID:      listed.name,
		Name:    listed.get("Job_Name"),
		State:   JobWaiting,
		Native:  listed.get("job_state"),
		Reason:  listed.get("comment"),
		Nodes:   hostsOf(listed.get("exec_host")),
		Needs:   needs,
		Exiting: listed.get("job_state") == "E",
	}
}

// isUnrouted reports whether a queued job has yet to reach a queue that runs jobs.
func isUnrouted(listed record) bool { return listed.get("comment") == "" && listed.get("etime") == "" }

// hostsOf folds an exec_host such as c1/0*2+c2/0-3 into a host list.
func hostsOf(execHost string) string {
	var hosts []string
	for part := range strings.SplitSeq(execHost, "+") {
		host, _, _ := strings.Cut(part, "/")
		if host != "" {
			hosts = append(hosts, host)
		}
	}
	return hostlist.Fold(hosts)
}

// endByStatus reads an exit status that is not negative. From 256 up, it means that a signal ended the job's shell.
// SIGTERM is what qdel sends. It also ends a job at its walltime, where that has no status of its own.
func endByStatus(listed record, status int) (state JobState, exitCode int) {
	const signalled, sigterm = 256, 15
	if status < signalled {
		return JobExited, status
	}
	exitCode = signalExitBase + status%128
	limit := readClock(listed.get("Resource_List.walltime"))
	used := readClock(listed.get("resources_used.walltime"))
	switch {
	case limit > 0 && used >= limit:
		return JobTimedOut, exitCode
	case status == signalled+sigterm:
		return JobCancelled, exitCode
	}
	return JobKilled, exitCode
}

// exitStatusOf reads the attribute of that name. A job that never ran has none.
func exitStatusOf(listed record, name string) (status int, ran bool) {
	status, err := strconv.Atoi(listed.get(name))
	return status, err == nil
}

// asksBeyond reports whether a job asks for a resource that is not in the list of those understood.
func asksBeyond(listed record, understood string) bool {
	for _, resource := range listed.withPrefix("Resource_List.") {
		if !hasWord(understood, resource.name) {
			return true
		}
	}
	return false
}

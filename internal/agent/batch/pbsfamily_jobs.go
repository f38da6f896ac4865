package batch

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// sequenceOf is the part of an id that no listing shortens.
func sequenceOf(id string) string {
	sequence, _, _ := strings.Cut(id, ".")
	return sequence
}

var (
	selectedID = regexp.MustCompile(`^\d+(\[\d*\])?(\.[\w.@:-]+)?$`)
	// A row of qstat -u has the id, the owner, the queue and the start of the name.
	accountRow = regexp.MustCompile(`(?m)^(\d+)\S* +\S+ +\S+ +(\S+) `)
)

// selectIDs lists the account's jobs.
func selectIDs(ctx context.Context, c client, filters ...string) (ids []string, err error) {
	text, _, err := askPBSFamily(ctx, c, 1, "qselect", append([]string{"-u", c.User}, filters...)...)
	for line := range strings.Lines(text) {
		if id := strings.TrimSpace(line); selectedID.MatchString(id) && !strings.Contains(id, "[") { // a canary is never an array
			ids = append(ids, id)
		}
	}
	return ids, err
}

// ownIDs lists the account's jobs that may be canaries.
func ownIDs(ctx context.Context, c client) ([]string, error) {
	const mostUnsifted = 20
	ids, err := selectIDs(ctx, c)
	if err != nil || len(ids) <= mostUnsifted {
		return ids, err
	}
	// One short listing spares the server a long one of each job of a busy account.
	text, _, err := askPBSFamily(ctx, c, 1, "qstat", "-u", c.User)
	others := map[string]bool{}
	for _, row := range accountRow.FindAllStringSubmatch(text, -1) {
		others[row[1]] = !strings.HasPrefix(row[2], NamePrefix)
	}
	return slices.DeleteFunc(ids, func(id string) bool { return others[sequenceOf(id)] }), err
}

// canariesAmong gives the long form of those of the ids that are now canaries of the account's.
func canariesAmong(ctx context.Context, c client, calls int, options, ids []string) (canaries []stanza, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	text, someOver, err := askPBSFamily(ctx, c, calls, "qstat", slices.Concat(options, ids)...)
	if err != nil {
		return nil, err
	}
	listed := readStanzas(text, "Job Id: ")
	if len(listed) == 0 && !someOver {
		return nil, UnreadableError("qstat", text)
	}
	for _, job := range listed {
		if job.get("Job_Name") == "" || job.get("job_state") == "" || !selectedID.MatchString(job.name) {
			return nil, UnreadableError("qstat", "Job Id: "+job.name)
		}
		if IsCanaryName(job.get("Job_Name")) && strings.HasPrefix(job.get("Job_Owner"), c.User+"@") {
			canaries = append(canaries, job)
		}
	}
	return canaries, nil
}

// hostsOf folds an exec_host such as c1/0*2+c2/0-3.
func hostsOf(execHost string) string {
	var hosts []string
	for part := range strings.SplitSeq(execHost, "+") {
		if host, _, _ := strings.Cut(part, "/"); host != "" {
			hosts = append(hosts, host)
		}
	}
	return hostlist.Fold(slices.Compact(slices.Sorted(slices.Values(hosts))))
}

// endByStatus reads a status that is not negative. From 256, it tells of a signal to the job's shell:
// SIGTERM is what qdel sends, and also what ends a job at its walltime where that has no status of its own.
func endByStatus(listed stanza, status int) (JobState, int) {
	const signalled, sigterm = 256, 15
	limit := readClock(listed.get("Resource_List.walltime"))
	code := 128 + status%128
	switch {
	case status < signalled:
		return JobExited, status
	case limit > 0 && readClock(listed.get("resources_used.walltime")) >= limit:
		return JobTimedOut, code
	case status == signalled+sigterm:
		return JobCancelled, code
	}
	return JobKilled, code
}

// exitStatusOf reports false for a job that never ran.
func exitStatusOf(listed stanza, name string) (status int, ran bool) {
	status, err := strconv.Atoi(listed.get(name))
	return status, err == nil
}

// killedCode stands for the status of a job that the system killed for passing a limit.
const killedCode = 128 + 9

// asksBeyond reports whether a job asks for a resource other than those named.
func asksBeyond(listed stanza, understood string) bool {
	return slices.ContainsFunc(listed.under("Resource_List."), func(resource attribute) bool {
		return !slices.Contains(strings.Fields(understood), resource.name)
	})
}

package batch

import (
	"context"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/lib/ledger"
	"hpcanary/internal/lib/process"
)

// gridEngineRecords reads the accounting file, which has every user's ended jobs or cannot be read at all.
// It has neither running jobs nor drains.
func gridEngineRecords(ctx context.Context, host Host, query ledger.Query) (ledger.Answer, error) {
	moment := func(seconds int64) string { return ledger.Time(seconds).Format("200601021504.05") }
	args := []string{"-E", "-b", moment(query.From - 1), "-e", moment(query.To), "-m", "-j"}
	reader := client{Host: host}
	output, err := reader.run(ctx, 0, process.Command{Path: "qacct", Args: args, Env: []string{"TZ=UTC"}})
	listing, err := reader.stdoutOf("qacct", output, err)
	if err != nil {
		return ledger.Answer{}, cannotRead(err)
	}
	answer := ledger.Answer{SeesAll: true}
	for record := range strings.SplitSeq(listing, "=====\n") {
		owner := qacctField(record, "owner")
		if owner == "" || owner == host.User {
			continue
		}
		job, err := qacctJob(record, query.Salt)
		if err != nil {
			return ledger.Answer{}, cannotRead(err)
		}
		if job.Start > 0 && query.Holds(job.End) {
			answer.Jobs = append(answer.Jobs, job)
		}
	}
	return answer, nil
}

// qacctJob has no start for a job that never ran.
func qacctJob(record, salt string) (ledger.Job, error) {
	const neverSet = "-/-"
	job := ledger.Job{
		ID:    qacctField(record, "jobnumber"),
		User:  ledger.HashUser(salt, qacctField(record, "owner")),
		State: qacctState(leadingNumber(qacctField(record, "failed")), leadingNumber(qacctField(record, "exit_status"))),
	}
	if task := leadingNumber(qacctField(record, "taskid")); task > 0 {
		job.ID += "." + strconv.Itoa(task)
	}
	for field, into := range map[string]*int64{"qsub_time": &job.Submit, "start_time": &job.Start, "end_time": &job.End} {
		text := qacctField(record, field)
		at, err := time.Parse("Mon Jan 2 15:04:05 2006", text)
		if err != nil && text != neverSet {
			return job, UnreadableError("qacct", field+" "+text)
		}
		*into = max(at.Unix(), 0)
	}
	job.Start = min(job.Start, job.End)
	job, hasNodes := withNodes(job, qacctField(record, "hostname"))
	if !hasNodes {
		job.Start = 0
	}
	return job, nil
}

// qacctState goes by sge_status(5). It blames the node only where Grid Engine lost the job or its shepherd.
func qacctState(failed, status int) ledger.State {
	const shepherdDied, unrecognised, migrating, rescheduling, limitEnforced = 18, 21, 24, 25, 37
	switch {
	case failed == 0 && status == 0:
		return ledger.Completed
	case failed >= shepherdDied && failed <= unrecognised:
		return ledger.NodeFail
	case failed == migrating || failed == rescheduling:
		return ledger.Requeued
	case failed == limitEnforced:
		return ledger.TimedOut
	case gridEngineEnd(failed, status) == JobCancelled:
		return ledger.Cancelled
	}
	return ledger.Failed
}

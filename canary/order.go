package canary

import (
	"cmp"
	"context"
	"errors"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// Order asks for one round of a check that runs in a job.
type Order struct {
	Check string
	// Of is set in a trial, which runs a check at several widths and lengths.
	// It names the configured check, and Check then names the series of jobs of one width and length.
	Of  string
	Job agent.Job
	// Via names the compute element that the job goes through, if any.
	Via string
	// MaxWait is how long the job may wait beside idle nodes that it could use.
	MaxWait time.Duration
	// Timeout limits each login and each command of the batch system.
	Timeout time.Duration
	Origin  results.Origin
	// Due is when the round gives a verdict even though the job has not ended.
	Due      time.Time
	Interval time.Duration
	Progress func(doing string)
	// Rotate lets a scheduled job pick its own nodes.
	Rotate bool
	// MayPin means that the job's arguments leave the choice of nodes open, so that Aim can be followed.
	MayPin bool
	Aim    Aim

	// Patience is set for a job of the rotation, which gives up if it has not started by then.
	Patience time.Duration
	// GiveUp is set in a sweep. It says whether a job that has waited this long should wait no more.
	GiveUp func(machine *batch.Machine, waited time.Duration) bool
	// Watch is set in a sweep. It is given the reports of a running job's nodes as they come, with how long the job has run.
	// It says whether the job should be cut short.
	Watch func(reports []agent.Report, running time.Duration) (isStuck bool)
}

// isScheduled is true of a trial's jobs too: nobody waits for them, and they outlive their process.
func (o Order) isScheduled() bool { return o.Origin != results.Adhoc }

func (o Order) isSweep() bool { return o.GiveUp != nil }

func (o Order) isDue() bool { return !time.Now().Before(o.Due) }

// submitLimit lets the submit command of an ad-hoc run end near the run's deadline.
func (o Order) submitLimit() time.Duration {
	const shortest = 5 * time.Second
	if o.isScheduled() {
		return o.Timeout
	}
	return min(o.Timeout, max(time.Until(o.Due), shortest))
}

// configuredCheck is the name that the check has in the config.
func (o Order) configuredCheck() string { return cmp.Or(o.Of, o.Check) }

// firstPoll is how late a proof must be before the batch system is asked about its job.
func (o Order) firstPoll() time.Duration { return cmp.Or(o.Patience, min(10*time.Second, o.MaxWait/2)) }

// Outcome is what a round found.
type Outcome struct {
	// Job is the result of the job as a whole, and Reports are what its nodes found.
	Job     results.Result
	Reports []agent.Report
	// Started means that the job's script ran, and Said is what its launcher printed.
	Started bool
	Said    string
	// Machine is set if the job gave up waiting for its nodes. It is the state of the machine that led to that.
	Machine *batch.Machine
	// WasStuck means that a sweep's job was cut short, because Watch said so.
	WasStuck bool
	// Refusal is set in a sweep. It says why the job was refused, if it was.
	Refusal Refusal
	// FailedOn is the node of a job that had only one, and failed there as a whole.
	FailedOn string
	// Skipped means that a job out of turn was not submitted, since it could have shown nothing.
	Skipped bool
	// Unfinished means that the job is still there, and another round should follow it at once.
	Unfinished bool
	// RetryAt is the end of the back-off that kept the round from logging in, if one did.
	// TriedAt is that of its fault.
	RetryAt, TriedAt time.Time
	// Release, if set, removes the job. Call it once this outcome has been recorded.
	// Until then the job stays in the journal, so a prober that is killed judges it again.
	Release func(context.Context)

	// beats are the latest signs of life from the nodes of a soak.
	beats []payload.Heartbeat
	// endedBySoak means that we ended the job, because a node of its soak had failed.
	endedBySoak bool
}

var errSkipped = errors.New("no job was submitted out of turn")

// failed is the outcome of a round that an error ended.
func failed(err error) Outcome {
	failure := fault.From(err)
	return Outcome{Job: fault.Result(err), RetryAt: failure.RetryAt, TriedAt: failure.TriedAt, Skipped: errors.Is(err, errSkipped)}
}

// nodeFailed reports whether the node's own result, which comes first in its report, is a failure.
func nodeFailed(report agent.Report) bool {
	return len(report.Results) > 0 && report.Results[0].Status == results.Fail
}

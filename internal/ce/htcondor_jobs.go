package ce

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// classAd holds the attributes that are asked for. Any may be absent or null.
// The fields have the attributes' names, which JSON matches in any case.
type classAd struct {
	ClusterID    int
	ProcID       int
	JobBatchName string
	JobStatus    int
	JobUniverse  int

	// The CE's job router makes a copy of each job for the batch system. These two link the job and its copy.
	RoutedToJobID   string
	RoutedFromJobID string
	// Managed is "External" while the router has charge of the job.
	Managed string
	// GridJobID is set on a copy once the batch system has taken it.
	GridJobID string

	HoldReasonCode int
	HoldReason     string
	RemoveReason   string
	ExitCode       int
	ExitSignal     int
	ExitBySignal   bool

	// Running and Idle are in the totals, and not in a job's ad.
	Running int
	Idle    int
}

const jobAttributes = "ClusterId,ProcId,JobStatus,JobBatchName,RoutedToJobId,RoutedFromJobId,JobUniverse," +
	"HoldReasonCode,HoldReason,RemoveReason,ExitCode,ExitSignal,ExitBySignal,GridJobId,Managed"

// The values of JobStatus.
const (
	condorIdle = iota + 1
	condorRunning
	condorRemoved
	condorCompleted
	condorHeld
	condorTransferring
	condorSuspended
)

// queryAds runs condor_q for all users, since the account that our token is mapped to is not this host's.
// It reads no output as an empty list, which is how condor_q writes one.
func (h htcondor) queryAds(ctx context.Context, options ...string) ([]classAd, error) {
	args := slices.Concat([]string{"-name", h.Schedd, "-allusers"}, options, []string{"-json"})
	text, err := h.query(ctx, "condor_q", args...)
	if err != nil || strings.TrimSpace(text) == "" {
		return nil, err
	}
	var ads []classAd
	if err := json.Unmarshal([]byte(text), &ads); err != nil {
		return nil, batch.UnreadableError("condor_q", text)
	}
	return ads, nil
}

func (h htcondor) Jobs(ctx context.Context, sought []batch.Ticket) ([]batch.Job, error) {
	h.tidySpool()
	conditions := []string{"false"} // so that no tickets match no jobs
	for _, ticket := range sought {
		conditions = append(conditions, fmt.Sprintf("JobBatchName =?= %q", ticket.Name))
	}
	ads, err := h.queryAds(ctx, "-constraint", strings.Join(conditions, " || "), "-attributes", jobAttributes)
	if err != nil {
		return nil, err
	}
	var jobs []batch.Job
	for _, ad := range ads {
		if ad.ClusterID < 1 || ad.ProcID < 0 {
			return nil, batch.UnreadableError("condor_q", ad.id()+" "+ad.JobBatchName)
		}
		isRoutersCopy := ad.RoutedFromJobID != ""
		isOurs := batch.IsCanaryName(ad.JobBatchName) && slices.ContainsFunc(sought, ad.matches)
		if isOurs && !isRoutersCopy {
			job := ad.job(ad.routedCopy(ads))
			if ad.isUnrouted() {
				job.Obstacle = batch.ForLimit
			}
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// matches goes by the id once that is known, as any user of the CE can give a job the same name.
func (c classAd) matches(ticket batch.Ticket) bool {
	return c.JobBatchName == ticket.Name && (ticket.ID == "" || ticket.ID == c.id())
}

func (c classAd) id() string { return fmt.Sprint(c.ClusterID, ".", c.ProcID) }

// routedCopy finds the router's copy of the job. It gives a zero ad if the CE's own queue holds none.
func (c classAd) routedCopy(ads []classAd) classAd {
	for _, other := range ads {
		if other.id() == c.RoutedToJobID && other.RoutedFromJobID == c.id() {
			return other
		}
	}
	return classAd{}
}

// isHeldByError is false of the hold under which every job waits while its input files are spooled.
func (c classAd) isHeldByError() bool {
	const spooling = 16
	return c.JobStatus == condorHeld && c.HoldReasonCode != spooling
}

// isUnrouted is true while no route has taken the job, and also once the CE has put it on hold for that.
func (c classAd) isUnrouted() bool {
	const bySystemPolicy = 26
	isHeldByCE := c.JobStatus == condorHeld && c.HoldReasonCode == bySystemPolicy
	return c.RoutedToJobID == "" && (c.JobStatus == condorIdle || isHeldByCE)
}

// job reads the state of the job that we submitted, with the help of the router's copy.
func (c classAd) job(routed classAd) batch.Job {
	const gridUniverse = 9
	job := batch.Job{ID: c.id(), Name: c.JobBatchName}
	switch {
	case c.JobStatus == condorCompleted && c.Managed == "External": // the router copies the status before the output
		job.State = batch.JobFinishing
		job.Native = "Completed and still with the job router"
	case c.JobStatus == condorCompleted && c.ExitBySignal:
		job.State = batch.JobKilled
		job.Native = "Completed"
		job.ExitCode = 128 + c.ExitSignal
	case c.JobStatus == condorCompleted:
		job.State = batch.JobExited
		job.Native = "Completed"
		job.ExitCode = c.ExitCode
	case c.JobStatus == condorRemoved:
		job.State = batch.JobCancelled
		job.Native = "Removed"
		job.Reason = c.RemoveReason
		if strings.Contains(c.RemoveReason, "SYSTEM_PERIODIC_REMOVE") {
			job.State = batch.JobLost
		}
	case c.isHeldByError():
		job.State = batch.JobErrored
		job.Native = fmt.Sprint("Held, code ", c.HoldReasonCode)
		job.Reason = c.HoldReason
	case routed.isHeldByError():
		job.State = batch.JobErrored
		job.Native = fmt.Sprint("Held, code ", routed.HoldReasonCode)
		job.Reason = routed.HoldReason
	case c.JobStatus == condorHeld:
		job.State = batch.JobHandoff
		job.Native = "Held while its files are spooled"
	case c.JobStatus == condorTransferring, routed.JobStatus == condorCompleted:
		job.State = batch.JobFinishing
		job.Native = "transferring its output"
	case c.JobStatus == condorRunning, c.JobStatus == condorSuspended, routed.JobStatus == condorRunning:
		job.State = batch.JobRunning
		job.Native = "Running"
	case c.JobStatus != condorIdle:
		job.State = batch.JobUnclear
		job.Native = fmt.Sprint("in JobStatus ", c.JobStatus)
	case c.RoutedToJobID == "":
		job.State = batch.JobHandoff
		job.Native = "Idle and not routed"
	case routed.JobUniverse == gridUniverse && routed.GridJobID == "":
		job.State = batch.JobHandoff
		job.Native = "routed and not yet submitted"
	default:
		job.State = batch.JobWaiting
		job.Native = "Idle"
	}
	return job
}

// Work counts only the jobs that came through this CE. The collector's totals would count the router's copies too.
//
// The CE does not publish its routes' limits. A route is taken for full if the default limit of idle jobs is reached,
// or if other jobs have long been unrouted too while routed ones wait. A dead router lets those run out.
func (h htcondor) Work(ctx context.Context, job batch.Job) (Work, error) {
	const (
		submitted        = "RoutedFromJobId is undefined"
		defaultIdleLimit = 2000
	)
	all, err := h.totals(ctx, submitted)
	work := Work{Running: all.Running, Waiting: all.Idle}
	if err != nil || job.Obstacle != batch.ForLimit || work.Running == 0 {
		return work, err
	}
	if work.Waiting >= defaultIdleLimit {
		work.AtLimit = true
		return work, nil
	}
	unrouted, err := h.totals(ctx, submitted+" && RoutedToJobId is undefined")
	if err != nil {
		return work, err
	}
	const ofOthers = ` && RoutedToJobId is undefined && time() - QDate > 60 && !regexp("^%s", JobBatchName ?: "")`
	overdue, err := h.totals(ctx, submitted+fmt.Sprintf(ofOthers, batch.NamePrefix))
	work.AtLimit = overdue.Idle > 0 && all.Idle > unrouted.Idle
	return work, err
}

func (h htcondor) totals(ctx context.Context, constraint string) (classAd, error) {
	totals, err := h.queryAds(ctx, "-totals", "-constraint", constraint)
	if err != nil {
		return classAd{}, err
	}
	if len(totals) != 1 {
		return classAd{}, fault.Unknown(results.ReasonProtocol, "", "condor_q printed no totals")
	}
	return totals[0], nil
}

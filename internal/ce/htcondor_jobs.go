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
type classAd struct {
	ClusterID, ProcID, JobStatus                      int
	JobBatchName, RoutedToJobID, RoutedFromJobID      string
	JobUniverse, HoldReasonCode, ExitCode, ExitSignal int
	HoldReason, RemoveReason, GridJobID, Managed      string
	ExitBySignal                                      bool
	Running, Idle                                     int
}

const jobAttributes = "ClusterId,ProcId,JobStatus,JobBatchName,RoutedToJobId,RoutedFromJobId,JobUniverse,HoldReasonCode,HoldReason,RemoveReason,ExitCode,ExitSignal,ExitBySignal,GridJobId,Managed"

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

// ads reads no output as an empty list, which is how the clients write one.
func (h htcondor) ads(ctx context.Context, name string, args ...string) (ads []classAd, err error) {
	text, err := h.ask(ctx, name, append(args, "-json")...)
	if err == nil && strings.TrimSpace(text) != "" && json.Unmarshal([]byte(text), &ads) != nil {
		return nil, batch.UnreadableError(name, text)
	}
	return ads, err
}

// Jobs asks for all users', since the account that our token is mapped to is not this host's.
func (h htcondor) Jobs(ctx context.Context, sought []batch.Ticket) (jobs []batch.Job, err error) {
	h.tidySpool()
	wanted := []string{"false"}
	for _, ticket := range sought {
		wanted = append(wanted, fmt.Sprintf("JobBatchName =?= %q", ticket.Name))
	}
	ads, err := h.ads(ctx, "condor_q", "-name", h.Schedd, "-allusers", "-constraint", strings.Join(wanted, " || "), "-attributes", jobAttributes)
	for _, ad := range ads {
		if ad.ClusterID < 1 || ad.ProcID < 0 {
			return nil, batch.UnreadableError("condor_q", ad.id()+" "+ad.JobBatchName)
		}
		if ad.RoutedFromJobID == "" && batch.IsCanaryName(ad.JobBatchName) && slices.ContainsFunc(sought, ad.isOf) {
			var routed classAd
			if at := slices.IndexFunc(ads, func(other classAd) bool { return other.id() == ad.RoutedToJobID && other.RoutedFromJobID == ad.id() }); at >= 0 {
				routed = ads[at]
			}
			jobs = append(jobs, ad.job(routed))
		}
	}
	return jobs, err
}

// isOf goes by the id once that is known, as any user of the CE can give a job the same name.
func (c classAd) isOf(ticket batch.Ticket) bool {
	return c.JobBatchName == ticket.Name && (ticket.ID == "" || ticket.ID == c.id())
}

func (c classAd) id() string { return fmt.Sprint(c.ClusterID, ".", c.ProcID) }

// job joins the ad that we submitted with the router's copy, which is zero if the CE's own queue holds none.
func (c classAd) job(routed classAd) batch.Job {
	const spooling, gridUniverse = 16, 9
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
	case c.JobStatus == condorHeld && c.HoldReasonCode != spooling:
		job.State = batch.JobErrored
		job.Native = fmt.Sprint("Held, code ", c.HoldReasonCode)
		job.Reason = c.HoldReason
	case routed.JobStatus == condorHeld && routed.HoldReasonCode != spooling:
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
func (h htcondor) Work(ctx context.Context, _ batch.Job) (Work, error) {
	totals, err := h.ads(ctx, "condor_q", "-name", h.Schedd, "-allusers", "-totals", "-constraint", "RoutedFromJobId is undefined")
	if err != nil {
		return Work{}, err
	}
	if len(totals) != 1 {
		return Work{}, fault.Unknown(results.ReasonProtocol, "", "condor_q printed no totals")
	}
	return Work{Running: totals[0].Running, Waiting: totals[0].Idle}, nil
}

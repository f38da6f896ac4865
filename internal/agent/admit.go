package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/units"
)

// admit refuses a request that leaves the policy. In one that does not, it puts
// the policy's own values wherever a value is run or names a place.
func (p *Policy) admit(request *Request) error {
	var err error
	switch {
	case request.Discover:
		if !p.Discovery {
			err = errors.New("the policy refuses to describe the cluster; if it is wanted, the site must set discovery")
		}
	case request.Submit != nil:
		err = cmp.Or(p.admitSite(request.Site, true), p.admitJob(request.Submit))
	case request.Measure != nil:
		err = cmp.Or(p.admitSetup(request.Site), request.Measure.Admit(&p.Grants, payload.Where{}))
	case request.Ready, request.Survey != nil, request.Remove != nil, request.Follow != nil:
		err = p.admitSite(request.Site, request.Follow == nil)
	case !request.isHarmless():
		err = errors.New("the policy refuses an operation that it does not know")
	}
	if err != nil {
		return err
	}
	request.Site.Workdir = p.Workdir
	request.Site.Batch = p.Batch
	request.Site.Setup = p.Setup
	return p.admitRate(request)
}

// isHarmless is true of a request that only greets the agent, reads the node's vitals, or removes old staged agents.
func (r *Request) isHarmless() bool {
	return *r == Request{Protocol: r.Protocol, Nonce: r.Nonce, Limit: r.Limit, Site: r.Site, Rehearse: r.Rehearse, Tidy: r.Tidy, Vitals: r.Vitals}
}

func (p *Policy) admitSetup(site Site) error {
	return payload.AdmitListed("the setup line", site.Setup, "setup", []string{p.Setup})
}

func (p *Policy) admitSite(site Site, usesBatch bool) error {
	err := payload.AdmitListed("the workdir", site.Workdir, "workdir", []string{p.Workdir})
	if !usesBatch {
		return err
	}
	return cmp.Or(err, p.admitSetup(site), payload.AdmitListed("the batch system", site.Batch, "batch", []string{p.Batch}),
		payload.AdmitListed("the cluster", site.BatchCluster, "batch_clusters", p.BatchClusters))
}

func (p *Policy) admitJob(job *Job) error {
	if job.Queue == "" && !p.DefaultQueue {
		return errors.New("the policy refuses a job without a queue; name one, or the site must set default_queue")
	}
	if len(job.Args) > 0 && !slices.ContainsFunc(p.Args, func(allowed []string) bool { return slices.Equal(allowed, job.Args) }) {
		return payload.Refusal("the arguments", strings.Join(job.Args, " "), "submit")
	}
	err := cmp.Or(payload.AdmitListed("the queue", job.Queue, "queues", p.Queues),
		payload.AdmitListed("the reservation", job.Reservation, "reservations", p.Reservations),
		payload.AdmitListed("the parallel environment", job.Parallel, "parallel_environment", []string{p.Parallel}),
		payload.AdmitAmount("slots on a node", "slots_per_node", float64(job.SlotsPerNode), float64(p.SlotsPerNode), units.Count),
		payload.AdmitAmount("a width", "max_nodes", float64(job.Nodes), float64(p.MaxNodes), units.Count),
		p.AdmitTime("a walltime", job.Walltime))
	for i := range job.Tasks {
		err = cmp.Or(err, job.Tasks[i].Admit(&p.Grants, payload.Where{JobNodes: job.Nodes}))
	}
	return err
}

// admitRate never holds up the removal of a job that exists.
func (p *Policy) admitRate(request *Request) error {
	if request.Remove != nil && slices.ContainsFunc(request.Remove.Tokens, func(token string) bool {
		_, err := os.Lstat(filepath.Join(p.Workdir, batch.NamePrefix+token))
		return err == nil
	}) {
		return nil
	}
	// Each host counts requests by itself, so that a hung workdir does not stop logins from being checked.
	if err := (rate{"requests_per_minute", p.RequestsPerMinute, time.Minute}).spend(privateTempDir(p.Workdir), 1); err != nil {
		return err
	}
	dialect, _ := batch.Find(p.Batch)
	calls := rate{"calls_per_minute", p.CallsPerMinute, time.Minute}
	switch {
	case request.Rehearse:
	case request.Discover:
		return calls.spend(p.Workdir, batch.MostEntitlementCalls)
	case request.Submit != nil:
		entries, _ := os.ReadDir(p.Workdir) // before the first job there is none
		jobs := slices.DeleteFunc(entries, func(entry os.DirEntry) bool {
			return !entry.IsDir() || !strings.HasPrefix(entry.Name(), batch.NamePrefix)
		})
		if len(jobs) >= p.MaxJobs {
			return fmt.Errorf("the policy refuses another job beside the %d in the workdir (max_jobs); run hpcanary cleanup", len(jobs))
		}
		return rate{"jobs_per_hour", p.JobsPerHour, time.Hour}.spend(p.Workdir, 1)
	case request.Survey != nil:
		return calls.spend(p.Workdir, request.Survey.Cost(dialect.Costs))
	case request.Remove != nil && request.Remove.Cancel:
		return calls.spend(p.Workdir, dialect.Costs.Jobs)
	}
	return nil
}

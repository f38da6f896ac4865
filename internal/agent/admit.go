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

// admit refuses a request that the policy does not allow. In one that it allows,
// the policy's own values replace each value that is run or that names a place.
func (p *Policy) admit(request *Request) error {
	if err := p.admitOperation(request); err != nil {
		return err
	}
	request.Site.Workdir = p.Workdir
	request.Site.Batch = p.Batch
	request.Site.Setup = p.Setup
	return p.admitRate(request)
}

func (p *Policy) admitOperation(request *Request) error {
	site := request.Site
	switch {
	case request.Discover:
		if !p.Discovery {
			return errors.New("the policy refuses to describe the cluster; if it is wanted, the site must set discovery")
		}
		return nil
	case request.Submit != nil:
		return cmp.Or(p.admitBatchSite(site), p.admitJob(request.Submit))
	case request.Measure != nil:
		return cmp.Or(p.admitSetup(site), request.Measure.Admit(&p.Grants, payload.Where{}))
	case request.Follow != nil:
		return p.admitWorkdir(site)
	case request.Records != nil && p.RecordQueriesPerMinute == 0:
		return errors.New("the policy refuses to read the record of users' jobs (record_queries_per_minute); write the access kit again")
	case request.Ready, request.Survey != nil, request.Remove != nil, request.Records != nil:
		return p.admitBatchSite(site)
	case request.isHarmless():
		return nil
	}
	return errors.New("the policy refuses an operation that it does not know")
}

// isHarmless is true of a request that only greets the agent, reads the node's vitals, or removes old staged agents.
// It lists the fields that may be set, so that an operation which is added later is refused.
func (r *Request) isHarmless() bool {
	harmless := Request{
		Protocol: r.Protocol,
		Nonce:    r.Nonce,
		Limit:    r.Limit,
		Site:     r.Site,
		Rehearse: r.Rehearse,
		Tidy:     r.Tidy,
		Vitals:   r.Vitals,
	}
	return *r == harmless
}

func (p *Policy) admitWorkdir(site Site) error {
	return payload.AdmitListed("the workdir", site.Workdir, "workdir", []string{p.Workdir})
}

func (p *Policy) admitSetup(site Site) error {
	return payload.AdmitListed("the setup line", site.Setup, "setup", []string{p.Setup})
}

// admitBatchSite is for an operation that runs the batch system's clients.
func (p *Policy) admitBatchSite(site Site) error {
	return cmp.Or(
		p.admitWorkdir(site),
		p.admitSetup(site),
		payload.AdmitListed("the batch system", site.Batch, "batch", []string{p.Batch}),
		payload.AdmitListed("the cluster", site.BatchCluster, "batch_clusters", p.BatchClusters),
	)
}

func (p *Policy) admitJob(job *Job) error {
	if job.Queue == "" && !p.DefaultQueue {
		return errors.New("the policy refuses a job without a queue; name one, or the site must set default_queue")
	}
	isJobsList := func(allowed []string) bool { return slices.Equal(allowed, job.Args) }
	if len(job.Args) > 0 && !slices.ContainsFunc(p.Args, isJobsList) {
		return payload.Refusal("the arguments", strings.Join(job.Args, " "), "submit")
	}
	tooWide := admitCount("a width", "max_nodes", job.Nodes, p.MaxNodes)
	if job.Rotation {
		tooWide = admitCount("a width", "rotation_nodes", job.Nodes, p.RotationNodes)
	}
	err := cmp.Or(
		payload.AdmitListed("the queue", job.Queue, "queues", p.Queues),
		payload.AdmitListed("the reservation", job.Reservation, "reservations", p.Reservations),
		payload.AdmitListed("the parallel environment", job.Parallel, "parallel_environment", []string{p.Parallel}),
		admitCount("slots on a node", "slots_per_node", job.SlotsPerNode, p.SlotsPerNode),
		tooWide,
		p.AdmitTime("a walltime", job.Walltime),
	)
	if err != nil {
		return err
	}
	for _, task := range job.Tasks {
		if err := task.Admit(&p.Grants, payload.Where{JobNodes: job.Nodes}); err != nil {
			return err
		}
	}
	return nil
}

func admitCount(what, key string, count, most int) error {
	return payload.AdmitAmount(what, key, float64(count), float64(most), units.Count)
}

// admitRate charges the request to the policy's rate limits. It never holds up the removal of a job that exists.
func (p *Policy) admitRate(request *Request) error {
	if request.Remove != nil && slices.ContainsFunc(request.Remove.Tokens, p.hasJobFolder) {
		return nil
	}
	requests := rateLimit{key: "requests_per_minute", most: p.RequestsPerMinute, period: time.Minute}
	calls := rateLimit{key: "calls_per_minute", most: p.CallsPerMinute, period: time.Minute}
	jobs := rateLimit{key: "jobs_per_hour", most: p.JobsPerHour, period: time.Hour}

	// Each host counts requests by itself, so that a hung workdir does not stop logins from being checked.
	if err := requests.spend(privateTempDir(p.Workdir), 1); err != nil {
		return err
	}
	dialect, _ := batch.Find(p.Batch)
	switch {
	case request.Rehearse:
		return nil
	case request.Discover:
		return calls.spend(p.Workdir, batch.MostEntitlementCalls)
	case request.Submit != nil:
		if err := p.admitAnotherJob(); err != nil {
			return err
		}
		if request.Submit.Rotation {
			jobs = rateLimit{key: "rotation_jobs_per_hour", most: p.RotationJobsPerHour, period: time.Hour}
		}
		return jobs.spend(p.Workdir, 1)
	case request.Records != nil:
		queries := rateLimit{key: "record_queries_per_minute", most: p.RecordQueriesPerMinute, period: time.Minute}
		return queries.spend(p.Workdir, 1)
	case request.Survey != nil:
		return calls.spend(p.Workdir, request.Survey.Cost(dialect.Costs))
	case request.Remove != nil && request.Remove.Cancel:
		return calls.spend(p.Workdir, dialect.Costs.Jobs)
	}
	return nil
}

func (p *Policy) hasJobFolder(token string) bool {
	_, err := os.Lstat(filepath.Join(p.Workdir, jobName(token)))
	return err == nil
}

// admitAnotherJob counts the account's jobs by their folders.
func (p *Policy) admitAnotherJob() error {
	entries, _ := os.ReadDir(p.Workdir) // before the first job there is no workdir
	jobs := 0
	for _, entry := range entries {
		if isJobFolder(entry) {
			jobs++
		}
	}
	if jobs >= p.MaxJobs {
		return fmt.Errorf("the policy refuses another job beside the %d in the workdir (max_jobs); run hpcanary cleanup", jobs)
	}
	return nil
}

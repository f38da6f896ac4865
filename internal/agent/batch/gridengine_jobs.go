package batch

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/hostlist"
)

type qstatListing struct {
	Started []qstatJob `xml:"queue_info>job_list"`
	Pending []qstatJob `xml:"job_info>job_list"`
}

type qstatJob struct {
	ID    string `xml:"JB_job_number"`
	Name  string `xml:"JB_name"`
	State string `xml:"state"`
	// Instance is QUEUE@HOST, once the job has started.
	Instance string       `xml:"queue_name"`
	Queues   []string     `xml:"hard_req_queue"`
	Requests []namedValue `xml:"hard_request"`
	// Slots is what the job asks of its parallel environment.
	Slots string `xml:"requested_pe"`
}

var gridEngineID = regexp.MustCompile(`^\d+$`)

// Jobs looks in the accounting file for a sought job that has left the queue.
func (g gridEngine) Jobs(ctx context.Context, sought []Ticket) ([]Job, error) {
	listing, err := queryXML[qstatListing](ctx, g, "job_info", "qstat", "-xml", "-r", "-s", "prs", "-u", g.User)
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for _, listed := range slices.Concat(listing.Started, listing.Pending) {
		if !IsCanaryName(listed.Name) {
			continue
		}
		if !gridEngineID.MatchString(listed.ID) { // qdel would take other words for names, patterns or "all"
			return nil, UnreadableError("qstat", listed.ID+" "+listed.Name)
		}
		job := listed.job()
		if job.State == JobErrored {
			g.explainError(ctx, &job)
		}
		jobs = append(jobs, job)
	}
	for _, ticket := range sought {
		if ticket.ID == "" || hasJobNamed(jobs, ticket.Name) {
			continue
		}
		job, recorded := g.accountedJob(ctx, ticket)
		if recorded {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

func (q qstatJob) job() Job {
	_, host, _ := strings.Cut(q.Instance, "@")
	job := Job{ID: q.ID, Name: q.Name, Native: q.State, State: JobWaiting, Nodes: host, Needs: q.needs()}
	switch {
	case q.State == "" || strings.Trim(q.State, "dEhqrRsStTw") != "":
		job.State = JobUnclear
	case strings.Contains(q.State, "E"):
		job.State = JobErrored
	case strings.ContainsAny(q.State, "sST"):
		job.Obstacle = ForTurn
		job.Reason = "suspended"
	case strings.Contains(q.State, "t"): // it is being sent to its first node
		job.State = JobLaunching
	case !strings.Contains(q.State, "q"): // every queued state has a q, even Rq of a job that was put back
		job.State = JobRunning
	case strings.Contains(q.State, "h"):
		job.Obstacle = ForRelease
		job.Reason = q.State
	default:
		job.Obstacle = ForScheduler
		job.Reason = q.State
		job.Needs.Partial = true
	}
	return job
}

// plainHosts matches a|b|c, and no other kind of expression.
var plainHosts = regexp.MustCompile(`^[\w.-]+(\|[\w.-]+)*$`)

// needs counts a parallel job as one node unless it names its nodes, because slots do not say how many it takes.
func (q qstatJob) needs() Needs {
	needs := Needs{Nodes: 1}
	for _, wanted := range q.Queues {
		queue, host, _ := strings.Cut(wanted, "@")
		needs.Queues = append(needs.Queues, queue)
		if len(q.Queues) == 1 && plainHosts.MatchString(host) {
			needs.Required = host
		}
	}
	for _, request := range q.Requests {
		switch request.Name {
		case "h_rt": // every canary has one
		case "hostname":
			hosts := strings.Split(request.Value, "|")
			needsAll := len(hosts) == 1 || leadingNumber(q.Slots) >= len(hosts) // with fewer slots, they are a choice
			if needsAll && plainHosts.MatchString(request.Value) {
				needs.Required = hostlist.Fold(hosts)
				needs.Nodes = len(hosts)
			}
		default:
			needs.Opaque = true
		}
	}
	return needs
}

var gridEngineErrorReason = regexp.MustCompile(`(?m)^error reason\s+\d*:\s*(.+)$`)

// explainError adds why and where a job could not start, if qmaster says. Its state alone is enough to fail it.
func (g gridEngine) explainError(ctx context.Context, job *Job) {
	details, _ := g.query(ctx, 1, "qstat", "-j", job.ID)
	if match := gridEngineErrorReason.FindStringSubmatch(details); match != nil {
		job.Reason = match[1]
	}
	failed, recorded := g.accountedJob(ctx, Ticket{Name: job.Name, ID: job.ID})
	if recorded {
		job.Nodes = failed.Nodes
	} else if job.Needs.Nodes == 1 {
		job.Nodes = job.Needs.Required
	}
}

// accountedJob reads how a job ended from the accounting file, which costs qmaster nothing.
// The file may be late, huge or out of reach, so a failure only means that there is no record.
// A parallel job has a record for each node, and one that shows a failure counts before the others.
func (g gridEngine) accountedJob(ctx context.Context, ticket Ticket) (job Job, recorded bool) {
	ctx, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	records, _ := g.query(ctx, 0, "qacct", "-j", ticket.ID)
	for record := range strings.SplitSeq(records, "=====\n") {
		if qacctField(record, "jobname") != ticket.Name {
			continue // ids are used again
		}
		failed := qacctField(record, "failed")
		if failed == "" || (recorded && failed == "0") {
			continue
		}
		status := leadingNumber(qacctField(record, "exit_status"))
		job = Job{
			ID:       ticket.ID,
			Name:     ticket.Name,
			State:    gridEngineEnd(leadingNumber(failed), status),
			Native:   "failed " + failed,
			ExitCode: status,
			Nodes:    qacctField(record, "hostname"),
		}
		recorded = true
		if job.State != JobExited || job.ExitCode != 0 {
			break
		}
	}
	return job, recorded
}

func qacctField(record, name string) string {
	_, rest, _ := strings.Cut("\n"+record, "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.Join(strings.Fields(value), " ")
}

// gridEngineEnd needs both of qacct's fields, because a job that could not start has the exit status 0.
func gridEngineEnd(failed, status int) JobState {
	// These are values of the field "failed". The setup errors are the job's own, such as a missing shell or folder.
	const (
		noFailure       = 0
		firstSetupError = 26
		lastSetupError  = 30
		limitEnforced   = 37
		endedBySignal   = 100
	)
	switch {
	case failed == noFailure:
		return JobExited
	case failed == endedBySignal && status == sigkillExitCode:
		return JobCancelled
	case failed == endedBySignal:
		return JobExited
	case failed == limitEnforced:
		return JobTimedOut
	case failed >= firstSetupError && failed <= lastSetupError:
		return JobRefused
	}
	return JobNodeFailed
}

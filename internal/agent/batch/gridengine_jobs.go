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
	ID       string       `xml:"JB_job_number"`
	Name     string       `xml:"JB_name"`
	State    string       `xml:"state"`
	Instance string       `xml:"queue_name"`
	Queues   []string     `xml:"hard_req_queue"`
	Requests []namedValue `xml:"hard_request"`
	Parallel string       `xml:"requested_pe"`
}

type namedValue struct {
	Name  string `xml:"name,attr"`
	Value string `xml:",chardata"`
}

var gridEngineID = regexp.MustCompile(`^\d+$`)

func (g gridEngine) Jobs(ctx context.Context, sought []Ticket) (jobs []Job, err error) {
	listing, err := askXML[qstatListing](ctx, g, "job_info", "qstat", "-xml", "-r", "-s", "prs", "-u", g.User)
	if err != nil {
		return nil, err
	}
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
		if ticket.ID != "" && !slices.ContainsFunc(jobs, func(job Job) bool { return job.Name == ticket.Name }) {
			if job, recorded := g.accountOf(ctx, ticket); recorded {
				jobs = append(jobs, job)
			}
		}
	}
	return jobs, nil
}

func (q qstatJob) job() Job {
	_, host, _ := strings.Cut(q.Instance, "@")
	job := Job{ID: q.ID, Name: q.Name, Native: q.State, State: JobWaiting, Nodes: host, Needs: q.needs()}
	switch {
	case strings.Contains(q.State, "E"):
		job.State = JobErrored
	case strings.ContainsAny(q.State, "sST"):
		job.Obstacle = ForTurn
		job.Reason = "suspended"
	case !strings.Contains(q.State, "q"): // one that was put back is Rq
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

var plainHosts = regexp.MustCompile(`^[\w.-]+(\|[\w.-]+)*$`)

// needs counts a parallel job as one node's, unless it names its nodes: slots do not say how many it takes.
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
		needs.Opaque = needs.Opaque || (request.Name != "h_rt" && request.Name != "hostname")
		if hosts := strings.Split(request.Value, "|"); request.Name == "hostname" && plainHosts.MatchString(request.Value) &&
			(len(hosts) == 1 || leadingNumber(q.Parallel) >= len(hosts)) {
			needs.Required = hostlist.Fold(hosts)
			needs.Nodes = len(hosts)
		}
	}
	return needs
}

var errorReason = regexp.MustCompile(`(?m)^error reason\s+\d*:\s*(.+)$`)

// explainError leaves the job as it is if qmaster says no more: its state is enough to fail it.
func (g gridEngine) explainError(ctx context.Context, job *Job) {
	details, _ := g.ask(ctx, 1, "qstat", "-j", job.ID)
	if match := errorReason.FindStringSubmatch(details); match != nil {
		job.Reason = match[1]
	}
	if failed, recorded := g.accountOf(ctx, Ticket{job.Name, job.ID}); recorded {
		job.Nodes = failed.Nodes
	} else if job.Needs.Nodes == 1 {
		job.Nodes = job.Needs.Required
	}
}

// accountOf reads the accounting file, which costs qmaster nothing. It may be late, huge or out of reach.
func (g gridEngine) accountOf(ctx context.Context, ticket Ticket) (job Job, recorded bool) {
	ctx, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	records, _ := g.ask(ctx, 0, "qacct", "-j", ticket.ID)
	for record := range strings.SplitSeq(records, "=====\n") {
		field := func(name string) string {
			_, rest, _ := strings.Cut("\n"+record, "\n"+name+" ")
			value, _, _ := strings.Cut(rest, "\n")
			return strings.Join(strings.Fields(value), " ")
		}
		if field("jobname") != ticket.Name || field("failed") == "" || (recorded && field("failed") == "0") {
			continue // an id is used again, and a parallel job has a record for each node
		}
		job = Job{ID: ticket.ID, Name: ticket.Name, Nodes: field("hostname"), ExitCode: leadingNumber(field("exit_status"))}
		recorded = true
		job.State = gridEngineEnd(leadingNumber(field("failed")), job.ExitCode)
		job.Native = "failed " + field("failed")
		if job.State != JobExited || job.ExitCode != 0 {
			break
		}
	}
	return job, recorded
}

// gridEngineEnd needs both fields: a job that could not start has the exit status 0.
func gridEngineEnd(failed, status int) JobState {
	const killed = 128 + 9
	switch {
	case failed == 0, failed == 100 && status != killed:
		return JobExited
	case failed == 100:
		return JobCancelled
	case failed == 37:
		return JobTimedOut
	case failed >= 26 && failed <= 30:
		return JobRefused
	}
	return JobNodeFailed
}

package ce

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

func (a *arc) Jobs(ctx context.Context, sought []batch.Ticket) (jobs []batch.Job, err error) {
	for _, ticket := range sought {
		if ticket.ID == "" {
			ticket.ID, err = a.findByName(ctx, ticket.Name)
			if err != nil {
				return nil, err
			} else if ticket.ID == "" {
				continue
			}
		}
		job, known, err := a.job(ctx, ticket)
		if err != nil {
			return nil, err
		}
		if known {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// findByName is for a job whose id never reached us. Its script was never sent, so it has not
// got far. The search is bounded, as each job of this identity's takes a request.
func (a *arc) findByName(ctx context.Context, name string) (id string, err error) {
	const most = 100
	for _, states := range []string{"ACCEPTING,ACCEPTED,PREPARING", "FAILED"} {
		reply, err := a.send(ctx, http.MethodGet, "/jobs?state="+states, "", nil)
		var listed []arcAnswer
		if err == nil {
			listed, err = a.answers(reply)
		}
		if err != nil {
			return "", err
		}
		for _, job := range listed[:min(len(listed), most)] {
			if !arcID.MatchString(job.ID) {
				return "", a.strangeID(job.ID)
			}
			if local, _, err := a.file(ctx, job.ID, "diagnose/local"); err != nil || keyed(local, "jobname") == name {
				return job.ID, err
			}
		}
	}
	return "", nil
}

// keyed reads the last KEY=VALUE line of that key.
func keyed(lines, key string) (value string) {
	for line := range strings.Lines(lines) {
		if rest, found := strings.CutPrefix(line, key+"="); found {
			value = strings.TrimSpace(rest)
		}
	}
	return value
}

// job reads the live state. What action=status gives may be a minute old.
func (a *arc) job(ctx context.Context, ticket batch.Ticket) (job batch.Job, known bool, err error) {
	status, exists, err := a.file(ctx, ticket.ID, "diagnose/status")
	if err != nil {
		return job, false, err
	}
	job = batch.Job{ID: ticket.ID, Name: ticket.Name, Native: strings.TrimSpace(status), State: batch.JobHandoff}
	state, pending := strings.CutPrefix(job.Native, "PENDING:")
	switch {
	case !exists: // any web server can say 404, and the file moves when the state changes
		answer, err := a.act(ctx, "status", job.ID)
		job.State = batch.JobUnclear
		job.Native = "without a state"
		return job, err == nil && answer.Code != http.StatusNotFound, err
	case state == "FINISHED" || state == "DELETED":
		err = a.explainEnd(ctx, &job)
	case state == "FINISHING" || state == "CANCELING" || (state == "INLRMS" && pending):
		job.State = batch.JobFinishing
		if state == "CANCELING" { // an operator may have to cancel it by hand
			local, _, _ := a.file(ctx, job.ID, "diagnose/local")
			job.Native += " the batch job " + plaintext.Line(keyed(local, "localid"), 80)
		}
	case state == "INLRMS":
		err = a.explainQueued(ctx, &job)
	case pending && (state == "ACCEPTED" || state == "PREPARING"): // the CE has as many jobs as it may
		job.Obstacle = batch.ForTurn
	case state == "":
		job.State = batch.JobUnclear
		job.Native = "without a state"
	case !slices.Contains([]string{"ACCEPTED", "PREPARING", "SUBMIT", "SUBMITTING"}, state):
		err = fault.Fail(results.ReasonProtocol, "", a.host+" gave a job the state "+plaintext.Quote(status))
	}
	return job, true, err
}

// explainQueued has only the cached state to go by. Its GLUE2 form says "running" of a job that is queued.
func (a *arc) explainQueued(ctx context.Context, job *batch.Job) error {
	answer, err := a.act(ctx, "info", job.ID)
	job.State = batch.JobWaiting
	for _, state := range answer.States {
		if letter, inBatch := strings.CutPrefix(state, "nordugrid:INLRMS:"); inBatch {
			job.Native = "INLRMS:" + letter
			switch letter {
			case "R":
				job.State = batch.JobRunning
			case "S", "H":
				job.Obstacle = batch.ForRelease
			}
		}
	}
	return err
}

// arcEndings are words of diagnose/failed. The first that matches counts.
var arcEndings = []struct {
	words string
	state batch.JobState
}{
	{"submission to lrms", batch.JobRefused}, {"lrms id", batch.JobRefused}, {"job description", batch.JobRefused},
	{"canceled by external", batch.JobCancelled}, {"timeout", batch.JobTimedOut}, {"wall time", batch.JobTimedOut}, {"walltime", batch.JobTimedOut},
	{"cancelled", batch.JobCancelled}, {"node fail", batch.JobNodeFailed}, {"missing from", batch.JobLost}, {"was lost", batch.JobLost}, {"lrms error", batch.JobKilled},
}

var arcExitCode = regexp.MustCompile(`LRMS error: \((\d{0,15})`)

// explainEnd is needed because FINISHED is also the state of a job that failed or was killed.
func (a *arc) explainEnd(ctx context.Context, job *batch.Job) error {
	why, failed, err := a.file(ctx, job.ID, "diagnose/failed")
	job.State = batch.JobExited
	if err != nil || !failed {
		return err
	}
	job.State = batch.JobLost
	job.Native = "FAILED"
	job.Reason = plaintext.Line(why, 300)
	for _, ending := range arcEndings {
		// The upload of files that never came also ends with a "timeout".
		if strings.Contains(strings.ToLower(why), ending.words) && (ending.state != batch.JobTimedOut || strings.Contains(why, "LRMS")) {
			job.State = ending.state
			break
		}
	}
	if match := arcExitCode.FindStringSubmatch(why); match != nil {
		job.ExitCode, _ = strconv.Atoi(match[1]) // a code such as -1 gives 0
	}
	if job.State == batch.JobRefused { // the verdict stands without these two
		log, _, _ := a.file(ctx, job.ID, "diagnose/errors")
		job.Reason += batchSystemsWords(log)
	} else {
		record, _, _ := a.file(ctx, job.ID, "diagnose/diag")
		job.Nodes = keyed(record, "nodename")
	}
	return nil
}

// batchSystemsWords finds the end of what the submit script logged.
func batchSystemsWords(log string) string {
	const heading = "Output is:"
	at := strings.LastIndex(log, heading)
	if at < 0 { // it failed before it got that far
		at = strings.LastIndex(log, "\nERROR")
		if at < 0 {
			return ""
		}
		said, _, _ := strings.Cut(log[at+1:], "\n")
		return "; its submit script said " + plaintext.Quote(said)
	}
	said, _, _ := strings.Cut(log[at+len(heading):], "----- exiting")
	lines := slices.Compact(strings.Split(strings.TrimSpace(said), "\n"))
	return "; the batch system said " + plaintext.Quote(cmp.Or(strings.Join(lines, "\n"), "nothing"))
}

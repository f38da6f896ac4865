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
	"hpcanary/internal/lib/plaintext"
)

func (a *arc) Jobs(ctx context.Context, sought []batch.Ticket) ([]batch.Job, error) {
	var jobs []batch.Job
	for _, ticket := range sought {
		if ticket.ID == "" {
			id, err := a.findByName(ctx, ticket.Name)
			if err != nil {
				return nil, err
			}
			if id == "" {
				continue
			}
			ticket.ID = id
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

// findByName is for a job whose id never reached us. Its script was never uploaded, so it is still in an
// early state or has failed. The search is bounded, because each of this identity's jobs takes a request.
func (a *arc) findByName(ctx context.Context, name string) (id string, err error) {
	const mostAsked = 100
	for _, states := range []string{"ACCEPTING,ACCEPTED,PREPARING", "FAILED"} {
		reply, err := a.send(ctx, http.MethodGet, "/jobs?state="+states, "", nil)
		if err != nil {
			return "", err
		}
		listed, err := a.readAnswers(reply)
		if err != nil {
			return "", err
		}
		for _, job := range listed[:min(len(listed), mostAsked)] {
			if !arcID.MatchString(job.ID) {
				return "", a.badIDError(job.ID)
			}
			local, _, err := a.readJobFile(ctx, job.ID, "diagnose/local")
			if err != nil {
				return "", err
			}
			if lastValue(local, "jobname") == name {
				return job.ID, nil
			}
		}
	}
	return "", nil
}

// lastValue reads the last KEY=VALUE line of that key.
func lastValue(lines, key string) string {
	value := ""
	for line := range strings.Lines(lines) {
		if rest, found := strings.CutPrefix(line, key+"="); found {
			value = strings.TrimSpace(rest)
		}
	}
	return value
}

// arcEarlyStates are those of a job that has not reached the batch system, which ARC calls the LRMS.
var arcEarlyStates = []string{"ACCEPTED", "PREPARING", "SUBMIT", "SUBMITTING"}

// job reads the job's status file, which is live. What action=status gives may be a minute old.
func (a *arc) job(ctx context.Context, ticket batch.Ticket) (job batch.Job, known bool, err error) {
	status, exists, err := a.readJobFile(ctx, ticket.ID, "diagnose/status")
	if err != nil {
		return job, false, err
	}
	job = batch.Job{ID: ticket.ID, Name: ticket.Name, Native: strings.TrimSpace(status), State: batch.JobHandoff}
	// PENDING: means that the job is done with that state, and waits to enter the next.
	state, pending := strings.CutPrefix(job.Native, "PENDING:")
	if state == "" {
		job.State = batch.JobUnclear
		job.Native = "without a state"
	}
	if !exists {
		// That does not show that the job is gone. Any web server can say 404, and the file moves when the state changes.
		answer, err := a.jobAction(ctx, "status", job.ID)
		if err != nil {
			return job, false, err
		}
		return job, answer.Code != http.StatusNotFound, nil
	}
	switch {
	case state == "": // it is unclear
	case state == "FINISHED", state == "DELETED":
		err = a.explainEnd(ctx, &job)
	case state == "CANCELING":
		job.State = batch.JobFinishing
		// An operator may have to cancel it by hand, and then needs its id in the batch system.
		local, _, _ := a.readJobFile(ctx, job.ID, "diagnose/local")
		job.Native += " the batch job " + plaintext.Line(lastValue(local, "localid"), 80)
	case state == "FINISHING", state == "INLRMS" && pending:
		job.State = batch.JobFinishing
	case state == "INLRMS":
		err = a.explainInBatch(ctx, &job)
	case pending && (state == "ACCEPTED" || state == "PREPARING"):
		job.Obstacle = batch.ForTurn // the CE has as many jobs as it may
	case !slices.Contains(arcEarlyStates, state):
		err = a.protocolError("gave a job the state " + plaintext.Quote(status))
	}
	return job, true, err
}

// explainInBatch tells whether a job in the batch system waits or runs, which only the CE's cached state says.
// It reads the nordugrid form of that state, because the GLUE2 form says "running" of a job that is queued.
func (a *arc) explainInBatch(ctx context.Context, job *batch.Job) error {
	answer, err := a.jobAction(ctx, "info", job.ID)
	if err != nil {
		return err
	}
	job.State = batch.JobWaiting
	for _, state := range answer.States {
		letter, isInBatch := strings.CutPrefix(state, "nordugrid:INLRMS:")
		if !isInBatch {
			continue
		}
		job.Native = "INLRMS:" + letter
		switch letter {
		case "R":
			job.State = batch.JobRunning
		case "S", "H":
			job.Obstacle = batch.ForRelease
		}
	}
	return nil
}

var arcExitCode = regexp.MustCompile(`LRMS error: \((\d{0,15})`)

// explainEnd finds out how a job ended. FINISHED is also the state of a job that failed or was killed.
func (a *arc) explainEnd(ctx context.Context, job *batch.Job) error {
	why, failed, err := a.readJobFile(ctx, job.ID, "diagnose/failed")
	if err != nil {
		return err
	}
	if !failed {
		job.State = batch.JobExited
		return nil
	}
	job.State = arcFailedState(why)
	job.Native = "FAILED"
	job.Reason = plaintext.Line(why, 300)
	if match := arcExitCode.FindStringSubmatch(why); match != nil {
		job.ExitCode, _ = strconv.Atoi(match[1]) // a code such as -1 gives 0
	}
	// The state stands even if these details cannot be read.
	if job.State == batch.JobRefused {
		log, _, _ := a.readJobFile(ctx, job.ID, "diagnose/errors")
		job.Reason += describeSubmitLog(log)
	} else {
		record, _, _ := a.readJobFile(ctx, job.ID, "diagnose/diag")
		job.Nodes = lastValue(record, "nodename")
	}
	return nil
}

// arcEndings are words of diagnose/failed, in lower case. The first that matches counts.
var arcEndings = []struct {
	words string
	state batch.JobState
}{
	{words: "submission to lrms", state: batch.JobRefused},
	{words: "lrms id", state: batch.JobRefused},
	{words: "job description", state: batch.JobRefused},
	{words: "canceled by external", state: batch.JobCancelled},
	{words: "timeout", state: batch.JobTimedOut},
	{words: "wall time", state: batch.JobTimedOut},
	{words: "walltime", state: batch.JobTimedOut},
	{words: "cancelled", state: batch.JobCancelled},
	{words: "node fail", state: batch.JobNodeFailed},
	{words: "missing from", state: batch.JobLost},
	{words: "was lost", state: batch.JobLost},
	{words: "lrms error", state: batch.JobKilled},
}

func arcFailedState(why string) batch.JobState {
	lowerCase := strings.ToLower(why)
	for _, ending := range arcEndings {
		if ending.state == batch.JobTimedOut && !strings.Contains(why, "LRMS") {
			continue // the wait for files that were never uploaded also ends with a "timeout"
		}
		if strings.Contains(lowerCase, ending.words) {
			return ending.state
		}
	}
	return batch.JobLost
}

// describeSubmitLog quotes why the batch system refused a job, from the log of the CE's submit script.
// What it returns is empty, or goes on from a sentence.
func describeSubmitLog(log string) string {
	const heading = "Output is:"
	if i := strings.LastIndex(log, heading); i >= 0 {
		output, _, _ := strings.Cut(log[i+len(heading):], "----- exiting")
		lines := strings.Split(strings.TrimSpace(output), "\n")
		output = strings.Join(slices.Compact(lines), "\n")
		return "; the batch system said " + plaintext.Quote(cmp.Or(output, "nothing"))
	}
	// The script failed before it reached the batch system.
	if i := strings.LastIndex(log, "\nERROR"); i >= 0 {
		line, _, _ := strings.Cut(log[i+1:], "\n")
		return "; its submit script said " + plaintext.Quote(line)
	}
	return ""
}

package health

import (
	"slices"
	"time"

	"hpcanary/results"
)

// JobSummary is the last that was seen of a job. A submit that was turned down counts as a job, and has no token.
type JobSummary struct {
	Token  string         `json:"token,omitempty"`
	At     time.Time      `json:"at"`
	Status results.Status `json:"status"`
}

// addJob adds what a verdict says of its job, if it has one. A job that ran out of turn is left out.
func addJob(jobs []JobSummary, token string, verdict results.Result) []JobSummary {
	_, isExtra := verdict.Notes.Get(results.NoteExtra)
	isFailedSubmit := verdict.Status == results.Fail && verdict.Phase == results.PhaseSubmit
	if isExtra || (token == "" && !isFailedSubmit) {
		return jobs
	}
	job := JobSummary{Token: token, At: verdict.Start, Status: verdict.Status}
	if IsOngoing(verdict) {
		job.Status = results.Unknown
	} else if HasFailed(verdict) {
		job.Status = results.Fail
	}
	last := len(jobs) - 1
	if last >= 0 && token != "" && jobs[last].Token == token {
		jobs[last] = job
		return jobs
	}
	return append(jobs, job)
}

// JobCount is how many jobs came to each end.
type JobCount struct {
	Passed int `json:"passed"`
	Failed int `json:"failed"`
	// Undecided jobs were still waiting, or ended in a way that blames nobody.
	Undecided int `json:"undecided"`
}

// CountJobs counts each job that was seen in the period once, by the last that was seen of it there.
// What was seen later must not change a period's figures. It takes a check's jobs of all time, and sorts them in place.
func CountJobs(jobs []JobSummary, period results.Period) (count JobCount) {
	slices.SortStableFunc(jobs, func(a, b JobSummary) int { return a.At.Compare(b.At) })
	isCounted := map[string]bool{}
	for _, job := range slices.Backward(jobs) {
		if !period.Holds(job.At) || (job.Token != "" && isCounted[job.Token]) {
			continue
		}
		isCounted[job.Token] = true
		switch {
		case job.Status.Up():
			count.Passed++
		case job.Status == results.Fail:
			count.Failed++
		default:
			count.Undecided++
		}
	}
	return count
}

package canary

import (
	"slices"
	"strings"

	"hpcanary/results"
)

// Refusal says what the batch system, or the agent's policy, objected to in a job. It is zero if that is not known.
type Refusal struct {
	// TooManyJobs means that the account has as many jobs as it may, so the same job may be taken later.
	TooManyJobs bool
	// AboutReservation means that the job's reservation is at fault, so a narrower job would fare no better.
	AboutReservation bool
}

// readRefusal is the one place that reads the text of a refusal. The agent's protocol has no field for the cause:
// it passes on what the submit command printed, or names the key of the policy that was broken.
func (r *Runner) readRefusal(finding results.Finding) Refusal {
	const policyKey = "max_jobs"
	if finding.Reason == results.ReasonBusy && finding.Phase == results.PhaseSubmit {
		return Refusal{TooManyJobs: true}
	}
	if finding.Reason != results.ReasonRejected && finding.Reason != results.ReasonPolicy {
		return Refusal{}
	}
	says := func(words string) bool { return strings.Contains(finding.Message, words) }
	return Refusal{
		TooManyJobs:      says(policyKey) || slices.ContainsFunc(r.dialect.SubmitLimit, says),
		AboutReservation: says("reservation"),
	}
}

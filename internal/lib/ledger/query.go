package ledger

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Query asks for the records of an hour, or of its beginning.
type Query struct {
	Span
	Salt string `json:"salt,omitempty"`
	// ChecksAccess first makes sure that the account may see all users' jobs.
	ChecksAccess bool `json:"checks_access,omitempty"`
}

// Answer is that to a Query. SeesAll means that the batch system is known to show the account every user's jobs.
type Answer struct {
	Reading
	SeesAll bool `json:"sees_all,omitempty"`
	// OwnJobs are the ids of the account's runs. Slurm gives a job that ends at once to root, until all of its record has arrived.
	OwnJobs []string `json:"own_jobs,omitempty"`
}

// answerKeys is an Answer without its methods.
type answerKeys Answer

// sentAnswer has the jobs as one text, with a line for each. An agent's reply may have only so many parts.
type sentAnswer struct {
	answerKeys
	Lines string `json:"job_lines,omitempty"`
}

const jobLine = "%q %d %d %d %q %q %q %d %q\n"

func (a Answer) MarshalJSON() ([]byte, error) {
	var lines strings.Builder
	for _, job := range a.Jobs {
		fmt.Fprintf(&lines, jobLine, job.ID, job.Submit, job.Start, job.End, job.User, job.State, job.Nodes, job.Width, job.FailedNode)
	}
	a.Jobs = nil
	return json.Marshal(sentAnswer{answerKeys: answerKeys(a), Lines: lines.String()})
}

func (a *Answer) UnmarshalJSON(text []byte) error {
	var sent sentAnswer
	if err := json.Unmarshal(text, &sent); err != nil {
		return err
	}
	*a = Answer(sent.answerKeys)
	for line := range strings.Lines(sent.Lines) {
		var j Job
		_, err := fmt.Sscanf(line, jobLine, &j.ID, &j.Submit, &j.Start, &j.End, &j.User, &j.State, &j.Nodes, &j.Width, &j.FailedNode)
		if err != nil {
			return err
		}
		a.Jobs = append(a.Jobs, j)
	}
	return nil
}

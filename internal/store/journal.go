package store

import (
	"encoding/json"
	"fmt"
	"time"

	"hpcanary/results"
)

// Job is the journal's entry for a canary. It is written before the submit, and
// deleted only when nothing of the job is left on the cluster.
type Job struct {
	Token   string         `json:"token"`
	Cluster string         `json:"cluster"`
	Check   string         `json:"check"`
	Origin  results.Origin `json:"origin"`
	// Owner names the Claim of the process that submitted it.
	Owner string `json:"owner"`
	// Digest identifies what was asked for, so that a changed check does not adopt it.
	Digest       string `json:"digest"`
	Workdir      string `json:"workdir"`
	BatchCluster string `json:"batch_cluster,omitempty"`

	// Endpoint is the compute element that it was sent to, if any, and Identity who sent it.
	Endpoint string `json:"endpoint,omitempty"`
	Identity string `json:"identity,omitempty"`
	// Stage is the phase that it has been in since StageSince, and Withdrawn means that the element has been told to kill it.
	Stage      string    `json:"stage,omitempty"`
	StageSince time.Time `json:"stage_since,omitzero"`
	Withdrawn  bool      `json:"withdrawn,omitempty"`

	// NodeList holds the nodes that were picked for it, if any were.
	NodeList string `json:"node_list,omitempty"`

	// Accepted is false while it is uncertain whether the batch system has the job.
	Accepted      bool      `json:"accepted"`
	ID            string    `json:"id,omitempty"`
	Submitted     time.Time `json:"submitted"`
	SubmitSeconds float64   `json:"submit_seconds,omitempty"`
	// MayArriveUntil is how long an agent that has not answered may still be submitting it.
	MayArriveUntil time.Time `json:"may_arrive_until,omitzero"`
	// LastAlive is when it was last known not to have ended.
	LastAlive time.Time `json:"last_alive"`
	// IdleNodes have been idle, and fit for the job, at every look since IdleSince.
	IdleNodes string    `json:"idle_nodes,omitempty"`
	IdleSince time.Time `json:"idle_since,omitzero"`

	// Done means that only cleaning up remains, and Ended that this needs no cancel.
	Done  bool `json:"done,omitempty"`
	Ended bool `json:"ended,omitempty"`
}

// AddJob enters a job, and returns once the entry is on disk.
func (s *Store) AddJob(job Job) error {
	return s.writeJob(`INSERT INTO jobs (record, token) VALUES (?, ?)`, job)
}

// UpdateJob rewrites an entry, unless it has been deleted meanwhile.
func (s *Store) UpdateJob(job Job) error {
	return s.writeJob(`UPDATE jobs SET record = ? WHERE token = ?`, job)
}

func (s *Store) writeJob(statement string, job Job) error {
	record, err := json.Marshal(job)
	if err == nil {
		_, err = s.db.Exec(statement, string(record), job.Token)
	}
	if err != nil {
		return fmt.Errorf("cannot write the job journal in %s: %w", s.dir, err)
	}
	return nil
}

// DeleteJob forgets a job.
func (s *Store) DeleteJob(token string) error {
	_, err := s.db.Exec(`DELETE FROM jobs WHERE token = ?`, token)
	return err
}

// Jobs returns the whole journal, oldest first.
func (s *Store) Jobs() (jobs []Job, err error) {
	rows, err := s.db.Query(`SELECT record FROM jobs ORDER BY rowid`)
	if err == nil {
		err = eachRow(rows, func() error {
			var record []byte
			if err := rows.Scan(&record); err != nil {
				return err
			}
			jobs = append(jobs, Job{})
			return json.Unmarshal(record, &jobs[len(jobs)-1])
		})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the job journal in %s: %w", s.dir, err)
	}
	return jobs, nil
}

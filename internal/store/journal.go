package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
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
	// Digest identifies what was asked for, so that a check which has changed does not take the job for its own.
	Digest       string `json:"digest"`
	Workdir      string `json:"workdir"`
	BatchCluster string `json:"batch_cluster,omitempty"`

	// Endpoint is the compute element that it was sent to, if any.
	Endpoint string `json:"endpoint,omitempty"`
	// Identity is who sent it: a credential's subject, or USER@HOST.
	Identity string `json:"identity,omitempty"`
	// Stage is the phase that it has been in since StageSince.
	Stage      string    `json:"stage,omitempty"`
	StageSince time.Time `json:"stage_since,omitzero"`
	// Withdrawn means that the compute element has been told to kill it.
	Withdrawn bool `json:"withdrawn,omitempty"`

	// NodeList holds the nodes that were picked for it, if any were.
	NodeList string `json:"node_list,omitempty"`

	// Accepted is false while it is uncertain whether the batch system has the job.
	Accepted      bool      `json:"accepted"`
	ID            string    `json:"id,omitempty"`
	Submitted     time.Time `json:"submitted"`
	SubmitSeconds float64   `json:"submit_seconds,omitempty"`
	// MayArriveUntil is until when an agent that has not answered may still be submitting it.
	MayArriveUntil time.Time `json:"may_arrive_until,omitzero"`
	// LastAlive is when it was last known not to have ended.
	LastAlive time.Time `json:"last_alive"`
	// IdleNodes have been idle, and fit for the job, each time that they were looked at since IdleSince.
	IdleNodes string    `json:"idle_nodes,omitempty"`
	IdleSince time.Time `json:"idle_since,omitzero"`

	// Done means that only cleaning up remains. Ended means that the job is over, and so need not be cancelled first.
	Done  bool `json:"done,omitempty"`
	Ended bool `json:"ended,omitempty"`
}

// AddJob enters a job, and returns once the entry is on disk.
func (s *Store) AddJob(job Job) error {
	record, err := json.Marshal(job)
	if err == nil {
		err = s.exec(`INSERT INTO jobs (token, record) VALUES (?, ?)`, job.Token, string(record))
	}
	if err != nil {
		return fmt.Errorf("cannot write the job journal in %s: %w", s.dir, WithAdvice(err))
	}
	if call := s.onNewJob.Load(); call != nil {
		(*call)()
	}
	return nil
}

// UpdateJob rewrites an entry, unless it has been deleted meanwhile. The same commit takes the results that were added before it.
// While the disk refuses, this process sees the change all the same, so that a job can still be cancelled.
func (s *Store) UpdateJob(job Job) {
	s.change(func(queued *changes) {
		before, isQueued := queued.jobs[job.Token]
		isDeleted := isQueued && before == nil
		if !isDeleted {
			queued.jobs[job.Token] = &job
		}
	})
}

// DeleteJob removes an entry. It is committed in the same way as UpdateJob.
func (s *Store) DeleteJob(token string) {
	s.change(func(queued *changes) { queued.jobs[token] = nil })
}

// writeJob deletes the entry if the job is nil.
func writeJob(tx *sql.Tx, token string, job *Job) error {
	if job == nil {
		_, err := tx.Exec(`DELETE FROM jobs WHERE token = ?`, token)
		return err
	}
	record, err := json.Marshal(job)
	if err == nil {
		_, err = tx.Exec(`UPDATE jobs SET record = ? WHERE token = ?`, string(record), token)
	}
	return err
}

// Jobs returns the whole journal, oldest first, with the changes that this process has yet to commit.
func (s *Store) Jobs() (jobs []Job, err error) {
	s.mu.Lock()
	queued := maps.Clone(s.queued.jobs) // before the read, or a commit could slip between the two
	s.mu.Unlock()
	records, err := unlessHung(s, func() ([]string, error) { return readTexts(s.db.Query(`SELECT record FROM jobs ORDER BY rowid`)) })
	for _, record := range records {
		var job Job
		err = errors.Join(err, json.Unmarshal([]byte(record), &job))
		changed, isQueued := queued[job.Token]
		if !isQueued {
			jobs = append(jobs, job)
		} else if changed != nil {
			jobs = append(jobs, *changed)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the job journal in %s: %w", s.dir, WithAdvice(err))
	}
	return jobs, nil
}

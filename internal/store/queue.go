package store

import (
	"bytes"
	"database/sql"
	"fmt"
	"maps"
	"time"

	"hpcanary/results"
)

const (
	// commitAfter is how long a result waits in the queue. It leaves time for the commit to end within a second.
	commitAfter = 900 * time.Millisecond
	// mostQueued bounds memory while the disk refuses writes.
	mostQueued = 200_000
)

// changes are what waits for the next commit, which takes all of it. So no entry of the
// journal changes on disk before the results that were added earlier are there.
type changes struct {
	results []results.Result
	rounds  map[stream][]results.Result
	// Jobs and memos stay in the queue until their commit has worked, and readers look here first. A nil job is a deletion.
	jobs  map[string]*Job
	memos map[string][]byte
}

func newChanges() changes {
	return changes{rounds: map[stream][]results.Result{}, jobs: map[string]*Job{}, memos: map[string][]byte{}}
}

func (c changes) count() int { return len(c.results) + len(c.rounds) + len(c.jobs) + len(c.memos) }

// Add queues a result, to be committed within a second. It never waits for the disk.
func (s *Store) Add(result results.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued.results = append(s.queued.results, result)
	if extra := len(s.queued.results) - mostQueued; extra > 0 {
		s.queued.results = s.queued.results[extra:]
		s.dropped += extra
	}
	s.planCommitLocked(commitAfter)
}

// SetLatestRound queues a round, which is its targets' results and then its verdict, as the state of its check.
func (s *Store) SetLatestRound(round []results.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	verdict := round[len(round)-1]
	s.queued.rounds[streamOf(verdict)] = round
	s.planCommitLocked(commitAfter)
}

// ForgetLatestRounds leaves a check without a state. Its history stays.
func (s *Store) ForgetLatestRounds(check string) error {
	if err := s.Flush(); err != nil {
		return err
	}
	return s.exec(`DELETE FROM latest_rounds WHERE stream IN (SELECT id FROM streams WHERE check_name = ?)`, check)
}

// change queues something, and commits it at once. While commits fail it does not try, and leaves that to the next retry.
func (s *Store) change(queue func(*changes)) {
	s.mu.Lock()
	queue(&s.queued)
	commitsLater := s.failure != nil || s.commitEvery > 0
	s.mu.Unlock()
	if !commitsLater {
		_ = s.Flush() // it logs its failure, and tries again
	}
}

// CommitOnlyEvery makes all that is queued wait that long for its commit. It is for a simulation
// in virtual time, which shares the folder with no other process and is never killed.
func (s *Store) CommitOnlyEvery(period time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commitEvery = period
}

// Works reports whether the last commit worked.
func (s *Store) Works() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure == nil
}

// planCommitLocked does nothing if a commit is planned already.
func (s *Store) planCommitLocked(delay time.Duration) {
	if s.timer != nil || s.closed {
		return
	}
	s.timer = time.AfterFunc(max(delay, s.commitEvery), func() { _ = s.Flush() }) // it logs its failure, and tries again
}

// Flush commits what is queued. What it cannot commit stays queued, and is tried again by itself.
func (s *Store) Flush() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	taken := s.take()
	began := time.Now()
	if taken.count() == 0 {
		return nil
	}
	err := s.writeLocked(func(tx *sql.Tx) error { return s.writeChanges(tx, taken) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		failure := fmt.Errorf("cannot write to %s: %w", s.dir, WithAdvice(err))
		s.noteFailureLocked(taken, failure, time.Since(began))
	} else {
		s.noteCommitLocked(taken)
	}
	return s.failure
}

// take removes the results and rounds from the queue, and copies its jobs and memos.
func (s *Store) take() changes {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropTimerLocked()
	taken := s.queued
	taken.jobs = maps.Clone(taken.jobs)
	taken.memos = maps.Clone(taken.memos)
	s.queued.results = s.spare
	s.queued.rounds = map[stream][]results.Result{}
	s.spare = nil
	return taken
}

func (s *Store) dropTimerLocked() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// noteFailureLocked puts what was taken back in the queue, and plans a retry.
func (s *Store) noteFailureLocked(taken changes, failure error, took time.Duration) {
	maps.Copy(taken.rounds, s.queued.rounds) // a round that was queued meanwhile is newer
	s.queued.results = append(taken.results, s.queued.results...)
	s.queued.rounds = taken.rounds
	if s.failure == nil && !s.closed {
		s.log.Error("results are kept in memory until the database can be written", "error", failure)
	}
	s.failure = failure
	s.dropTimerLocked()
	// Each retry encodes all that is queued, so they get at most a tenth of the time.
	wait := max(commitAfter, 10*took)
	s.planCommitLocked(min(wait, 30*time.Second))
}

// noteCommitLocked removes from the queue the jobs and memos that were committed, unless they have changed again meanwhile.
func (s *Store) noteCommitLocked(taken changes) {
	maps.DeleteFunc(s.queued.jobs, func(token string, job *Job) bool {
		committed, wasTaken := taken.jobs[token]
		return wasTaken && committed == job
	})
	if s.commitEvery == 0 { // a simulation goes on reading its memos from the queue
		maps.DeleteFunc(s.queued.memos, func(key string, value []byte) bool {
			committed, wasTaken := taken.memos[key]
			return wasTaken && bytes.Equal(committed, value)
		})
	}
	clear(taken.results)
	if cap(taken.results) <= 4*sealedResults {
		s.spare = taken.results[:0]
	}
	if s.failure != nil {
		s.log.Info("the database can be written again")
	}
	if s.dropped > 0 {
		s.log.Warn("results were lost while the database could not be written", "count", s.dropped)
	}
	s.failure = nil
	s.dropped = 0
	if s.queued.count() > 0 {
		s.planCommitLocked(commitAfter)
	}
}

func (s *Store) writeChanges(tx *sql.Tx, taken changes) error {
	if err := s.writeResults(tx, taken.results, taken.rounds); err != nil {
		return err
	}
	for token, job := range taken.jobs {
		if err := writeJob(tx, token, job); err != nil {
			return err
		}
	}
	for key, value := range taken.memos {
		if _, err := tx.Exec(`INSERT OR REPLACE INTO memos VALUES (?, coalesce(?, x''))`, key, value); err != nil {
			return err
		}
	}
	return nil
}

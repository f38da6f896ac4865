package store

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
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
	// Jobs and memos stay in the queue until their commit has worked, and readers look here first. A nil one is a deletion.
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

func (s *Store) isSimulated() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commitEvery > 0
}

// Failure says why nothing can be stored, and since when. The error is nil if the last commit worked.
func (s *Store) Failure() (since time.Time, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failingSince, s.failure
}

// Works reports whether the last commit worked.
func (s *Store) Works() bool {
	_, err := s.Failure()
	return err == nil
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
	err := s.doUnlessHung(s.commitQueue)
	if errors.Is(err, errHung) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.noteFailureLocked(err, 0)
		return s.failure
	}
	return err
}

func (s *Store) commitQueue() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	taken := s.take()
	began := time.Now()
	var err error
	if taken.count() > 0 {
		err = s.writeLocked(func(tx *sql.Tx) error { return s.writeChanges(tx, taken) })
	}
	isSpared := err != nil && s.spare(taken)
	if err == nil && taken.memos[spareMemo] != nil {
		_ = overwrite(filepath.Join(s.dir, spareName), nil) // or a database that is restored from a backup would take it up
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isSpared = isSpared
	if err == nil {
		s.noteCommitLocked(taken)
		return nil
	}
	maps.Copy(taken.rounds, s.queued.rounds) // a round that was queued meanwhile is newer
	s.queued.results = append(taken.results, s.queued.results...)
	s.queued.rounds = taken.rounds
	s.noteFailureLocked(err, time.Since(began))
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
	s.queued.results = s.emptied
	s.queued.rounds = map[stream][]results.Result{}
	s.emptied = nil
	return taken
}

func (s *Store) dropTimerLocked() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// noteFailureLocked plans a retry.
func (s *Store) noteFailureLocked(err error, took time.Duration) {
	failure := fmt.Errorf("cannot write to %s: %w", s.dir, WithAdvice(err))
	if s.failure == nil {
		s.failingSince = time.Now()
	}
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
		s.emptied = taken.results[:0]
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
		if err := writeMemo(tx, key, value); err != nil {
			return err
		}
	}
	return nil
}

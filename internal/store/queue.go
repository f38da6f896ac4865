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
	// commitAfter leaves the commit time to end within a second.
	commitAfter = 900 * time.Millisecond
	// mostQueued bounds memory while the disk refuses writes.
	mostQueued = 200_000
)

// changes wait for the next commit, which takes them all. So no entry of the journal
// is changed on disk before the results that were added earlier are there.
type changes struct {
	results []results.Result
	rounds  map[stream][]results.Result
	// These two stay queued, where readers look first, until they are committed. A nil job is a deletion.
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
		s.dropped = s.dropped + extra
	}
	s.planCommitLocked(commitAfter)
}

// SetLatestRound queues a round, which is its targets' results and then its verdict, as the state of its check.
func (s *Store) SetLatestRound(round []results.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued.rounds[streamOf(round[len(round)-1])] = round
	s.planCommitLocked(commitAfter)
}

// ForgetLatestRounds leaves a check without a state. Its history stays.
func (s *Store) ForgetLatestRounds(check string) error {
	if err := s.Flush(); err != nil {
		return err
	}
	return s.exec(`DELETE FROM latest_rounds WHERE stream IN (SELECT id FROM streams WHERE check_name = ?)`, check)
}

// change queues something and commits it. While commits fail it waits for none, and the next retry takes it.
func (s *Store) change(queue func(*changes)) {
	s.mu.Lock()
	queue(&s.queued)
	waits := s.failure != nil || s.patience > 0
	s.mu.Unlock()
	if !waits {
		_ = s.Flush() // it logs its failure, and tries again
	}
}

// CommitOnlyEvery is for a simulation in virtual time, which shares the folder with no other process and is never killed.
func (s *Store) CommitOnlyEvery(period time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.patience = period
}

// Works is false from a commit that failed until one has worked.
func (s *Store) Works() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure == nil
}

func (s *Store) planCommitLocked(delay time.Duration) {
	if s.timer != nil || s.closed {
		return
	}
	s.timer = time.AfterFunc(max(delay, s.patience), func() { _ = s.Flush() }) // it logs its failure, and tries again
}

// Flush commits what is queued. What it cannot commit stays queued, and is tried again by itself.
func (s *Store) Flush() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	taken, began := s.take(), time.Now()
	if taken.count() == 0 {
		return nil
	}
	err := s.writeLocked(func(tx *sql.Tx) error { return s.writeChanges(tx, taken) })
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.noteFailureLocked(taken, fmt.Errorf("cannot write to %s: %w", s.dir, WithAdvice(err)), time.Since(began))
	} else {
		s.noteCommitLocked(taken)
	}
	return s.failure
}

func (s *Store) take() changes {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropTimerLocked()
	taken := s.queued
	taken.jobs, taken.memos = maps.Clone(taken.jobs), maps.Clone(taken.memos)
	s.queued.results, s.queued.rounds, s.spare = s.spare, map[stream][]results.Result{}, nil
	return taken
}

func (s *Store) dropTimerLocked() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// noteFailureLocked spends at most a tenth of the time on retries, since each encodes all that is queued.
func (s *Store) noteFailureLocked(taken changes, failure error, took time.Duration) {
	maps.Copy(taken.rounds, s.queued.rounds)
	s.queued.results = append(taken.results, s.queued.results...)
	s.queued.rounds = taken.rounds
	if s.failure == nil && !s.closed {
		s.log.Error("results are kept in memory until the database can be written", "error", failure)
	}
	s.failure = failure
	s.dropTimerLocked()
	s.planCommitLocked(min(max(commitAfter, 10*took), 30*time.Second))
}

func (s *Store) noteCommitLocked(taken changes) {
	maps.DeleteFunc(s.queued.jobs, func(token string, job *Job) bool { was, found := taken.jobs[token]; return found && was == job })
	maps.DeleteFunc(s.queued.memos, func(key string, value []byte) bool {
		was, found := taken.memos[key]
		return found && bytes.Equal(was, value) && s.patience == 0
	})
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
	s.failure, s.dropped = nil, 0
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

package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Memory keeps memos, which outlast a restart. A memo is a small piece of state that processes share and that
// no figure rests on, such as a back-off or the alerts that have been sent. The Store is the real Memory.
type Memory interface {
	// Recall returns nil for a key that has no memo.
	Recall(key string) []byte
	Remember(key string, value []byte)
	// Exclusively keeps out other goroutines and processes while a memo is read, changed and written. The work must not call it again.
	Exclusively(work func())
}

// Recall returns a memo, or nil if there is none. If it cannot be read, it returns what this process last knew.
func (s *Store) Recall(key string) []byte {
	s.mu.Lock()
	value, isQueued := s.queued.memos[key]
	s.mu.Unlock()
	if isQueued {
		return value
	}
	value, err := unlessHung(s, func() (stored []byte, err error) {
		err = s.db.QueryRow(`SELECT value FROM memos WHERE key = ?`, key).Scan(&stored)
		return stored, err
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil || errors.Is(err, sql.ErrNoRows) {
		s.recalled[key] = value
	}
	return s.recalled[key]
}

// Remember writes a memo, or deletes it if the value is nil. While the disk refuses that, this process recalls it all the same.
func (s *Store) Remember(key string, value []byte) {
	s.change(func(queued *changes) { s.queueMemoLocked(queued, key, value) })
}

// RememberAll is Remember for several memos, in one commit.
func (s *Store) RememberAll(memos map[string][]byte) {
	s.change(func(queued *changes) {
		for key, value := range memos {
			s.queueMemoLocked(queued, key, value)
		}
	})
}

func (s *Store) queueMemoLocked(queued *changes, key string, value []byte) {
	queued.memos[key] = value
	if value == nil {
		delete(s.recalled, key)
	} else if _, isRecalled := s.recalled[key]; isRecalled {
		s.recalled[key] = value
	}
}

func writeMemo(tx *sql.Tx, key string, value []byte) (err error) {
	if value == nil {
		_, err = tx.Exec(`DELETE FROM memos WHERE key = ?`, key)
	} else {
		_, err = tx.Exec(`INSERT OR REPLACE INTO memos VALUES (?, coalesce(?, x''))`, key, value)
	}
	return err
}

// MemoKeys lists, in order, the keys that begin with the prefix. It leaves out those that cannot be read.
func (s *Store) MemoKeys(prefix string) []string {
	s.mu.Lock()
	queued := maps.Clone(s.queued.memos) // before the read, or a commit could slip between the two
	s.mu.Unlock()
	keys, _ := unlessHung(s, func() ([]string, error) { return readTexts(s.db.Query(`SELECT key FROM memos`)) })
	keys = slices.AppendSeq(keys, maps.Keys(queued))
	keys = slices.DeleteFunc(keys, func(key string) bool {
		value, isQueued := queued[key]
		return !strings.HasPrefix(key, prefix) || (isQueued && value == nil)
	})
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Exclusively does the work without the lock file if that cannot be had, since the work matters more.
func (s *Store) Exclusively(work func()) {
	s.exclusive <- struct{}{}
	defer func() { <-s.exclusive }()
	if s.isSimulated() {
		work()
		return
	}
	lock, err := unlessHung(s, func() (*flock.Flock, error) {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second) // the other process may have been suspended
		defer cancel()
		lock := flock.New(filepath.Join(s.dir, "memos.lock"), flock.SetPermissions(0o644))
		_, err := lock.TryLockContext(ctx, time.Millisecond)
		return lock, err
	})
	if err == nil {
		defer s.unlock(lock)
	}
	work()
}

// LoadMemo reads a memo as JSON. It returns the zero value for one that is absent, and with it an error for one that is damaged.
func LoadMemo[T any](memory Memory, key string) (T, error) {
	var value, zero T
	text := memory.Recall(key)
	if text == nil {
		return zero, nil
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return zero, err
	}
	return value, nil
}

// SaveMemo writes a memo as JSON. It leaves the old memo if JSON cannot hold the new one.
func SaveMemo[T any](memory Memory, key string, value T) {
	if text, err := json.Marshal(value); err == nil {
		memory.Remember(key, text)
	}
}

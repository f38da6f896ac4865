package store

import (
	"encoding/json"
)

// Memory keeps memos, which outlast a restart. A memo is a small piece of state that processes share and that
// no figure rests on, such as a back-off or the alerts that have been sent. The Store is the real Memory.
type Memory interface {
	// Recall returns nil for a key that has no memo.
	Recall(key string) []byte
	Remember(key string, value []byte)
}

// Recall returns a memo, or nil if there is none or it cannot be read.
func (s *Store) Recall(key string) (value []byte) {
	s.mu.Lock()
	value, isQueued := s.queued.memos[key]
	s.mu.Unlock()
	if !isQueued {
		_ = s.db.QueryRow(`SELECT value FROM memos WHERE key = ?`, key).Scan(&value)
	}
	return value
}

// Remember writes a memo. While the disk refuses it, this process recalls it all the same.
func (s *Store) Remember(key string, value []byte) {
	s.change(func(queued *changes) { queued.memos[key] = value })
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

package store

import "encoding/json"

// This file keeps small state that processes share and that no figure rests on,
// such as a back-off or the alerts that have been sent.

// Memory outlasts a restart. The store is the real one.
type Memory interface {
	// Recall gives nil for a key that has no memo.
	Recall(key string) []byte
	Remember(key string, value []byte)
}

// LoadMemo gives the zero value for a memo that is absent or damaged, and an error only for the second.
func LoadMemo[T any](memory Memory, key string) (value T, err error) {
	if text := memory.Recall(key); text != nil {
		err = json.Unmarshal(text, &value)
		if err != nil {
			return *new(T), err
		}
	}
	return value, nil
}

// SaveMemo leaves the old memo if JSON cannot hold the new one.
func SaveMemo[T any](memory Memory, key string, value T) {
	if text, err := json.Marshal(value); err == nil {
		memory.Remember(key, text)
	}
}

package store

import "maps"

// Recall returns a memo, or nil. Memos are small state that processes share and
// that no figure rests on, such as a back-off or the alerts that have been sent.
func (s *Store) Recall(key string) (value []byte) {
	s.mu.Lock()
	value, found := s.unsaved[key]
	s.mu.Unlock()
	if !found {
		_ = s.db.QueryRow(`SELECT value FROM memos WHERE key = ?`, key).Scan(&value) // unreadable is as good as absent
	}
	return value
}

// Remember writes a memo. If the disk refuses it, this process still recalls it, and each Flush tries again.
func (s *Store) Remember(key string, value []byte) {
	s.remembering.Lock()
	defer s.remembering.Unlock()
	s.writeMemo(key, value)
}

func (s *Store) retryMemos() {
	s.remembering.Lock()
	defer s.remembering.Unlock()
	s.mu.Lock()
	unsaved := maps.Clone(s.unsaved)
	s.mu.Unlock()
	for key, value := range unsaved {
		s.writeMemo(key, value)
	}
}

func (s *Store) writeMemo(key string, value []byte) {
	_, err := s.db.Exec(`INSERT OR REPLACE INTO memos VALUES (?, ?)`, key, value)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.unsaved[key] = value
	} else {
		delete(s.unsaved, key)
	}
}

package plaintext

import "sync"

// Tail keeps the last Limit bytes written to it. It never fails, because a
// writer that does would stop draining its source and block it.
type Tail struct {
	Limit int

	mu   sync.Mutex
	kept []byte
	cut  bool
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, data...)
	if extra := len(t.kept) - t.Limit; extra > 0 {
		t.kept = t.kept[extra:]
		t.cut = true
	}
	return len(data), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept)
}

// Truncated reports whether anything was dropped.
func (t *Tail) Truncated() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.cut
}

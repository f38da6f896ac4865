package journey

import (
	"bytes"
	"strings"
	"sync"

	"hpcanary/internal/lib/plaintext"
)

const longestOutput = 8 << 20

// stream collects one of a program's outputs, up to a mark.
type stream struct {
	mark string

	mu   sync.Mutex
	kept *plaintext.Tail
	// recent is the end of what came last, in which the mark may have begun.
	recent []byte
	// hasMark is closed when the mark has come. What follows it is dropped.
	hasMark chan struct{}
}

// newStream takes an empty mark for an output that has none.
func newStream(mark string) *stream {
	return &stream{mark: mark, kept: &plaintext.Tail{Limit: longestOutput}, hasMark: make(chan struct{})}
}

func (s *stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.hasMark:
		return len(data), nil
	default:
	}
	s.recent = append(s.recent[max(len(s.recent)-len(s.mark), 0):], data...)
	if s.mark != "" && bytes.Contains(s.recent, []byte(s.mark)) {
		close(s.hasMark)
	}
	return s.kept.Write(data)
}

func (s *stream) marked() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasMark
}

// take returns what came before the mark, and begins afresh.
func (s *stream) take() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	text := s.kept.String()
	if s.mark != "" {
		text, _, _ = strings.Cut(text, s.mark)
	}
	s.kept = &plaintext.Tail{Limit: longestOutput}
	s.recent = nil
	s.hasMark = make(chan struct{})
	return text
}

func (s *stream) isCut() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kept.Truncated()
}

package units

import (
	"slices"
	"sync"
	"time"

	"hpcanary/results"
)

// Stopwatch times consecutive phases. The zero value is ready. It is safe for concurrent
// use, because protocol libraries run their callbacks on goroutines of their own.
type Stopwatch struct {
	mu      sync.Mutex
	phases  results.Measures
	current string
	since   time.Time
}

// Begin ends the running phase and starts the named one. Time in a phase that
// is entered again adds up. The empty name starts no phase.
func (s *Stopwatch) Begin(phase string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.current != "" {
		before, _ := s.phases.Get(s.current)
		elapsed := Elapsed(now.Sub(s.since))
		s.phases.Set(s.current, Measured(before+elapsed))
	}
	s.current = phase
	s.since = now
}

// Current names the running phase.
func (s *Stopwatch) Current() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Latest names the running phase or, once stopped, the last one.
func (s *Stopwatch) Latest() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == "" && len(s.phases) > 0 {
		return s.phases[len(s.phases)-1].Name
	}
	return s.current
}

// Stop ends the running phase and returns all of them.
func (s *Stopwatch) Stop() results.Measures {
	s.Begin("")
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.phases)
}

// Sum adds up the time of phases.
func Sum(phases results.Measures) (seconds float64) {
	for _, phase := range phases {
		seconds += phase.Value
	}
	return Measured(seconds)
}

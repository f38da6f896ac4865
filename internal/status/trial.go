package status

import (
	"time"

	"hpcanary/internal/trial"
)

// IsTrialRunning reports whether some process is running a trial.
func (v View) IsTrialRunning() bool { return v.History.Store.IsTrialRunning() }

// cachedTrial is a trial's verdict, which takes too long to compute for every request.
type cachedTrial struct {
	verdict *trial.Verdict
	err     error
	// freshUntil is when it should be computed again.
	freshUntil time.Time
	// judging is not nil while it is being computed, and is closed at the end of that.
	judging chan struct{}
}

// Trial gives the verdict so far of the trial that is under way, or nil if there is none.
// If a fresh verdict takes more than a second, it gives the last one, and a later call gets the new one.
func (s *Status) Trial() (*trial.Verdict, error) {
	s.mu.Lock()
	if s.trial.judging == nil && time.Now().After(s.trial.freshUntil) {
		s.trial.judging = make(chan struct{})
		go s.refreshTrial()
	}
	judging := s.trial.judging
	s.mu.Unlock()
	if judging != nil {
		select {
		case <-judging:
		case <-time.After(time.Second):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trial.verdict, s.trial.err
}

func (s *Status) refreshTrial() {
	began := time.Now()
	var verdict *trial.Verdict
	err := s.CatchPanic(func() error {
		trials, err := s.store.Trials()
		if err != nil || len(trials) == 0 {
			return err
		}
		latest := trials[len(trials)-1]
		if latest.Ended.IsZero() {
			verdict = new(trial.Verdict)
			*verdict, err = trial.Judge(s.store, latest, began)
		}
		return err
	})
	freshFor := 15*time.Second + 20*time.Since(began) // a long trial is judged less often
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.trial.judging)
	s.trial = cachedTrial{verdict: verdict, err: err, freshUntil: time.Now().Add(freshFor)}
}

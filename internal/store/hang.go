package store

import (
	"errors"
	"time"
)

// hangAfter is how long a probe or an alert waits for the disk. It is longer than a writer waits for another process.
const hangAfter = 20 * time.Second

var errHung = errors.New("the disk has not answered for 20s")

// unlessHung gives up on work that the disk holds up, and leaves it to end by itself.
// Until it has ended, all further work is refused at once.
func unlessHung[T any](s *Store, work func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	var none T
	if s.hungWork.Load() > 0 {
		return none, errHung
	}
	done := make(chan outcome, 1)
	go func() {
		value, err := work()
		done <- outcome{value, err}
	}()
	select {
	case got := <-done:
		return got.value, got.err
	case <-time.After(hangAfter):
	}
	if s.hungWork.Add(1) == 1 {
		s.log.Error("the state folder hangs; probes and alerts go on from memory", "state_dir", s.dir)
	}
	go func() {
		<-done
		if s.hungWork.Add(-1) == 0 {
			s.log.Info("the state folder answers again")
		}
	}()
	return none, errHung
}

// doUnlessHung is unlessHung for work without a value.
func (s *Store) doUnlessHung(work func() error) error {
	_, err := unlessHung(s, func() (struct{}, error) { return struct{}{}, work() })
	return err
}

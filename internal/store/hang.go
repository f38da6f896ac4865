package store

import (
	"errors"
	"fmt"
	"time"
)

// hangAfter is how long a probe or an alert waits for the disk. It is longer than a writer waits for another process.
const hangAfter = 20 * time.Second

var errHung = errors.New("the disk has not answered for 20s")

// unlessHung gives up on work that the disk holds up, and leaves it to end by itself.
// Until it has ended, all further work is refused at once. A panic in the work is the caller's, who may catch it.
func unlessHung[T any](s *Store, work func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
		crash error
	}
	var none T
	if s.hungWork.Load() > 0 {
		return none, errHung
	}
	done := make(chan outcome, 1)
	go func() {
		var got outcome
		defer func() {
			if cause := recover(); cause != nil {
				got.crash = fmt.Errorf("%v", cause)
			}
			done <- got
		}()
		got.value, got.err = work()
	}()
	select {
	case got := <-done:
		if got.crash != nil {
			panic(got.crash)
		}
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

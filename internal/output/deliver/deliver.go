// Package deliver holds what alerts and pushed metrics share when they send: the limits of one attempt, and the HTTP client.
package deliver

import (
	"errors"
	"time"
)

const (
	// Timeout bounds one attempt to send.
	Timeout = 20 * time.Second
	// MaxReplyBytes bounds what is read from the server in one attempt.
	MaxReplyBytes = 256 << 10
)

// ErrContent marks a refusal that may be due to what the message says, and not to who sent it.
var ErrContent = errors.New("the message was turned down")

// ContentError returns an error that has the words of err, and that errors.Is matches with ErrContent.
func ContentError(err error) error { return contentError{err} }

type contentError struct{ error }

func (contentError) Is(target error) bool { return target == ErrContent }

// pauseError is a refusal with which the server has asked for a pause.
type pauseError struct {
	error
	pause time.Duration
}

// PauseAfter is how long the server wants to be left alone after this error. It has a limit, so that no server can silence us.
func PauseAfter(err error) time.Duration {
	const longest = 15 * time.Minute
	asked, _ := errors.AsType[pauseError](err)
	return min(asked.pause, longest)
}

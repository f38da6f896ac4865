// Package fault carries a finding as an error, from where it is noticed to the
// probe that reports it.
package fault

import (
	"errors"
	"time"

	"hpcanary/results"
)

// Error is a finding other than a pass.
type Error struct {
	results.Finding
	// RetryAt is the end of the back-off that this fault is under, if any.
	RetryAt time.Time `json:"-"`
	// Held means that a back-off kept us from trying. The finding is then the one that began the back-off.
	Held bool `json:"-"`
	// TriedAt is when the attempt began that a held fault repeats, if the prober's own trouble may have caused it.
	TriedAt time.Time `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// Fail is a fault of the target, from which a user would suffer too.
func Fail(reason results.Reason, phase, message string) *Error {
	return &Error{Finding: results.Finding{Status: results.Fail, Reason: reason, Phase: phase, Message: message}}
}

// Unknown is a fault that kept us from finding out, and for which the cluster is not blamed.
func Unknown(reason results.Reason, phase, message string) *Error {
	return &Error{Finding: results.Finding{Status: results.Unknown, Reason: reason, Phase: phase, Message: message}}
}

// From returns a copy of the fault in err, or nil for nil. An error that nobody
// classified is the prober's own, so that it is never counted as downtime.
func From(err error) *Error {
	if err == nil {
		return nil
	}
	if found, ok := errors.AsType[*Error](err); ok {
		return new(*found)
	}
	return Unknown(results.ReasonProber, "", err.Error())
}

// Result is a result that holds only the finding of err.
func Result(err error) results.Result { return results.Result{Finding: From(err).Finding} }

// Pass is the finding of a probe that has its proof.
func Pass(message string) results.Finding {
	return results.Finding{Status: results.Pass, Message: message}
}

// Warn is the finding of a probe whose target works, with a flaw.
func Warn(reason results.Reason, message string) results.Finding {
	return results.Finding{Status: results.Warn, Reason: reason, Message: message}
}

package health

import (
	"hpcanary/results"
)

// Control is a port outside the cluster, which shows whether the prober's own network works.
// Its Status is empty until it has been tried.
type Control struct {
	Target string         `json:"target"`
	Status results.Status `json:"status"`
}

// IsBlind reports whether there are controls, and all have failed.
func IsBlind(controls []Control) bool {
	for _, control := range controls {
		if control.Status != results.Fail {
			return false
		}
	}
	return len(controls) > 0
}

// MayBeOurNetwork reports whether a prober that is cut off could have made this finding.
func MayBeOurNetwork(finding results.Finding) bool {
	switch finding.Reason {
	case results.ReasonTimeout, results.ReasonUnreachable, results.ReasonRefused, results.ReasonResolve, results.ReasonServFail:
		return finding.Status == results.Fail
	default:
		return false
	}
}

package health

import (
	"slices"

	"hpcanary/results"
)

// Control is a port outside the cluster. Its Status is empty until it has been tried.
type Control struct {
	Target string         `json:"target"`
	Status results.Status `json:"status"`
}

// IsBlind reports whether there are controls, and all have failed.
func IsBlind(controls []Control) bool {
	return len(controls) > 0 && !slices.ContainsFunc(controls, func(control Control) bool { return control.Status != results.Fail })
}

// MayBeOurNetwork reports whether a prober that is cut off could have made this finding.
func MayBeOurNetwork(finding results.Finding) bool {
	return finding.Status == results.Fail && slices.Contains([]results.Reason{
		results.ReasonTimeout, results.ReasonUnreachable, results.ReasonRefused, results.ReasonResolve, results.ReasonServFail,
	}, finding.Reason)
}

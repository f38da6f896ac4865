package probes

import (
	"hpcanary/internal/health"
)

// BlameElements says of each failure through a compute element whether the fault lies in that element's path,
// which it does if the same canary passes directly. It goes only by the states that it is given, and changes none of them.
func (p *Plan) BlameElements(states []health.State) []health.State {
	return p.Twins().Blame(states, states)
}

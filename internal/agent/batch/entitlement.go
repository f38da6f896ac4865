package batch

import (
	"regexp"
)

// Entitlement is what a site expects a job of this account to name.
type Entitlement struct {
	// Accounts are those that the user may charge, the default one first.
	Accounts []string `json:"accounts,omitempty"`
	// Parallel is a parallel environment that gives a job SlotsPerNode on each of its nodes.
	Parallel     string `json:"parallel_environment,omitempty"`
	SlotsPerNode int    `json:"slots_per_node,omitempty"`
}

// MostEntitlementCalls bounds the calls to the controller that finding an Entitlement makes.
const MostEntitlementCalls = 9

// plainName matches the name of an account or a parallel environment that is safe to put into a config.
var plainName = regexp.MustCompile(`^\w[\w.@+-]{0,63}$`)

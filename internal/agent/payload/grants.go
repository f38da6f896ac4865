package payload

import (
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/lib/units"
)

// Grants are the part of a restricted account's policy that is about payloads.
type Grants struct {
	MaxTime time.Duration

	Paths       []string
	Mounts      []string
	MaxFileSize int

	MaxFabricSize int
	MPICompilers  []string
	MPILaunchers  []string

	LoginCommands []string
	JobCommands   []string
	// Journeys has the lines of each.
	Journeys [][]string

	SoakCPUs      bool
	MaxSoakMemory int

	// Lookups are names, or "NAME at SERVER".
	Lookups []string
	// Payloads names the kinds that are allowed as a whole, because they have no keys of their own.
	Payloads []string
}

// AdmitKind is the Admit of a payload that has no keys of its own in the policy.
func (g *Grants) AdmitKind(name string) error {
	return AdmitListed("the payload", name, "payloads", g.Payloads)
}

// GrantKind is the Grant of a payload that has no keys of its own in the policy.
func (g *Grants) GrantKind(name string) { Allow(&g.Payloads, name) }

// AdmitTime refuses a length of time above max_time.
func (g *Grants) AdmitTime(what string, length time.Duration) error {
	return AdmitAmount(what, "max_time", length.Seconds(), g.MaxTime.Seconds(), units.Seconds)
}

// Refusal is the error for a value that the policy does not list. It names the key under which the site could add it.
func Refusal(what, value, key string) error {
	return fmt.Errorf("the policy refuses %s %q; if it is wanted, the site must add it under %s", what, value, key)
}

// AdmitListed refuses a value that is set and is not in the list.
func AdmitListed(what, value, key string, allowed []string) error {
	if value == "" {
		return nil
	}
	return requireListed(what, value, key, allowed)
}

// requireListed is AdmitListed for a value that must be in the list even if it is empty.
func requireListed(what, value, key string, allowed []string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return Refusal(what, value, key)
}

// AdmitAmount refuses an amount above the most that the key allows.
func AdmitAmount(what, key string, amount, most float64, dimension units.Dimension) error {
	if amount <= most {
		return nil
	}
	asked := units.Format(amount, dimension)
	allowed := units.Format(most, dimension)
	return fmt.Errorf("the policy refuses %s of %s; its %s is %s", what, asked, key, allowed)
}

// Allow adds a value to one of a policy's lists, unless it is empty or there already.
func Allow(list *[]string, value string) {
	if value != "" && !slices.Contains(*list, value) {
		*list = append(*list, value)
	}
}

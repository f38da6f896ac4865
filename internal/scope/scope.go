// Package scope marks the results that are about something which nodes share.
// No quorum of nodes makes up for one of these.
package scope

import (
	"slices"
	"strings"

	"hpcanary/results"
)

// Scope is what a target is.
type Scope string

// A node's result carries no mark.
const (
	Node          Scope = ""
	Link          Scope = "link"
	StorageTarget Scope = "storage_target"
	// Workload is one width and length of a trial's jobs.
	Workload Scope = "workload"
)

// TargetCount is the value, in a node's result, that says how many storage targets there are to cover.
const TargetCount = "storage_targets"

// AllTargets stands for the storage targets that have no result of their own.
const AllTargets = "storage-targets"

// These notes of a node list storage targets that it cannot reach, and the nodes
// whose files it read, could not find, or found with other data. The prober judges and removes them.
const (
	Unreached = "unreached"
	Read      = "read"
	Unread    = "unread"
	Misread   = "misread"
)

const note = "scope"

// Mark returns the result with its scope noted.
func Mark(result results.Result, scope Scope) results.Result {
	result.Notes = slices.Clone(result.Notes)
	result.Notes.Set(note, string(scope))
	return result
}

// Of reads a result's mark.
func Of(result results.Result) Scope {
	scope, _ := result.Notes.Get(note)
	return Scope(scope)
}

// Only returns the results of one scope.
func Only(scope Scope, all []results.Result) []results.Result {
	return slices.DeleteFunc(slices.Clone(all), func(result results.Result) bool { return Of(result) != scope })
}

// LinkName is the target of the link between two nodes or groups.
func LinkName(a, b string) string { return min(a, b) + "~" + max(a, b) }

// Ends undoes LinkName.
func Ends(link string) (a, b string) {
	a, b, _ = strings.Cut(link, "~")
	return a, b
}

package results

import (
	"slices"
	"strings"
)

// Scope is what a target is. No quorum of nodes makes up for a target that nodes share, such as a link.
type Scope string

// A node's result carries no mark.
const (
	ScopeNode          Scope = ""
	ScopeLink          Scope = "link"
	ScopeStorageTarget Scope = "storage_target"
	// ScopeWorkload is one width and length of a trial's jobs.
	ScopeWorkload Scope = "workload"
)

// ValueStorageTargets is the value, in a node's result, that says how many storage targets there are to cover.
const ValueStorageTargets = "storage_targets"

// OtherStorageTargets stands for the storage targets that have no result of their own.
const OtherStorageTargets = "storage-targets"

// WithScope returns the result with its scope noted.
func WithScope(result Result, scope Scope) Result {
	result.Notes = slices.Clone(result.Notes)
	result.Notes.Set(NoteScope, string(scope))
	return result
}

// ScopeOf reads a result's mark.
func ScopeOf(result Result) Scope {
	scope, _ := result.Notes.Get(NoteScope)
	return Scope(scope)
}

// InScope returns the results of one scope.
func InScope(scope Scope, all []Result) []Result {
	return slices.DeleteFunc(slices.Clone(all), func(result Result) bool { return ScopeOf(result) != scope })
}

// LinkName is the target of the link between two nodes or groups.
func LinkName(a, b string) string { return min(a, b) + "~" + max(a, b) }

// LinkEnds undoes LinkName.
func LinkEnds(link string) (a, b string) {
	a, b, _ = strings.Cut(link, "~")
	return a, b
}

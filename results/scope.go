package results

import (
	"slices"
	"strings"
)

// Scope says what kind of thing a target is. It matters because no quorum of nodes makes up for a target that
// they share, such as a link.
type Scope string

// A result has its scope in the note NoteScope. A node's result has no such note.
const (
	ScopeNode          Scope = ""
	ScopeLink          Scope = "link"
	ScopeStorageTarget Scope = "storage_target"
	// ScopeNodeSet is three or more nodes on which one job has failed, named by their host list or its start.
	ScopeNodeSet Scope = "node_set"
	// ScopeWorkload is one width and length of a trial's jobs.
	ScopeWorkload Scope = "workload"
)

// ValueStorageTargets is the value, in a node's result, that says how many storage targets there are to cover.
const ValueStorageTargets = "storage_targets"

// OtherStorageTargets is the target that stands for all the storage targets that have no result of their own.
const OtherStorageTargets = "storage-targets"

// WithScope returns the result with its scope noted.
func WithScope(result Result, scope Scope) Result {
	result.Notes = slices.Clone(result.Notes)
	result.Notes.Set(NoteScope, string(scope))
	return result
}

// ScopeOf returns the scope of a result's target.
func ScopeOf(result Result) Scope {
	scope, _ := result.Notes.Get(NoteScope)
	return Scope(scope)
}

// InScope returns the results of one scope.
func InScope(scope Scope, all []Result) []Result {
	return slices.DeleteFunc(slices.Clone(all), func(result Result) bool { return ScopeOf(result) != scope })
}

// LinkName names the link between two nodes or groups as a target. The order of the two does not matter.
func LinkName(a, b string) string { return min(a, b) + "~" + max(a, b) }

// LinkEnds returns the two ends of a link that LinkName has named.
func LinkEnds(link string) (a, b string) {
	a, b, _ = strings.Cut(link, "~")
	return a, b
}

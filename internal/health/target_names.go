package health

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"sort"
	"strings"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// unnamedMark begins the end of a set's name that stands for the nodes which do not fit in it.
const unnamedMark = ",+"

// AsSet makes a result that of a set of nodes. A host list that is too long for a name ends in a count and a checksum.
func AsSet(result results.Result, nodes []string) results.Result {
	result = results.WithScope(result, results.ScopeNodeSet)
	whole := hostlist.Fold(nodes)
	result.Target = whole
	result.Notes = slices.DeleteFunc(result.Notes, func(note results.Entry[string]) bool { return note.Name == results.NoteSet })
	if len(whole) <= LongestName {
		return result
	}
	nodes = slices.Sorted(slices.Values(nodes))
	checksum := crc32.ChecksumIEEE([]byte(whole))
	nameWith := func(count int) string {
		return fmt.Sprintf("%s%s%d-more-%08x", hostlist.Fold(nodes[:count]), unnamedMark, len(nodes)-count, checksum)
	}
	result.Target = nameWith(sort.Search(len(nodes), func(count int) bool { return len(nameWith(count+1)) > LongestName }))
	result.Notes.Set(results.NoteSet, whole)
	return result
}

// NodesOfSet lists all the nodes of a result that AsSet has made.
func NodesOfSet(result results.Result) []string {
	whole, _ := result.Notes.Get(results.NoteSet)
	return NamedIn(cmp.Or(whole, result.Target))
}

// NamedIn gives the two ends of a pair or a link, the nodes in a set's name, and otherwise the target itself.
func NamedIn(target string) []string {
	if a, b := results.LinkEnds(target); b != "" {
		return []string{a, b}
	}
	list, _, _ := strings.Cut(target, unnamedMark)
	if nodes, _ := hostlist.Expand(list); len(nodes) > 1 { // any other name is that of one target
		return nodes
	}
	return []string{target}
}

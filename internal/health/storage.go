package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// A node cannot tell its own fault from the file system's, so it only notes what it could not reach or read.
// The functions here compare those notes across nodes, and decide who failed. A client is a node that ran a
// storage test, and a storage target is one part of a parallel file system, such as a Lustre OST.

// PhaseShare is the phase in which a node fails if it does not see the same files as the others.
const PhaseShare = "share"

// JudgeStorageJob judges one job's storage test, before its results are recorded. It fails, in place, the nodes that
// do not share the others' files, or that cannot reach a storage target which most can. It returns the results
// in the same order, followed by one for each storage target that most nodes cannot reach.
func JudgeStorageJob(found []results.Result) []results.Result {
	clients := nodesAmong(found)
	judgeSharing(clients)
	return append(found, judgeReach(clients, true)...)
}

// JudgeStorageTargets leaves one result for each storage target, after all the other results. It takes whatever a
// round or a sweep has found, and changes the status of no node, since the nodes' results may be recorded already.
// Results that say nothing of storage targets come back as they are.
func JudgeStorageTargets(found []results.Result) []results.Result {
	if slices.ContainsFunc(found, listsUnreached) { // these nodes did not run in one job, so nothing has compared them yet
		found = append(found, judgeReach(nodesAmong(found), false)...)
	}
	return mergeStorageTargets(found)
}

func listsUnreached(result results.Result) bool {
	_, isListed := result.Notes.Get(results.NoteUnreached)
	return isListed
}

func isStorageTarget(result results.Result) bool {
	return results.ScopeOf(result) == results.ScopeStorageTarget
}

// nodesAmong returns pointers to the nodes' own results.
func nodesAmong(all []results.Result) (nodes []*results.Result) {
	for i, result := range all {
		if results.ScopeOf(result) == results.ScopeNode {
			nodes = append(nodes, &all[i])
		}
	}
	return nodes
}

// takeNote removes a note that only serves this judgement, and returns the names that it lists.
func takeNote(result *results.Result, name string) []string {
	text, _ := result.Notes.Get(name)
	isThatNote := func(note results.Entry[string]) bool { return note.Name == name }
	result.Notes = slices.DeleteFunc(slices.Clone(result.Notes), isThatNote)
	return strings.Fields(text)
}

// mergeStorageTargets gives each storage target the worst result that any node found for it.
// It adds one unknown result for all the targets that no node tested.
func mergeStorageTargets(found []results.Result) []results.Result {
	var merged []results.Result
	total := 0.0
	for _, result := range found {
		listed, _ := result.Values.Get(results.ValueStorageTargets)
		total = max(total, listed)
		if !isStorageTarget(result) {
			continue
		}
		at := slices.IndexFunc(merged, func(other results.Result) bool { return other.Target == result.Target })
		switch {
		case at < 0:
			merged = append(merged, result)
		case saysMore(result.Status, merged[at].Status):
			merged[at] = result
		}
	}
	if merged == nil && total == 0 {
		return found
	}
	slices.SortFunc(merged, byTargetName)
	merged = slices.DeleteFunc(merged, func(result results.Result) bool { return result.Target == results.OtherStorageTargets })
	if missing := int(total) - len(merged); missing > 0 {
		merged = append(merged, untestedStorageTargets(missing, total))
	}
	others := slices.DeleteFunc(slices.Clone(found), isStorageTarget)
	return append(others, merged...)
}

func byTargetName(a, b results.Result) int { return strings.Compare(a.Target, b.Target) }

// saysMore reports whether one node's status for a storage target replaces another's.
// The worse wins, except that a node which could not tell gives way to one that could.
func saysMore(status, known results.Status) bool {
	if status == results.Unknown {
		return false
	}
	return known == results.Unknown || status.WorseThan(known)
}

func untestedStorageTargets(missing int, total float64) results.Result {
	message := fmt.Sprintf("%d of %g storage targets were not reached in time; raise the timeout", missing, total)
	result := fault.Result(fault.Unknown(results.ReasonUntested, "", message))
	result.Target = results.OtherStorageTargets
	return results.WithScope(result, results.ScopeStorageTarget)
}

// judgeReach returns results for the storage targets that clients could not reach. A target that most clients cannot
// reach has failed. If only a few cannot, they fail instead; or, where they may not, the target gets a warning that names them.
func judgeReach(clients []*results.Result, mayFailClients bool) (targets []results.Result) {
	witnesses := 0                  // the clients that got as far as listing the storage targets
	cutOff := map[string][]string{} // by storage target, the clients that cannot reach it
	for _, client := range clients {
		if _, hasListed := client.Values.Get(results.ValueStorageTargets); hasListed {
			witnesses++
		}
		for _, target := range takeNote(client, results.NoteUnreached) {
			cutOff[target] = append(cutOff[target], client.Target)
		}
	}

	lost := map[string][]string{} // by client, the storage targets that most others reach
	for _, target := range slices.Sorted(maps.Keys(cutOff)) {
		isDown := 2*len(cutOff[target]) > witnesses
		if mayFailClients && !isDown {
			for _, client := range cutOff[target] {
				lost[client] = append(lost[client], target)
			}
			continue
		}
		finding := fault.Warn(results.ReasonUnreachable, target+" does not answer "+hostlist.Fold(cutOff[target]))
		if isDown {
			finding.Status = results.Fail
			finding.Message += "; if it is gone for good, list it under retired_targets"
		}
		result := results.Result{Target: target, Finding: finding}
		targets = append(targets, results.WithScope(result, results.ScopeStorageTarget))
	}

	for _, client := range clients {
		if names := lost[client.Target]; names != nil {
			message := "it cannot reach " + strings.Join(names, ", ") + ", which other nodes do"
			client.Finding = fault.Fail(results.ReasonUnreachable, "mount", message).Finding
		}
	}
	return targets
}

// localTypes are the file systems that each node may have for itself.
var localTypes = []string{"ext4", "ext3", "xfs", "btrfs", "zfs", "tmpfs", "overlay"}

// judgeSharing fails the nodes of one job that do not see the same files as the others. Each node wrote a file, and tried
// to read some of the others'. Nodes that are joined by reads which worked form a group, and only the largest group passes.
// A node of that group fails too if it could read nobody's file, or nobody could read its own.
func judgeSharing(nodes []*results.Result) {
	reads := takeReads(nodes)
	if len(reads.hasRead) == 0 && !slices.ContainsFunc(nodes, hasSharedType) { // local disks are not meant to be shared
		return
	}
	largest := reads.largestGroup(nodes)
	for _, node := range nodes {
		if !node.Status.Up() {
			continue
		}
		if reads.isApart(node.Target, largest) {
			node.Finding = reads.failureOf(node.Target)
		} else if reads.wasRead[node.Target] {
			node.Message += ", and read by another node"
		}
	}
}

func hasSharedType(node *results.Result) bool {
	fstype, _ := node.Notes.Get(results.NoteFSType)
	return fstype != "" && !slices.Contains(localTypes, fstype)
}

// crossReads is what the nodes of one job read of each other's files. Each map is by a node's name.
type crossReads struct {
	// joinedTo leads from node to node within a group. It ends at the one whose name the group goes by.
	joinedTo map[string]string
	// hasRead holds the nodes that read some other's file, and wasRead those whose file some other read.
	hasRead, wasRead map[string]bool
	// missed lists the writers whose files a node could not read, and missedBy the readers that could not read its own.
	missed, missedBy map[string][]string
	// garbled holds both ends of each read that gave other data than were written.
	garbled map[string]bool
}

// takeReads removes the notes of the reads from the nodes' results.
func takeReads(nodes []*results.Result) crossReads {
	reads := crossReads{
		joinedTo: map[string]string{},
		hasRead:  map[string]bool{},
		wasRead:  map[string]bool{},
		missed:   map[string][]string{},
		missedBy: map[string][]string{},
		garbled:  map[string]bool{},
	}
	for _, node := range nodes {
		reader := node.Target
		for _, writer := range takeNote(node, results.NoteRead) {
			reads.hasRead[reader] = true
			reads.wasRead[writer] = true
			if reads.groupOf(reader) != reads.groupOf(writer) {
				reads.joinedTo[reads.groupOf(reader)] = reads.groupOf(writer)
			}
		}
		unread := takeNote(node, results.NoteUnread)
		misread := takeNote(node, results.NoteMisread)
		for _, writer := range slices.Concat(unread, misread) {
			reads.missed[reader] = append(reads.missed[reader], writer)
			reads.missedBy[writer] = append(reads.missedBy[writer], reader)
		}
		for _, writer := range misread {
			reads.garbled[reader] = true
			reads.garbled[writer] = true
		}
	}
	return reads
}

func (r crossReads) groupOf(node string) string {
	for r.joinedTo[node] != "" {
		node = r.joinedTo[node]
	}
	return node
}

// largestGroup returns "" in a tie, so that no group passes.
func (r crossReads) largestGroup(nodes []*results.Result) (largest string) {
	sizes := map[string]int{}
	most := 0
	for _, node := range nodes {
		group := r.groupOf(node.Target)
		sizes[group]++
		if sizes[group] > most {
			largest = group
			most = sizes[group]
		} else if sizes[group] == most {
			largest = ""
		}
	}
	return largest
}

// isApart reports whether there is evidence that the node does not share the files of the largest group.
func (r crossReads) isApart(node, largest string) bool {
	isGoodWriter := func(writer string) bool { return r.groupOf(writer) == largest && r.wasRead[writer] }
	isGoodReader := func(reader string) bool { return r.groupOf(reader) == largest && r.hasRead[reader] }
	readsNobody := !r.hasRead[node] && slices.ContainsFunc(r.missed[node], isGoodWriter)
	isReadByNobody := !r.wasRead[node] && slices.ContainsFunc(r.missedBy[node], isGoodReader)
	if readsNobody || isReadByNobody {
		return true
	}
	// To lie outside the largest group shows nothing if no read failed at all, or if the node took part in none.
	tookPart := r.hasRead[node] || len(r.missed[node]) > 0 || len(r.missedBy[node]) > 0
	return r.groupOf(node) != largest && len(r.missed) > 0 && tookPart
}

func (r crossReads) failureOf(node string) results.Finding {
	others := hostlist.Fold(slices.Concat(r.missed[node], r.missedBy[node]))
	if others == "" {
		others = "most others"
	}
	if r.garbled[node] {
		message := fmt.Sprintf("it and %s read other data than the other wrote", others)
		return fault.Fail(results.ReasonCorrupt, PhaseShare, message).Finding
	}
	message := fmt.Sprintf("it and %s do not see each other's files; is the same file system mounted?", others)
	return fault.Fail(results.ReasonMismatch, PhaseShare, message).Finding
}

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

// takeNote removes a note that only served a judgement, and returns its words.
func takeNote(result *results.Result, name string) []string {
	text, _ := result.Notes.Get(name)
	result.Notes = slices.DeleteFunc(slices.Clone(result.Notes), func(note results.Entry[string]) bool { return note.Name == name })
	return strings.Fields(text)
}

// JudgeReach weighs what clients that ran together say of storage targets. One that
// most cannot reach has failed. Otherwise those clients have, or, where their results
// are recorded already, the target gets a warning that names them.
func JudgeReach(clients []*results.Result, mayBlame bool) (targets []results.Result) {
	witnesses := 0
	cutOff := map[string][]string{}
	for _, client := range clients {
		if _, listed := client.Values.Get(results.ValueStorageTargets); listed {
			witnesses++
		}
		for _, target := range takeNote(client, results.NoteUnreached) {
			cutOff[target] = append(cutOff[target], client.Target)
		}
	}
	lost := map[string][]string{}
	for _, target := range slices.Sorted(maps.Keys(cutOff)) {
		result := results.Result{Target: target, Finding: fault.Warn(results.ReasonUnreachable, target+" does not answer "+hostlist.Fold(cutOff[target]))}
		if 2*len(cutOff[target]) > witnesses {
			result.Status = results.Fail
			result.Message = result.Message + "; if it is gone for good, list it under retired_targets"
		} else if mayBlame {
			for _, client := range cutOff[target] {
				lost[client] = append(lost[client], target)
			}
			continue
		}
		targets = append(targets, results.WithScope(result, results.ScopeStorageTarget))
	}
	for _, client := range clients {
		if names := lost[client.Target]; names != nil {
			client.Finding = fault.Fail(results.ReasonUnreachable, "mount", "it cannot reach "+strings.Join(names, ", ")+", which other nodes do").Finding
		}
	}
	return targets
}

// PhaseShare is that of a node that does not see the same files as the others.
const PhaseShare = "share"

var localTypes = []string{"ext4", "ext3", "xfs", "btrfs", "zfs", "tmpfs", "overlay"}

// judgeSharing weighs what the nodes of one job read of each other's files. Nodes that
// read each other form a camp, and all but the largest camp fail. A node of that camp
// fails too if it could read nobody, or nobody could read it. Local disks are not shared.
func judgeSharing(nodes []*results.Result) {
	camps := map[string]string{}
	read := map[string]bool{}
	wasRead := map[string]bool{}
	missed := map[string][]string{}
	wasMissed := map[string][]string{}
	campOf := func(node string) string {
		for camps[node] != "" {
			node = camps[node]
		}
		return node
	}
	allLocal, garbled := true, map[string]bool{}
	for _, node := range nodes {
		fstype, _ := node.Notes.Get(results.NoteFSType)
		allLocal = allLocal && (fstype == "" || slices.Contains(localTypes, fstype))
		for _, writer := range takeNote(node, results.NoteRead) {
			read[node.Target] = true
			wasRead[writer] = true
			if campOf(writer) != campOf(node.Target) {
				camps[campOf(node.Target)] = campOf(writer)
			}
		}
		wrong := takeNote(node, results.NoteMisread)
		for _, writer := range append(takeNote(node, results.NoteUnread), wrong...) {
			missed[node.Target] = append(missed[node.Target], writer)
			wasMissed[writer] = append(wasMissed[writer], node.Target)
			if slices.Contains(wrong, writer) {
				garbled[node.Target], garbled[writer] = true, true
			}
		}
	}
	if allLocal && len(read) == 0 {
		return
	}
	largest := largestCamp(nodes, campOf)
	inLargest := func(node string) bool { return campOf(node) == largest }
	for _, node := range nodes {
		name := node.Target
		blind := !read[name] && slices.ContainsFunc(missed[name], func(writer string) bool { return inLargest(writer) && wasRead[writer] })
		unseen := !wasRead[name] && slices.ContainsFunc(wasMissed[name], func(reader string) bool { return inLargest(reader) && read[reader] })
		strangers := slices.Concat(missed[name], wasMissed[name])
		switch {
		case !node.Status.Up():
		case blind || unseen || (!inLargest(name) && len(missed) > 0 && (len(strangers) > 0 || read[name])):
			node.Finding = notShared(hostlist.Fold(strangers), garbled[name])
		case wasRead[name]:
			node.Message += ", and read by another node"
		}
	}
}

// largestCamp is "" in a tie.
func largestCamp(nodes []*results.Result, campOf func(string) string) (largest string) {
	sizes, most := map[string]int{}, 0
	for _, node := range nodes {
		camp := campOf(node.Target)
		sizes[camp]++
		if sizes[camp] > most {
			largest, most = camp, sizes[camp]
		} else if sizes[camp] == most {
			largest = ""
		}
	}
	return largest
}

func notShared(strangers string, garbled bool) results.Finding {
	if strangers == "" {
		strangers = "most others"
	}
	if garbled {
		return fault.Fail(results.ReasonCorrupt, PhaseShare, fmt.Sprintf("it and %s read other data than the other wrote", strangers)).Finding
	}
	return fault.Fail(results.ReasonMismatch, PhaseShare, fmt.Sprintf("it and %s do not see each other's files; is the same file system mounted?", strangers)).Finding
}

// JudgeClients judges the nodes' results of one job's storage test, in place, and returns the storage targets that have failed.
func JudgeClients(nodes []*results.Result) []results.Result {
	judgeSharing(nodes)
	return JudgeReach(nodes, true)
}

// NodesAmong points at the nodes' own results.
func NodesAmong(all []results.Result) (nodes []*results.Result) {
	for i, result := range all {
		if results.ScopeOf(result) == results.ScopeNode {
			nodes = append(nodes, &all[i])
		}
	}
	return nodes
}

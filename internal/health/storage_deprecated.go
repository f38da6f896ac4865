package health

import "hpcanary/results"

// These serve the callers that have yet to move to JudgeStorageJob and JudgeStorageTargets.

// JudgeClients is JudgeStorageJob for pointers, and returns only the storage targets.
func JudgeClients(nodes []*results.Result) []results.Result {
	judgeSharing(nodes)
	return judgeReach(nodes, true)
}

// JudgeReach is the first step of JudgeStorageTargets.
func JudgeReach(clients []*results.Result, mayBlame bool) []results.Result {
	return judgeReach(clients, mayBlame)
}

// MergeShared is the second step of JudgeStorageTargets.
func MergeShared(targets []results.Result) []results.Result { return mergeStorageTargets(targets) }

// NodesAmong returns pointers to the nodes' own results.
func NodesAmong(all []results.Result) []*results.Result { return nodesAmong(all) }

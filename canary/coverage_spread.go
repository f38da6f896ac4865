package canary

import (
	"slices"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// longestStreak is how many nodes may fail, with none passing, before the fault is taken to be everywhere.
const longestStreak = 4

// Departed returns a test of whether a node has left service. None has, unless the machine has been seen since the node's last test.
func (l *Coverage) Departed() func(node string) bool {
	listed := hostlist.Set(l.Nodes)
	absent := hostlist.Set(l.Absent)
	return func(node string) bool {
		isMissing := absent[node] || (len(listed) > 0 && !listed[node])
		return isMissing && l.Listed >= l.Visits[node].Tested
	}
}

// AwaitsReturn reports whether a node left service after it had failed, so that it should be tested when it is back.
func (l *Coverage) AwaitsReturn() bool {
	for node := range hostlist.Set(l.Absent) {
		if l.Visits[node].Status == results.Fail {
			return true
		}
	}
	return false
}

// NodesOf gives the node that a target is, or the two of a pair. It is nil for what many nodes share.
func (l *Coverage) NodesOf(target results.Result) []string {
	a, b := results.LinkEnds(target.Target)
	if results.ScopeOf(target) == results.ScopeNode && a == target.Target {
		return []string{target.Target}
	}
	_, isNode := l.Visits[a]
	if _, otherIsNode := l.Visits[b]; isNode && otherIsNode {
		return []string{a, b}
	}
	return nil
}

// NoteSpread takes a round's nodes that have begun to fail, and whether any node was up in it.
func (l *Coverage) NoteSpread(begun []string, anyUp bool) {
	if anyUp {
		l.Streak = nil
		return
	}
	for _, node := range begun {
		if len(l.Streak) < longestStreak && !slices.Contains(l.Streak, node) {
			l.Streak = append(l.Streak, node)
		}
	}
}

// OthersMayWork reports whether there is reason to take the fault of these nodes for their own.
func (l *Coverage) OthersMayWork(failing []string) bool {
	if len(l.Streak) >= longestStreak || len(l.Hung) >= MostHung {
		return false
	}
	others := hostlist.Set(l.Nodes)
	if len(others) == 0 {
		return true // the next job looks at the machine
	}
	for node := range hostlist.Set(l.Absent) {
		delete(others, node)
	}
	for _, node := range failing {
		delete(others, node)
	}
	return len(others) > 0
}

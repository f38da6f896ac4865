package health

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// ringOfNodes gives the results of nodes that have each tried to read the files of the two before them.
// Each letter is the file system that a node has mounted. A w has mounted a, but nobody can read what it writes.
func ringOfNodes(ring, fstype string) (nodes []*results.Result) {
	mounted := strings.ReplaceAll(ring, "w", "a")
	for reader := range ring {
		node := &results.Result{Target: fmt.Sprint("n", reader), Finding: fault.Pass("")}
		node.Notes.Set(results.NoteFSType, fstype)
		for distance := 1; distance <= min(2, len(ring)-1); distance++ {
			writer := (reader - distance + len(ring)) % len(ring)
			outcome := results.NoteUnread
			if ring[writer] == mounted[reader] {
				outcome = results.NoteRead
			}
			others, _ := node.Notes.Get(outcome)
			node.Notes.Set(outcome, fmt.Sprint(others, " n", writer))
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func TestJudgeSharing(t *testing.T) {
	expect := func(ring, fstype, want string) {
		t.Helper()
		nodes := ringOfNodes(ring, fstype)
		judgeSharing(nodes)
		got := ""
		for _, node := range nodes {
			if node.Status.Up() {
				got += "."
			} else {
				got += "x"
			}
		}
		if got != want {
			t.Errorf("want %s, got %s", want, got)
		}
	}
	expect("aaaaaa", "nfs", "......")
	expect("aba", "nfs", ".x.")
	expect("aabbaaaa", "nfs", "..xx....")
	expect("aabcaaaa", "nfs", "..xx....")
	expect("aaaaaaabbbbb", "nfs", ".......xxxxx")
	expect("aaabbb", "nfs", "xxxxxx")
	expect("aawaa", "nfs", "..x..")
	expect("ab", "nfs", "xx")
	expect("abc", "xfs", "...")
}

// client is the result of a node that knows of two storage targets, and cannot reach some.
func client(name, unreached string) results.Result {
	result := results.Result{Target: name, Finding: fault.Pass("")}
	result.Values.Set(results.ValueStorageTargets, 2)
	result.Notes.Set(results.NoteUnreached, unreached)
	return result
}

func storageTarget(name string, status results.Status) results.Result {
	result := results.Result{Target: name, Finding: results.Finding{Status: status}}
	return results.WithScope(result, results.ScopeStorageTarget)
}

func expectStatuses(t *testing.T, want string, judged []results.Result) {
	t.Helper()
	var got []string
	for _, result := range judged {
		got = append(got, result.Target+" "+string(result.Status))
		if listsUnreached(result) {
			t.Errorf("%s keeps its note, and would be judged again", result.Target)
		}
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("want %q, got %q", want, got)
	}
}

func TestAStorageTargetFailsOnlyIfMostNodesCannotReachIt(t *testing.T) {
	most := func() []results.Result {
		return []results.Result{client("n1", "OST0"), client("n2", "OST0"), client("n3", "")}
	}
	half := func() []results.Result { return []results.Result{client("n1", "OST0"), client("n2", "")} }
	expectStatuses(t, "n1 pass, n2 pass, n3 pass, OST0 fail", JudgeStorageJob(most()))
	expectStatuses(t, "n1 fail, n2 pass", JudgeStorageJob(half()))
	expectStatuses(t, "n1 pass, n2 pass, n3 pass, OST0 fail, storage-targets unknown", JudgeStorageTargets(most()))
	expectStatuses(t, "n1 pass, n2 pass, OST0 warn, storage-targets unknown", JudgeStorageTargets(half()))
}

func TestEachStorageTargetKeepsTheWorstThatANodeCouldTell(t *testing.T) {
	judged := JudgeStorageTargets([]results.Result{
		storageTarget("OST1", results.Pass),
		storageTarget("OST0", results.Unknown),
		client("n1", ""),
		storageTarget("OST0", results.Pass),
		storageTarget("OST1", results.Fail),
		storageTarget("OST1", results.Warn),
		storageTarget("OST0", results.Unknown),
		storageTarget(results.OtherStorageTargets, results.Unknown),
	})
	expectStatuses(t, "n1 pass, OST0 pass, OST1 fail", judged)
	expectStatuses(t, "n1 pass, OST0 pass, OST1 fail", JudgeStorageTargets(judged))
}

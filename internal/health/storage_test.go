package health

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// Each letter is the file system that a node of the ring has mounted. Nobody can read what a w writes.
func TestJudgeSharing(t *testing.T) {
	expect := func(ring, fstype, want string) {
		t.Helper()
		var nodes []*results.Result
		for i := range ring {
			notes := map[string]string{"fstype": fstype}
			for distance := 1; distance <= min(2, len(ring)-1); distance++ {
				writer := (i - distance + len(ring)) % len(ring)
				outcome := results.NoteUnread
				if ring[writer] == strings.ReplaceAll(ring, "w", "a")[i] {
					outcome = results.NoteRead
				}
				notes[outcome] += fmt.Sprint(" n", writer)
			}
			nodes = append(nodes, &results.Result{Target: fmt.Sprint("n", i), Finding: fault.Pass("")})
			for name, value := range notes {
				nodes[i].Notes.Set(name, value)
			}
		}
		judgeSharing(nodes)
		got := ""
		for _, node := range nodes {
			got += map[bool]string{true: ".", false: "x"}[node.Status.Up()]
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

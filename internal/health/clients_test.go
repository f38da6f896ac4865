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

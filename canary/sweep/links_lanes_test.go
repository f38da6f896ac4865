package sweep

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func TestOneLaneFailsUnlessAllPeersAreSo(t *testing.T) {
	// Each node is written GIGABITS/LANES.
	expect := func(nodes, want string) {
		t.Helper()
		links := NewLinkMap(func(string) NodePlace { return NodePlace{} }, nil)
		for i, node := range strings.Fields(nodes) {
			gigabits, lanes, _ := strings.Cut(node, "/")
			own := results.Result{Target: fmt.Sprint("n", i), Finding: fault.Pass("")}
			own.Notes.Set(results.NotePorts, "mlx5_0:1="+gigabits)
			if lanes == "1" {
				own.Notes.Set(results.NoteOneLane, "mlx5_0:1")
			}
			links.Add(own)
		}
		if got := strings.Join(sortedKeys(links.findOwnFaults()), " "); got != want {
			t.Errorf("%s: want %q, got %q", nodes, want, got)
		}
	}
	expect("100/1 100/1 100/1", "")
	expect("25/1 25/1", "")
	expect("100/1 400/4", "n0")
	expect("100/1 100/1 400/4", "n0 n1")
	expect("100/1", "")
	expect("2.5/1", "n0")
}

package sweep

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"testing"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func everyNodeIsFree(string) bool { return true }

func everyPairIsDirect(_, _ string) Reach { return Direct }

// Machines of random shapes get bad nodes and a bad link, with two good nodes left in each group.
func TestExactlyWhatWasPlantedIsNamedInFewWaves(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for range 300 {
		groups := 1 + random.IntN(12)
		size := 3 + random.IntN(12)
		groupOf := map[string]string{}
		planted := map[string]bool{}
		var nodes []string
		for i := range groups * size {
			node := fmt.Sprintf("n%03d", i)
			nodes = append(nodes, node)
			groupOf[node] = fmt.Sprint("g", i/size)
			staysGood := (i+i/size)%size < 2
			planted[node] = !staysGood && random.IntN(8) == 0
		}
		if groups > 1 {
			other := fmt.Sprint("g", 1+random.IntN(groups-1))
			planted[results.LinkName("g0", other)] = true
		}
		links := NewLinkMap(func(node string) NodePlace { return NodePlace{Group: groupOf[node], Queues: []string{"q"}} }, nil)
		measure := func(a, b string) {
			result := results.Result{Target: results.LinkName(a, b), Finding: fault.Pass("")}
			if planted[a] || planted[b] || planted[results.LinkName(groupOf[a], groupOf[b])] {
				result.Finding = fault.Fail(results.ReasonSlow, "", "slow").Finding
			}
			links.Add(results.WithScope(result, results.ScopeLink))
		}
		for _, node := range nodes {
			links.Add(results.Result{Target: node, Finding: fault.Pass("")})
		}
		for _, pair := range payload.Ring(len(nodes)) {
			measure(nodes[pair[0]], nodes[pair[1]])
		}
		for wave := 0; ; wave++ {
			wanted := links.Wanted(everyNodeIsFree, everyPairIsDirect, nil)
			if len(wanted) == 0 {
				break
			}
			if wave >= bits.Len(uint(len(nodes)))+4 {
				t.Fatalf("%d groups of %d still want %v", groups, size, wanted)
			}
			for _, pair := range wanted {
				measure(pair[0], pair[1])
			}
		}
		found := links.Results()
		for _, result := range found {
			want := results.Pass
			if planted[result.Target] {
				want = results.Fail
			}
			if result.Status != want {
				t.Fatalf("%d groups of %d: %s should %s, and got %+v", groups, size, result.Target, want, result.Finding)
			}
		}
		if len(found) != len(nodes)+groups*(groups-1)/2 {
			t.Fatalf("%d groups of %d gave %d results", groups, size, len(found))
		}
	}
}

func TestARingNeverTakesTooManyRounds(t *testing.T) {
	for nodes := 2; nodes < 300; nodes++ {
		if rounds := len(payload.Rounds(payload.Ring(nodes))); rounds > payload.MostRounds {
			t.Errorf("%d nodes take %d rounds", nodes, rounds)
		}
	}
}

// Two nodes cannot reach each other. A job on just those two cannot launch its tasks, so a retest measures nothing.
func TestAPairWhoseRetestsSayNothingIsNotWantedForEver(t *testing.T) {
	links := NewLinkMap(func(string) NodePlace { return NodePlace{Queues: []string{"q"}} }, nil)
	nodes := []string{"a", "b", "c", "d"}
	cut := results.LinkName("b", "d")
	for i, node := range nodes {
		links.Add(results.Result{Target: node, Finding: fault.Pass("")})
		for _, other := range nodes[:i] {
			result := results.Result{Target: results.LinkName(node, other), Finding: fault.Pass("")}
			if result.Target == cut {
				result.Finding = fault.Fail(results.ReasonUnreachable, "connect", "no answer").Finding
			}
			links.Add(results.WithScope(result, results.ScopeLink))
		}
	}
	retests := 0
	for range 10 {
		retests += len(links.Wanted(everyNodeIsFree, everyPairIsDirect, nil))
	}
	found := links.Results()
	if retests != 2 || len(found) != 5 || found[4].Target != cut || found[4].Status != results.Fail {
		t.Errorf("%d retests gave %+v", retests, found)
	}
}

package sweep

import (
	"fmt"
	"slices"
	"testing"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func stateOf(verdict results.Status, targets ...results.Result) health.State {
	return health.State{Verdict: results.Result{Check: "c", Finding: results.Finding{Status: verdict}}, Targets: targets}
}

func nodeResult(name string, status results.Status, bandwidth float64) results.Result {
	return results.Result{
		Check:   "c",
		Target:  name,
		Finding: results.Finding{Status: status},
		Values:  results.Measures{{Name: "bandwidth", Value: bandwidth}},
	}
}

var slurmCluster = &config.Cluster{Batch: "slurm"}

// sweptCheck has a letter for each node from n1 on: p for pass, w for warn, u for unknown and f for fail.
func sweptCheck(name string, verdict results.Status, nodes string) CheckOutcome {
	statuses := map[rune]results.Status{'p': results.Pass, 'w': results.Warn, 'u': results.Unknown, 'f': results.Fail}
	check := CheckOutcome{State: stateOf(verdict), Cluster: slurmCluster, Swept: true}
	check.Verdict.Check = name
	for i, letter := range nodes {
		result := nodeResult(fmt.Sprint("n", i+1), statuses[letter], 0)
		result.Check = name
		check.Targets = append(check.Targets, result)
	}
	return check
}

func nodesOfGroups(groups []NodeGroup) (nodes []string) {
	for _, group := range groups {
		nodes = append(nodes, group.Nodes)
	}
	return nodes
}

func TestTheQuorumCountsNodesThatAreUpInEveryCheck(t *testing.T) {
	expect := func(batch, scratch string, want results.Status, tally NodeTally) {
		t.Helper()
		checks := []CheckOutcome{sweptCheck("batch", results.Pass, batch), sweptCheck("scratch", results.Pass, scratch)}
		decision := Decide(checks, config.Quorum{Share: 0.75})
		if decision.Status != want || decision.Go != want.Up() || *decision.Nodes != tally {
			t.Errorf("got %s, go: %v, with %+v", decision.Status, decision.Go, *decision.Nodes)
		}
	}
	expect("pppp", "pwpp", results.Pass, NodeTally{Total: 4, Passed: 4, Needed: 3})
	expect("fppp", "uppp", results.Pass, NodeTally{Total: 4, Passed: 3, Failed: 1, Needed: 3})
	expect("fppp", "pfpp", results.Fail, NodeTally{Total: 4, Passed: 2, Failed: 2, Needed: 3})
	expect("fppp", "pupp", results.Unknown, NodeTally{Total: 4, Passed: 2, Failed: 1, Untested: 1, Needed: 3})
}

func TestAChecksOwnVerdictHoldsWhateverTheShareOfNodes(t *testing.T) {
	for _, verdict := range results.Statuses() {
		decision := Decide([]CheckOutcome{sweptCheck("fabric", verdict, "pppp")}, config.Quorum{Share: 0.5})
		if decision.Status != verdict || decision.Go != verdict.Up() {
			t.Errorf("a verdict of %s gave %s, go: %v", verdict, decision.Status, decision.Go)
		}
	}
}

func TestEveryNodeThatDidNotPassIsListedOnAGoToo(t *testing.T) {
	checks := []CheckOutcome{sweptCheck("batch", results.Warn, "ppppuufp"), sweptCheck("scratch", results.Warn, "pppwuuff")}
	decision := Decide(checks, config.Quorum{Share: 0.5})
	got := fmt.Sprint(decision.Go, nodesOfGroups(decision.Failed), nodesOfGroups(decision.Untested), nodesOfGroups(decision.Warned))
	if want := "true [n7 n[7-8]] [n[5-6]] [n4]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if untested := decision.Untested[0]; untested.Count != 2 || !slices.Equal(untested.Checks, []string{"batch", "scratch"}) {
		t.Errorf("got %+v", untested)
	}
}

func TestEveryLoginNodeMustPassUnlessTheQuorumAllowsOtherwise(t *testing.T) {
	state := stateOf(results.Warn, nodeResult("a", results.Pass, 0), nodeResult("b", results.Fail, 0))
	logins := []CheckOutcome{{OnLoginNodes: true, State: state}}
	if Decide(logins, config.Quorum{}).Go {
		t.Error("a go with a dead login node")
	}
	if !Decide(logins, config.Quorum{Share: 0.5}).Go {
		t.Error("a no-go within the quorum")
	}
}

func TestALoginNodeThatCannotSubmitHasFailed(t *testing.T) {
	state := stateOf(results.Pass, nodeResult("a", results.Pass, 0), nodeResult("b", results.Pass, 0))
	jobs := sweptCheck("batch", results.Warn, "pp")
	jobs.Verdict.Notes.Set(results.NoteCanSubmit, "a")
	jobs.Verdict.Notes.Set(results.NoteCannotSubmit, "b")
	logins := CheckOutcome{OnLoginNodes: true, State: state, Cluster: slurmCluster}
	decision := Decide([]CheckOutcome{logins, jobs}, config.Quorum{})
	if decision.Go || *decision.LoginNodes != (NodeTally{Total: 2, Passed: 1, Failed: 1, Needed: 2}) {
		t.Errorf("go: %v, with %+v", decision.Go, *decision.LoginNodes)
	}
}

func TestOneJobThatKnowsOfAFailedNodeIsNoGoWithoutAQuorum(t *testing.T) {
	state := stateOf(results.Warn, nodeResult("n1", results.Pass, 0), nodeResult("n2", results.Fail, 0))
	checks := []CheckOutcome{{Sampled: true, State: state}}
	if got := Decide(checks, config.Quorum{}).Status; got != results.Unknown {
		t.Errorf("without a quorum, got %s", got)
	}
	if got := Decide(checks, config.Quorum{Share: 0.5}).Status; got != results.Warn {
		t.Errorf("with a quorum, got %s", got)
	}
}

func TestADrainIsSuggestedOnceForEachNodeAndNotForACheckThatPassedNowhere(t *testing.T) {
	checks := []CheckOutcome{
		sweptCheck("batch", results.Fail, "fupp"),
		sweptCheck("scratch", results.Fail, "fufp"),
		sweptCheck("licence", results.Fail, "fuff"),
	}
	want := []string{
		"scontrol update NodeName='n1' State=DRAIN Reason='hpcanary: batch'",
		"scontrol update NodeName='n3' State=DRAIN Reason='hpcanary: scratch'",
	}
	if got := Decide(checks, config.Quorum{}).Drain; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestWhatWasNotCoveredIsNamed(t *testing.T) {
	fabricOver := func(transport string) CheckOutcome {
		check := sweptCheck("fabric", results.Pass, "ppp")
		for i := range check.Targets {
			check.Targets[i].Notes.Set(results.NoteTransport, transport)
			check.Targets[i].Notes.Set(results.NoteGroup, fmt.Sprint("g", i+1))
		}
		for _, link := range []string{"g1~g2", "g2~g3"} {
			check.Targets = append(check.Targets, results.WithScope(nodeResult(link, results.Pass, 0), results.ScopeLink))
		}
		return check
	}
	expect := func(check CheckOutcome, want ...string) {
		t.Helper()
		if got := Decide([]CheckOutcome{check}, config.Quorum{}).NotCovered; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	}
	expect(CheckOutcome{Sampled: true, State: stateOf(results.Pass)}, "most nodes, by c (one job each)", "the fabric")
	expect(fabricOver("tcp"), "the link g1~g3", "RDMA (the transport was TCP)")
	expect(fabricOver("mpi"), "the link g1~g3")
}

func TestNodesAreListedTogetherOnlyForTheSameCause(t *testing.T) {
	var all []results.Result
	add := func(node string, reason results.Reason, message string) {
		all = append(all, results.Result{Target: node, Finding: fault.Fail(reason, "", message).Finding})
	}
	add("n1", results.ReasonSlow, "bandwidth is 1.2GB/s, below the limit of 5GB/s; its partners n[7-9] are fine with others")
	add("n2", results.ReasonSlow, "bandwidth is 900MB/s, below the limit of 5GB/s; its partners n[8,10] are fine with others")
	add("n3", results.ReasonSlow, "latency is 40us, above the limit of 5us")
	add("n4", results.ReasonExit, `it ended with status 1: "GPU 0 is at 91C"`)
	add("n5", results.ReasonExit, `it ended with status 1: "GPU 3 is at 95C"`)
	add("n6", results.ReasonExit, `it ended with status 1: "no licence"`)
	got := nodesOfGroups(GroupFindings(all, results.Fail))
	if !slices.Equal(got, []string{"n[1-2]", "n3", "n[4-5]", "n6"}) {
		t.Errorf("got %v", got)
	}
}

package batch

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hpcanary/internal/agent/batch/transcript"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
)

// recordedTopology reads a scene's topology for c1 to c8, in a partition that uses the topology of that name.
func recordedTopology(t *testing.T, scene, name string) *Machine {
	t.Helper()
	machine := Machine{
		Queues:   []Queue{{Name: "standard", Topology: name}, {Name: "debug"}},
		NodeSets: []NodeSet{{Names: "c[1-8]", Queues: []string{"standard"}}},
	}
	var err error
	machine.Topology, err = openSlurm(Host{Run: transcript.Open(t, "slurm_topology", scene).Run}).Topology(t.Context(), machine)
	if err != nil {
		t.Fatal(err)
	}
	return &machine
}

// setsThatSlurmTook returns the sets that a scene lists, such as 135 for c1, c3 and c5.
func setsThatSlurmTook(t *testing.T, scene string) []string {
	_, body, _ := strings.Cut(transcript.Text(t, "slurm_topology"), "## "+scene+"\n")
	return strings.Fields(regexp.MustCompile(`takes these:([\d\s]+)`).FindStringSubmatch(body)[1])
}

func setsThatFit(placer *Placer) (sets []string) {
	for members := 1; members < 1<<8; members++ {
		var nodes []string
		for i := range 8 {
			if members>>i&1 == 1 {
				nodes = append(nodes, fmt.Sprint("c", i+1))
			}
		}
		if placer.Choose(len(nodes), nodes, InOrder(nil)) != nil {
			sets = append(sets, strings.ReplaceAll(strings.Join(nodes, ""), "c", ""))
		}
	}
	return sets
}

func without(sets, others []string) []string {
	return slices.DeleteFunc(slices.Clone(sets), func(set string) bool { return slices.Contains(others, set) })
}

// Slurm must take every set that surely fits, and no set that does not fit at all.
func TestTheSetsOfNodesThatFitAreThoseThatSlurmTakes(t *testing.T) {
	for _, recorded := range []struct {
		scene, topology string
		args            []string
		// hasDoubts is for nodes in no unit, and for a Slurm that does not print the sizes of blocks.
		hasDoubts bool
	}{
		{scene: "26.05 two blocks"},
		{scene: "26.05 two blocks with segments", args: []string{"--segment=2"}},
		{scene: "26.05 blocks within blocks"},
		{scene: "26.05 uneven blocks", hasDoubts: true},
		{scene: "26.05 tree", hasDoubts: true},
		{scene: "26.05 rings"},
		{scene: "26.05 torus of a partition", topology: "pod"},
		{scene: "26.05 default torus"},
		{scene: "24.05 two blocks", hasDoubts: true},
		{scene: "24.05 blocks within blocks", hasDoubts: true},
		{scene: "22.05 tree", hasDoubts: true},
	} {
		t.Run(recorded.scene, func(t *testing.T) {
			parsed, _ := readSbatchArgs(Request{Args: recorded.args})
			machine := recordedTopology(t, recorded.scene, recorded.topology)
			took := setsThatSlurmTook(t, recorded.scene)
			if missed := without(took, setsThatFit(machine.PlacerFor(parsed.Packing, "standard"))); len(missed) > 0 {
				t.Errorf("Slurm takes %v, which do not fit", missed)
			}
			sure := setsThatFit(machine.OnlySure().PlacerFor(parsed.Packing, "standard"))
			if refused := without(sure, took); len(refused) > 0 {
				t.Errorf("Slurm refuses %v, which surely fit", refused)
			}
			if doubted := without(took, sure); len(doubted) > 0 && !recorded.hasDoubts {
				t.Errorf("Slurm takes %v, which are in doubt", doubted)
			}
		})
	}
}

func TestEachKindOfTopologyGivesItsGroups(t *testing.T) {
	expect := func(scene, topology, want string) {
		t.Helper()
		members := map[string][]string{}
		for node, group := range recordedTopology(t, scene, topology).GroupsByNode("standard") {
			members[group] = append(members[group], node)
		}
		var got []string
		for _, group := range slices.Sorted(maps.Keys(members)) {
			got = append(got, group+"="+hostlist.Fold(members[group]))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v", scene, got)
		}
	}
	expect("22.05 flat", "", "")
	expect("22.05 tree", "", "s1=c[1-2] s2=c[3-4] s3=c[5-6]")
	expect("24.05 two blocks", "", "b1=c[1-4] b2=c[5-8]")
	expect("26.05 blocks within blocks", "", "b1=c[1-2] b2=c[3-4] b3=c[5-6] b4=c[7-8]")
	expect("26.05 rings", "", "r1=c[1-5] r2=c[6-8]")
	expect("26.05 torus of a partition", "pod", "t1=c[1-8]")
}

func TestAJobIsFilledUpWithTheFewestAndBestSpareNodes(t *testing.T) {
	expect := func(scene, topology string, packing Packing, needed, spare, want string) {
		t.Helper()
		neededNodes, _ := hostlist.Expand(needed)
		spareNodes, _ := hostlist.Expand(spare)
		placer := recordedTopology(t, scene, topology).PlacerFor(packing, "standard")
		if got := hostlist.Fold(placer.Fewest(8, neededNodes, InOrder(spareNodes))); got != want {
			t.Errorf("%s, for %s: got %q", scene, needed, got)
		}
	}
	expect("26.05 two blocks", "", Packing{}, "c1,c5", "c8,c7,c2,c3", "c[1-2,5,7-8]")
	expect("26.05 two blocks", "", Packing{}, "c1,c5", "c8,c7", "")
	expect("26.05 two blocks", "", Packing{Segment: 1}, "c1,c5", "c[1-8]", "c[1,5]")
	expect("26.05 rings", "", Packing{}, "c1,c2", "c[1-8]", "c[1-3]")
	expect("26.05 rings", "", Packing{}, "c1,c2", "c[4-8]", "c[1-2,4-5]")
	expect("26.05 torus of a partition", "pod", Packing{}, "c1", "c[2-8]", "c[1,6]")
	expect("26.05 torus of a partition", "pod", Packing{}, "c1", "c[2-5]", "c[1-4]")
	expect("22.05 tree", "", Packing{}, "c1,c3", "c[1-8]", "c[1,3]")
	expect("22.05 tree", "", Packing{Switches: 1}, "c1,c3", "c[1-8]", "")
}

func TestATorusWhoseLayoutIsHiddenStillKeepsJobsWithinIt(t *testing.T) {
	machine := Machine{Queues: []Queue{{Name: "q"}}, NodeSets: []NodeSet{{Names: "c[1-8]", Queues: []string{"q"}}}}
	const listing = "TorusName=t1 Dims=2x2x1 Nodes=c[1-4]\nTorusName=t2 Dims=2x2x1 Nodes=c[5-8]\n"
	machine.Topology, _ = openAnswering("slurm", process.Output{Stdout: listing}).Topology(t.Context(), machine)
	sets := setsThatFit(machine.PlacerFor(Packing{}, "q"))
	if !slices.Contains(sets, "1234") || slices.Contains(sets, "45") {
		t.Errorf("got %v", sets)
	}
}

func TestAPartitionNamesItsTopologyAndBoundsItsJobs(t *testing.T) {
	const listing = "PartitionName=wide MaxNodes=3 MinNodes=2 Nodes=c[1-8] PreemptMode=OFF Topology=pod State=UP\n" +
		"PartitionName=any MaxNodes=UNLIMITED MinNodes=0 Nodes=c[1-8] PreemptMode=OFF State=UP\n"
	machine := Machine{NodeSets: []NodeSet{{Names: "c[1-8]", Queues: []string{"wide", "any"}}}}
	err := openAnswering("slurm", process.Output{Stdout: listing}).CompleteMachine(t.Context(), &machine)
	if err != nil || machine.Queues[0].Topology != "pod" || machine.Queues[1].Topology != "" {
		t.Fatalf("got %+v: %v", machine.Queues, err)
	}
	const twoOrThreeOfEight, anyOfEight = 28 + 56, 255
	wide := len(setsThatFit(machine.PlacerFor(Packing{}, "wide")))
	unbounded := len(setsThatFit(machine.PlacerFor(Packing{}, "any")))
	if wide != twoOrThreeOfEight || unbounded != anyOfEight {
		t.Errorf("%d and %d sets fit", wide, unbounded)
	}
}

func TestAJobThatTheTopologyHoldsBackWaitsForNodes(t *testing.T) {
	for _, reason := range []string{
		"Insufficient resources in topology unit",
		"No suitable topology unit found",
		"No suitable topology unit found for segment",
		"Required nodes do not fit topology",
		"Weight-based selection could not satisfy request within topology unit",
	} {
		if got := slurmStanding("PENDING", reason); got != waitingFor(ForNodes) {
			t.Errorf("%s: got %v", reason, got)
		}
	}
}

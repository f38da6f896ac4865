package sweep

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

const noSuchNodes = "Requested node configuration is not available"

// racksOf counts the racks that the nodes are in, where each rack has so many nodes in the order of their numbers.
func racksOf(nodes []string, rackSize int) int {
	racks := map[int]bool{}
	for _, node := range nodes {
		number, _ := strconv.Atoi(node[1:])
		racks[(number-1)/rackSize] = true
	}
	return len(racks)
}

func (b *testbed) refuseIf(isRefused func(nodes []string) bool) {
	b.onSubmit = func(job agent.Job) error {
		nodes, _ := hostlist.Expand(job.NodeList)
		if isRefused(nodes) {
			return rejection(noSuchNodes)
		}
		return nil
	}
}

func (b *testbed) refuseJobsAcrossRacks(rackSize int) {
	b.refuseIf(func(nodes []string) bool { return racksOf(nodes, rackSize) > 1 })
}

// useBlocks has each job reach into as few blocks as it could, and says so.
func (b *testbed) useBlocks(size int) {
	b.refuseIf(func(nodes []string) bool { return racksOf(nodes, size) > divideRoundingUp(len(nodes), size) })
	all := sortedKeys(b.nodes)
	whole := batch.Domain{Queues: []string{"q"}, Nodes: hostlist.Fold(all), PartSize: size}
	for block := range slices.Chunk(all, size) {
		whole.Parts = append(whole.Parts, hostlist.Fold(block))
	}
	b.domains = []batch.Domain{whole}
}

// useBoxes allows only jobs of one whole run of four nodes, as a torus may, and says so.
func (b *testbed) useBoxes() {
	b.refuseIf(func(nodes []string) bool { return len(nodes) != 4 || racksOf(nodes, 4) > 1 })
	size := batch.Point{len(b.nodes), 1, 1}
	grid := &batch.Grid{
		Size:    size,
		Regions: []batch.Region{{Size: size, Nodes: hostlist.Fold(sortedKeys(b.nodes))}},
		Boxes:   []batch.Box{{Size: batch.Point{4, 1, 1}, Step: batch.Point{4, 1, 1}}},
	}
	b.domains = []batch.Domain{{Queues: []string{"q"}, Grid: grid}}
}

func (b *testbed) removeGroups() {
	for _, node := range b.nodes {
		node.group = ""
	}
}

func (b *testbed) expectNoRefusal() {
	b.Helper()
	if refused := b.submits - len(b.accepted); refused > 0 {
		b.Errorf("%d jobs were refused", refused)
	}
}

func TestBlocksAreSweptWithoutARefusalAndTheirSlowLinkIsNamed(t *testing.T) {
	onCluster(t, 12, 3, func(b *testbed) {
		b.useBlocks(4)
		b.nodes["n06"].state = batch.NodeDrained
		b.nodes["n11"].bandwidth = 1e9
		b.slowLinks["g1~g2"] = true
		b.run(storageCheck, fabricCheck)
		b.expect(storageCheck, verdicts{"pass": "n[01-05,07-12]", "unknown untested": "n06"})
		b.expect(fabricCheck, verdicts{"pass": "n[01-05,07-10,12]", "unknown untested": "n06", "fail slow": "n11"})
		b.expectIn(results.ScopeLink, fabricCheck, verdicts{"pass": "g1~g3,g2~g3", "fail slow": "g1~g2"})
		b.expectNoRefusal()
	})
}

func TestManyBlocksAreAllTestedAndEachHasLinksMeasured(t *testing.T) {
	onCluster(t, 96, 16, func(b *testbed) {
		b.useBlocks(6)
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-96]"})
		links := results.InScope(results.ScopeLink, b.resultsOf(fabricCheck))
		if len(links) != 32 || slices.ContainsFunc(links, didNotPass) {
			b.Errorf("got %v", links)
		}
		b.expectNoRefusal()
	})
}

func TestTheOnlyNodeThatIsUpInItsBlockIsMeasuredInAWiderJob(t *testing.T) {
	onCluster(t, 8, 2, func(b *testbed) {
		b.useBlocks(4)
		b.change("n[02-04]", func(node *fakeNode) { node.state = batch.NodeDown })
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01,05-08]", "unknown untested": "n[02-04]"})
		b.expectNoRefusal()
	})
}

func TestWhereOnlyWholeBoxesRunEveryJobIsFilledUp(t *testing.T) {
	onCluster(t, 16, 1, func(b *testbed) {
		b.useBoxes()
		b.nodes["n02"].bandwidth = 1e9
		b.nodes["n07"].defect = dead
		b.nodes["n16"].state = batch.NodeDrained
		b.run(storageCheck, fabricCheck)
		b.expect(fabricCheck, verdicts{
			"pass": "n[01,03-04,09-12]", "fail slow": "n02", "fail exit": "n07", "unknown untested": "n[05-06,08,13-16]",
		})
		b.expectMessage(fabricCheck, "n13", "only with other nodes")
		b.expectNoRefusal()
	})
}

func TestNodesThatNoJobCanTellApartFailTogether(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.useBoxes()
		b.nodes["n07"].defect = killsJobs
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-04]", "fail exit": "n[05-08]"})
		b.expectMessage(jobCheck, "n05", "no job can tell n[05-08] apart")
		b.expectAtMostSubmits(5)
	})
}

func TestARuleThatKeepsJobsInTheirGroupsIsLearned(t *testing.T) {
	onCluster(t, 48, 12, func(b *testbed) {
		b.refuseJobsAcrossRacks(4)
		b.nodes["n22"].bandwidth = 1e9
		b.run(storageCheck, fabricCheck)
		b.expect(storageCheck, verdicts{"pass": "n[01-48]"})
		b.expect(fabricCheck, verdicts{"pass": "n[01-21,23-48]", "fail slow": "n22"})
		b.expectIn(results.ScopeLink, fabricCheck, verdicts{})
		b.expectAtMostSubmits(60)
	})
}

func TestTheLinksThatAnUnseenRuleAllowsAreStillMeasured(t *testing.T) {
	onCluster(t, 16, 4, func(b *testbed) {
		b.refuseJobsAcrossRacks(8)
		b.slowLinks["g3~g4"] = true
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-16]"})
		b.expectIn(results.ScopeLink, fabricCheck, verdicts{"pass": "g1~g2", "fail slow": "g3~g4"})
	})
}

func TestRacksThatNothingNamesAreLearned(t *testing.T) {
	for _, rackSize := range []int{2, 3, 5, 7, 18} {
		t.Run(fmt.Sprint(rackSize), func(t *testing.T) {
			nodes := 4 * rackSize
			onCluster(t, nodes, 1, func(b *testbed) {
				b.removeGroups()
				b.refuseJobsAcrossRacks(rackSize)
				b.run(storageCheck, fabricCheck)
				b.expect(fabricCheck, verdicts{"pass": fmt.Sprintf("n[01-%02d]", nodes)})
				b.expectAtMostSubmits(45)
			})
		})
	}
}

func TestJobsThatAreTakenAndNeverStartTeachTheSameRule(t *testing.T) {
	onCluster(t, 8, 2, func(b *testbed) {
		b.neverStarts = func(nodes []string) bool { return racksOf(nodes, 4) > 1 }
		began := time.Now()
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-08]"})
		b.expectIn(results.ScopeLink, fabricCheck, verdicts{})
		if took := time.Since(began); took > 10*time.Minute {
			b.Errorf("it took %v", took)
		}
	})
}

func TestASchedulerThatStartsNothingHasStillStalled(t *testing.T) {
	onCluster(t, 8, 2, func(b *testbed) {
		b.neverStarts = func([]string) bool { return true }
		b.run(fabricCheck)
		if failure := b.outcome.Failure; failure == nil || failure.Reason != results.ReasonStalled {
			b.Errorf("got %v", failure)
		}
		b.expectAtMostSubmits(2)
	})
}

func TestALinkIsNotExcusedByAQueueThatHasBegunToRefuseEverything(t *testing.T) {
	onCluster(t, 16, 2, func(b *testbed) {
		b.refuseIf(func([]string) bool { return b.submits > 2 })
		b.run(fabricCheck)
		b.expectIn(results.ScopeLink, fabricCheck, verdicts{"unknown untested": "g1~g2"})
		b.expectMessage(fabricCheck, "g1~g2", noSuchNodes)
	})
}

func TestNodesThatGetNoPartnerQuoteTheRefusal(t *testing.T) {
	onCluster(t, 40, 1, func(b *testbed) {
		b.refuseIf(func(nodes []string) bool { return len(nodes) > 1 })
		b.run(jobCheck, fabricCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-40]"})
		b.expect(fabricCheck, verdicts{"unknown untested": "n[01-40]"})
		b.expectMessage(fabricCheck, "n01", noSuchNodes)
		b.expectMessage(fabricCheck, "n40", noSuchNodes)
		b.expectAtMostSubmits(40 + 25)
	})
}

func TestANodeThatIsAloneInItsQueueIsJudgedByItsPorts(t *testing.T) {
	onCluster(t, 5, 1, func(b *testbed) {
		b.nodes["n05"].queue = "other"
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-05]"})
		b.expectMessage(fabricCheck, "n05", "only its ports were tested")

		// A partner that is only drained is no such excuse.
		b.nodes["n04"].queue = "other"
		b.nodes["n04"].state = batch.NodeDrained
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-03]", "unknown untested": "n[04-05]"})
	})
}

func TestNodesInNoSwitchThatAreRefusedTogetherAreJudgedByTheirPorts(t *testing.T) {
	onCluster(t, 7, 1, func(b *testbed) {
		b.change("n[01-03]", func(node *fakeNode) { node.group = "" })
		b.domains = []batch.Domain{
			{Queues: []string{"q"}, Nodes: "n[04-07]"},
			{Queues: []string{"q"}, Nodes: "n[01-03]", Unsure: true},
		}
		b.refuseIf(func(nodes []string) bool { return len(nodes) > 1 && nodes[0] < "n04" })
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-07]"})
		b.expectMessage(fabricCheck, "n02", "only its ports were tested")
	})
}

// The first jobs of a storage check take nodes that lie far apart. Their refusal must not bring all jobs down to one node.
func TestUnnamedRacksOfALargeMachineAreSweptInFewJobs(t *testing.T) {
	onCluster(t, 540, 1, func(b *testbed) {
		b.sweep.Settings.SweepWidth = 32
		b.removeGroups()
		b.refuseJobsAcrossRacks(18)
		b.run(storageCheck, fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": hostlist.Fold(sortedKeys(b.nodes))})
		b.expectAtMostSubmits(400)
	})
}

package sweep

import (
	"context"
	"slices"
	"testing"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/results"
)

func TestASoundMachineIsTestedOnceInEvenChunks(t *testing.T) {
	onCluster(t, 30, 1, func(b *testbed) {
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-30]"})
		var widths []int
		for _, job := range b.outcome.Jobs {
			widths = append(widths, job.Nodes)
		}
		if !slices.Equal(widths, []int{8, 8, 7, 7}) || b.mostAtOnce != 3 {
			b.Errorf("the jobs had %v nodes, and %d ran at once", widths, b.mostAtOnce)
		}
		if b.accepted[1].starts.Before(b.accepted[0].ends) {
			b.Error("the first job did not go alone")
		}
	})
}

func TestNodesThatCannotHaveAJobAreUntestedWithTheirCause(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.nodes["n02"].state = batch.NodeDrained
		b.nodes["n03"].state = batch.NodeDown
		b.nodes["n04"].state = batch.NodeBusy
		b.nodes["n05"].state = batch.NodeReserved
		b.nodes["n06"].state = batch.NodeMaintenance
		b.sweep.Choice = "n[01-09]"
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{
			"pass":                "n[01,07-08]",
			"unknown untested":    "n[02-03,09]",
			"unknown busy":        "n[04-05]",
			"unknown maintenance": "n06",
		})
		b.expectMessage(jobCheck, "n02", "already drained")
		b.expectMessage(jobCheck, "n09", "no such node")
		b.expectAtMostSubmits(1)
	})
}

func TestABusyNodeIsLookedAtOnceMoreAtTheEnd(t *testing.T) {
	onCluster(t, 4, 1, func(b *testbed) {
		b.change("n[03-04]", func(node *fakeNode) { node.state = batch.NodeBusy })
		b.onSubmit = func(agent.Job) error {
			b.nodes["n03"].state = batch.NodeIdle
			return nil
		}
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-03]", "unknown busy": "n04"})
	})
}

func TestANumberOfNodesAreFreeOnesSpreadOverTheGroups(t *testing.T) {
	onCluster(t, 12, 3, func(b *testbed) {
		b.nodes["n01"].state = batch.NodeBusy
		b.sweep.Choice = "3"
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[02,05,09]"})
	})
}

func TestOneNodesFabricIsTestedWithTwoOthersThatGetNoResult(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.nodes["n05"].bandwidth = 1e9
		b.sweep.Choice = "n05"
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"fail slow": "n05"})
		if first := b.outcome.Jobs[0]; first.NodeList != "n[01-02,05]" {
			b.Errorf("the first job ran on %s", first.NodeList)
		}
	})
}

func TestAQueueThatDoesNotExistFailsTheSweepWithoutAJob(t *testing.T) {
	onCluster(t, 4, 1, func(b *testbed) {
		check := jobCheck
		check.Request.Queue = "misspelt"
		b.run(check)
		if failure := b.outcome.Failure; failure == nil || failure.Status != results.Fail || failure.Reason != results.ReasonRejected {
			b.Errorf("got %v", failure)
		}
		b.expectAtMostSubmits(0)
	})
}

func TestAnInterruptedSweepKeepsWhatIsKnownAndBlamesNoNode(t *testing.T) {
	onCluster(t, 40, 1, func(b *testbed) {
		ctx, stop := context.WithTimeout(b.Context(), 18*time.Second) // the first job has ended, and the next three run
		defer stop()
		b.runUntil(ctx, jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-08]", "unknown untested": "n[09-40]"})
		b.expectAtMostSubmits(4)
		clear(b.queue) // after Ctrl-C it is the engine that cancels the journal's jobs
	})
}

func TestARerunTestsOnlyWhatWasNotUpOrHasGoneDown(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.nodes["n03"].storageFault = results.ReasonNotMounted
		b.run(jobCheck, storageCheck)
		b.expect(storageCheck, verdicts{"pass": "n[01-02,04-08]", "fail not_mounted": "n03"})

		b.sweep.Earlier = map[string][]results.Result{}
		for _, check := range b.sweep.Checks {
			for _, result := range b.resultsOf(check) {
				result.Start = time.Now()
				b.sweep.Earlier[check.Name] = append(b.sweep.Earlier[check.Name], result)
			}
		}
		b.nodes["n03"].storageFault = ""
		b.nodes["n08"].state = batch.NodeDown
		b.run(jobCheck, storageCheck)
		for _, check := range b.sweep.Checks {
			b.expect(check, verdicts{"pass": "n[01-07]", "unknown untested": "n08"})
		}
		if jobs := b.outcome.Jobs; len(jobs) != 1 || jobs[0].NodeList != "n[01-03]" || len(jobs[0].Checks) != 2 {
			b.Errorf("want one job of both checks, on n03 and two nodes for company; got %+v", jobs)
		}
	})
}

func TestADryRunSubmitsNothingAndListsTheJobsOfASoundMachine(t *testing.T) {
	onCluster(t, 20, 1, func(b *testbed) {
		b.sweep.Checks = []Check{jobCheck, fabricCheck}
		planned := b.sweep.Rehearse(b.Context()).Jobs
		b.expectAtMostSubmits(0)
		b.run(jobCheck, fabricCheck)
		if !slices.EqualFunc(planned, b.outcome.Jobs, func(a, b Job) bool { return a.NodeList == b.NodeList }) {
			b.Errorf("planned %+v, and ran %+v", planned, b.outcome.Jobs)
		}
	})
}

func TestAMountThatHangsEverywhereIsTriedOnThreeNodes(t *testing.T) {
	onCluster(t, 24, 1, func(b *testbed) {
		b.change("n[01-24]", func(node *fakeNode) { node.storageFault = results.ReasonHung })
		b.run(jobCheck, storageCheck)
		b.expect(storageCheck, verdicts{"fail hung": "n[01-03]", "unknown hung": "n[04-24]"})
		b.expect(jobCheck, verdicts{"pass": "n[01-24]"})
	})
}

func TestAMountThatHangsInOneGroupIsTriedOnThreeOfItsNodes(t *testing.T) {
	onCluster(t, 24, 3, func(b *testbed) {
		b.change("n[09-16]", func(node *fakeNode) { node.storageFault = results.ReasonHung })
		b.run(storageCheck)
		b.expect(storageCheck, verdicts{"pass": "n[01-08,17-24]", "fail hung": "n[09-11]", "unknown hung": "n[12-16]"})
	})
}

func TestABadCableIsHeldAgainstItsNodeAndNotItsPartners(t *testing.T) {
	onCluster(t, 16, 2, func(b *testbed) {
		b.nodes["n03"].bandwidth = 1e9
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-02,04-16]", "fail slow": "n03"})
		b.expectIn(results.ScopeLink, fabricCheck, verdicts{"pass": "g1~g2"})
	})
}

func TestABadLinkIsHeldAgainstNoNode(t *testing.T) {
	onCluster(t, 24, 3, func(b *testbed) {
		b.slowLinks["g1~g3"] = true
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-24]"})
		b.expectIn(results.ScopeLink, fabricCheck, verdicts{"pass": "g1~g2,g2~g3", "fail slow": "g1~g3"})
		b.expectMessage(fabricCheck, "g1~g3", "in 3 of 3 pairs")
	})
}

func TestAFaultBetweenJustTwoOfFiveNodesIsFoundAndConfirmed(t *testing.T) {
	onCluster(t, 5, 1, func(b *testbed) {
		b.slowLinks["n01~n04"] = true // the first job's ring does not pair them
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-05]"})
		b.expectIn(results.ScopeLink, fabricCheck, verdicts{"fail slow": "n01~n04"})
		if jobs := b.jobsOn("n04"); jobs != 4 {
			b.Errorf("want the ring and three measurements of the pair, got %d jobs", jobs)
		}
	})
}

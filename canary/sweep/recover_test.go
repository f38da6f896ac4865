package sweep

import (
	"testing"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func TestADeadNodeThatTheLauncherNamesIsConfirmedInAJobOfItsOwn(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.nodes["n05"].defect = dead
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-04,06-08]", "fail node_fail": "n05"})
		b.expectAtMostSubmits(3)
	})
}

func TestAJobThatNeverStartsPointsAtItsFirstNode(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.nodes["n01"].defect = dead
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[02-08]", "fail node_fail": "n01"})
		b.expectAtMostSubmits(3)
	})
}

func TestANodeThatKillsJobsUnnamedIsFoundByHalving(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.nodes["n06"].defect = killsJobs
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-05,07-08]", "fail exit": "n06"})
		b.expectAtMostSubmits(7)
	})
}

func TestANodeWhosePartExitsFailsAndTheOthersReportsAreKept(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.nodes["n04"].defect = crashes
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-03,05-08]", "fail exit": "n04"})
		b.expectMessage(jobCheck, "n04", "n04: task 1: Exited with exit code 1")
		b.expectAtMostSubmits(1)
	})
}

func TestAFrozenNodeFailsAndTheOthersReportsAreKept(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.nodes["n04"].defect = frozen
		began := time.Now()
		b.run(jobCheck, fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-03,05-08]", "fail timeout": "n04"})
		b.expect(jobCheck, verdicts{"pass": "n[01-08]"}) // it did begin its part
		b.expectAtMostSubmits(1)
		if took := time.Since(began); took >= b.outcome.Jobs[0].Walltime {
			b.Errorf("the sweep sat out the walltime, in %v", took)
		}
	})
}

func TestANodeThatFreezesAfterItsOnlyCheckHasPassedFails(t *testing.T) {
	onCluster(t, 4, 1, func(b *testbed) {
		b.nodes["n02"].defect = frozen
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01,03-04]", "fail timeout": "n02"})
	})
}

func TestASweepStopsWhenNoJobWorksOnAnyNode(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.change("n[01-08]", func(node *fakeNode) { node.defect = killsJobs })
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"fail exit": "n[01-04]", "unknown exit": "n[05-08]"})
		if failure := b.outcome.Failure; failure == nil || failure.Status != results.Fail {
			b.Errorf("got %v", failure)
		}
	})
}

func TestANodeThatHoldsUpAWaitingJobIsDropped(t *testing.T) {
	expect := func(becomes batch.NodeState, verdict string) {
		t.Helper()
		onCluster(t, 8, 1, func(b *testbed) {
			b.onSubmit = func(agent.Job) error {
				b.nodes["n07"].state = becomes
				return nil
			}
			b.run(jobCheck)
			b.expect(jobCheck, verdicts{"pass": "n[01-06,08]", verdict: "n07"})
			b.expectAtMostSubmits(2)
		})
	}
	expect(batch.NodeBusy, "unknown busy")
	expect(batch.NodeDown, "fail node_fail")
}

func rejection(said string) error {
	return fault.Fail(results.ReasonRejected, "submit", "sbatch: Batch job submission failed: "+said)
}

func TestJobsThatAreRefusedAsTooWideAreNarrowed(t *testing.T) {
	onCluster(t, 24, 1, func(b *testbed) {
		b.onSubmit = func(job agent.Job) error {
			if job.Nodes > 4 {
				return rejection("Node count specification invalid")
			}
			return nil
		}
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-24]"})
		b.expectAtMostSubmits(7)
	})
}

func TestALimitOnJobsMakesFewerGoAtOnceAndNoNarrower(t *testing.T) {
	expect := func(refusal error) {
		t.Helper()
		onCluster(t, 40, 1, func(b *testbed) {
			b.onSubmit = func(agent.Job) error {
				if len(b.queue) > 0 {
					return refusal
				}
				return nil
			}
			b.run(jobCheck)
			b.expect(jobCheck, verdicts{"pass": "n[01-40]"})
			if len(b.accepted) != 5 {
				b.Errorf("%d jobs ran", len(b.accepted))
			}
			b.expectAtMostSubmits(8)
		})
	}
	expect(rejection("QOSMaxSubmitJobPerUserLimit"))
	expect(fault.Unknown(results.ReasonPolicy, "", "the policy refuses another job beside the 1 in the workdir (max_jobs)"))
}

func TestARefusedReservationIsNotTriedNarrowerAndBlamesNoNode(t *testing.T) {
	onCluster(t, 24, 1, func(b *testbed) {
		b.onSubmit = func(agent.Job) error { return rejection("Access denied to requested reservation") }
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"unknown rejected": "n[01-24]"})
		if failure := b.outcome.Failure; failure == nil || failure.Reason != results.ReasonRejected {
			b.Errorf("got %v", failure)
		}
		b.expectAtMostSubmits(1)
	})
}

func TestAControllerThatFailsForAMomentCostsNoNode(t *testing.T) {
	onCluster(t, 16, 1, func(b *testbed) {
		b.onSubmit = func(agent.Job) error {
			if b.submits == 2 {
				return fault.Fail(results.ReasonController, "submit", "sbatch: Unable to contact slurm controller (connect failure)")
			}
			return nil
		}
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-16]"})
	})
}

func TestNodesThatTheLauncherNamesInOneHostListEachGetItsComplaint(t *testing.T) {
	onCluster(t, 8, 1, func(b *testbed) {
		b.change("n[04-05]", func(node *fakeNode) { node.defect = crashes })
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-03,06-08]", "fail exit": "n[04-05]"})
		b.expectMessage(jobCheck, "n05", "Exited with exit code 1")
	})
}

func TestAComplaintAboutAnotherNodeIsNotQuoted(t *testing.T) {
	expect := func(system, said, want string) {
		t.Helper()
		dialect, _ := batch.Find(system)
		if got := complaintAbout("n1", said, dialect); got != want {
			t.Errorf("%s: got %s", system, got)
		}
	}
	const slurmLine = "srun: error: n1: task 0: Exited with exit code 1"
	expect("slurm", "srun: error: n2: task 1: Exited with exit code 2\n"+slurmLine, `"`+slurmLine+`"`)
	const pbsLine = "hpcanary: node n1 of 8 ended with status 1"
	expect("pbs", "hpcanary: node n2 of 8 ended with status 2\n"+pbsLine, `"`+pbsLine+`"`)
}

func TestADeadNodeIsNamedWithoutWaitingForTheBatchSystem(t *testing.T) {
	onCluster(t, 24, 1, func(b *testbed) {
		b.nodes["n12"].defect = dead
		began := time.Now()
		b.run(jobCheck)
		b.expect(jobCheck, verdicts{"pass": "n[01-11,13-24]", "fail node_fail": "n12"})
		b.expectMessage(jobCheck, "n12", "could not reach it, in two jobs")
		if took := time.Since(began); took > time.Minute {
			b.Errorf("the sweep took %v", took)
		}
	})
}

func TestTheSweepGoesOnWhileAJobWaitsOutAFrozenNode(t *testing.T) {
	onCluster(t, 32, 4, func(b *testbed) {
		b.nodes["n04"].defect = frozen // in the first job, which goes alone
		b.slowLinks["g2~g3"] = true
		b.run(fabricCheck)
		b.expect(fabricCheck, verdicts{"pass": "n[01-03,05-32]", "fail timeout": "n04"})
		b.expectMessage(fabricCheck, "g2~g3", "of good nodes across it")
		if lag := b.accepted[1].starts.Sub(b.accepted[0].starts); lag > 2*fakeRunTime {
			b.Errorf("the second job started %v after the first", lag)
		}
	})
}

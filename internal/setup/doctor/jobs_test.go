package doctor

import (
	"path/filepath"
	"testing"

	"hpcanary/canary"
	"hpcanary/internal/lib/fault"
	"hpcanary/probes"
	"hpcanary/results"
)

func TestAJobThatNeverStartedIsBlamedOnTheQueueOrTheWorkdir(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	writeFile(t, path, "state_dir: s\nclusters: {hawk: {batch: slurm, workdir: ~/canary}}\nchecks: {batch: {kind: job}}")
	plan, err := probes.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	expect := func(reason results.Reason, phase, message, step, fix string) {
		t.Helper()
		c := &clusterExam{exam: newExam(quietOptions()), settings: plan.Config.Clusters[0]}
		outcome := canary.Outcome{Job: fault.Result(fault.Fail(reason, phase, message))}
		c.judgeJob(routesOf(plan.Checks)[0], outcome, nil)
		expectStep(t, c.report, step, results.Fail, fix)
	}
	const submit, run = results.PhaseSubmit, results.PhaseRun
	expect(results.ReasonRejected, submit, `sbatch: "Invalid Account"`, "queue", "name an account that this user may charge")
	expect(results.ReasonRejected, submit, `sbatch: "Invalid qos"`, "queue", "give the check the queue, walltime and args")
	expect(results.ReasonRejected, run, "job 7 could not start: no shell", "queue", "give the check the queue, walltime and args")
	expect(results.ReasonRejected, run, "job 7 could not start: can't chdir to /home/me/canary", "workdir", "the compute nodes mount")
	expect(results.ReasonNotMounted, run, "job 7 could not see the workdir on c1", "workdir", "the compute nodes mount")
	expect(results.ReasonIOError, run, "job 7 could not write to the workdir on c1", "workdir", "the compute nodes may write")
	expect(results.ReasonQuota, submit, "the workdir is not usable: over quota", "workdir", "make room under the account's quota")
	expect(results.ReasonLost, run, "job 7 left no proof that it ran", "workdir", "all login and compute nodes share")
	expect(results.ReasonTimeout, run, "job 7 ran out of time on c1", "queue", "look at that node's prologue")
	expect(results.ReasonExit, run, "job 7 ended with status 1 on c1", "queue", "look in the batch system's log")
	expect(results.ReasonNodeFail, run, "job 7 lost c1", "queue", "docs/reasons.md says what to look at for ")
}

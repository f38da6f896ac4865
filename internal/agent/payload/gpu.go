package payload

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"hpcanary/internal/agent/gpu"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// GPU is a test of the GPUs that a job has on one node.
type GPU struct{ gpu.Test }

const gpuKind = "gpu"

// AllowsGPUs reports whether a job may ask for GPUs and test them.
func (g Grants) AllowsGPUs() bool { return slices.Contains(g.Payloads, gpuKind) }

func (g *GPU) Validate(where Where) error {
	if !where.InJob() {
		return errNeedsJob
	}
	if g.Count < 0 || g.Burn < 0 || g.Burn > MaxSoak || g.DCGMI > gpu.DeepestDCGMI {
		return errors.New("a test of GPUs has a count, a burn or a level of dcgmi that is out of range")
	}
	return nil
}

func (g *GPU) Admit(grants *Grants, _ Where) error {
	return cmp.Or(
		grants.AdmitKind(gpuKind),
		grants.AdmitTime("a burn", g.Burn),
		AdmitListed("the command", g.AllReduce, "job_commands", grants.JobCommands),
	)
}

func (g *GPU) Grant(grants *Grants, _ Where) {
	grants.GrantKind(gpuKind)
	Allow(&grants.JobCommands, g.AllReduce)
}

// Longest allows for the wait for another test.
func (g *GPU) Longest(limit time.Duration, _ int) time.Duration {
	return g.Test.Longest(limit) + gpu.UsualHold + startSkew
}

// The node's two locks. The agent alone holds the first. Every program that it starts holds the second too,
// so if only that is held, a program has outlived its test.
const (
	gpuTestLock    = "gpu test"
	gpuProgramLock = "gpu program"
)

// Run starts nothing on a node where an earlier test has left a process stuck in the driver.
func (g *GPU) Run(ctx context.Context, node Node) []results.Result {
	forTurn, cancel := context.WithTimeout(ctx, gpu.UsualHold)
	defer cancel()
	turn, isHeld := awaitLock(forTurn, gpuTestLock)
	if isHeld {
		return []results.Result{fault.Result(fault.Unknown(results.ReasonBusy, "", "another test of its GPUs is running"))}
	}
	defer turn.Close()

	forExit, cancel := context.WithTimeout(ctx, min(node.Limit, 3*time.Second))
	defer cancel()
	lock, isHeld := awaitLock(forExit, gpuProgramLock)
	if isHeld {
		const message = "an earlier test is still stuck in the GPUs' driver, so no other was started; drain the node and reboot it"
		return []results.Result{fault.Result(fault.Fail(results.ReasonHung, results.PhaseGPUHealth, message))}
	}
	defer lock.Close()
	return []results.Result{g.Test.Run(ctx, gpu.Job{Token: node.Token, Asked: node.GPUs, Limit: node.Limit, Lock: lock})}
}

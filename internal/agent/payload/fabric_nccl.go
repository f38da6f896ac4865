package payload

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"hpcanary/internal/agent/gpu"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// pairVariable gives the launcher the two nodes of a pair, with a comma between them.
const pairVariable = "HPCANARY_PAIR"

// pairScriptFormat is what the launcher starts on both nodes of a pair. It is like rankScriptFormat, but runs once in each round.
// It lingers after a failure, since srun can lose the output of a task that fails at once.
const pairScriptFormat = `#!/bin/sh
node=%s
counters=${0%%.rank}.counters.$node
[ -e "$counters" ] || grep -Hs . %s/*/ports/*/counters/* >"$counters"
echo "hpcanary-all-reduce $node"
%s %s
status=$?
[ $status -ne 126 ] && [ $status -ne 127 ] || echo "hpcanary-all-reduce-absent $node"
[ $status -eq 0 ] || sleep 1
exit $status
`

var programAbsent = regexp.MustCompile(`hpcanary-all-reduce-absent (\S+)`)

// writePairScript is BuildMPI for the site's own all_reduce_perf. GPUs is how many the job has on each node, or 0.
func (f *Fabric) writePairScript(files MPIFiles, node string, gpus int) error {
	args := gpu.AllReduceArgs(f.Bytes, cmp.Or(f.GPUs, gpus, 1))
	script := fmt.Sprintf(pairScriptFormat, node, infiniBandFolder, f.Program, args)
	return os.WriteFile(files.rankScript(), []byte(script), 0o700)
}

// runAllReduces launches an all-reduce on each pair of the nodes, and those of one round at the same time.
// If the program is not fit for that, there is one result, which has no target and says why.
func (f *Fabric) runAllReduces(ctx context.Context, files MPIFiles, limit time.Duration, nodes []string) (links []results.Result) {
	for _, pairs := range f.rounds(len(nodes)) {
		found := make([]results.Result, len(pairs))
		var all sync.WaitGroup
		for i, pair := range pairs {
			all.Go(func() { found[i] = f.runAllReduce(ctx, files, limit, nodes[pair[0]], nodes[pair[1]]) })
		}
		all.Wait()
		if !slices.ContainsFunc(found, func(link results.Result) bool { return link.Status != results.Unknown }) && links == nil {
			return []results.Result{{Finding: found[0].Finding}}
		}
		links = append(links, found...)
	}
	return links
}

func (f *Fabric) runAllReduce(ctx context.Context, files MPIFiles, limit time.Duration, a, b string) results.Result {
	ctx, cancel := process.WithRunTime(ctx, limit)
	defer cancel()
	started := time.Now()
	output, err := process.Run(ctx, process.Command{
		Path:        "/bin/sh",
		Args:        []string{"-c", f.Launcher + " " + process.Quote(files.rankScript())},
		Env:         append(os.Environ(), pairVariable+"="+a+","+b),
		StopsGently: true, // a launcher that is killed leaves its ranks on the nodes, where the next round needs the GPUs
	})
	link := results.Result{Seconds: units.Elapsed(time.Since(started))}
	found := gpu.ReadAllReduce(output.Stdout)
	if failure := f.judgeAllReduce(found, output, err != nil, limit); failure != nil {
		link.Finding = failure.Finding
		link.Message = "between " + a + " and " + b + ", " + link.Message
	} else {
		link.Values.Set(results.ValueLatency, found.Latency)
		link.Values.Set(results.ValueBandwidth, found.Bandwidth)
		link.Finding = linkPassed(link.Values, "NCCL")
	}
	return asLink(link, a, b, NCCL)
}

var pairGreeting = regexp.MustCompile(`hpcanary-all-reduce \S+`)

// judgeAllReduce passes a run only if one table came from both nodes, with its values checked.
func (f *Fabric) judgeAllReduce(found gpu.AllReduce, output process.Output, timedOut bool, limit time.Duration) *fault.Error {
	const phase = results.PhaseAllReduce
	greetings := pairGreeting.FindAllString(output.Stdout, -1)
	absent := programAbsent.FindAllStringSubmatch(output.Stdout, -1)
	switch {
	case found.Wrong > 0:
		return fault.Fail(results.ReasonCorrupt, phase, found.Complaint())
	case timedOut:
		return fault.Fail(results.ReasonTimeout, phase, "an all-reduce had not ended after "+units.FormatDuration(limit))
	case len(absent) > 0:
		const fix = "; load nccl-tests or rccl-tests in the cluster's setup line, or give the path as program"
		return fault.Unknown(results.ReasonAgent, phase, f.Program+" does not start on "+absent[0][1]+": "+output.Complaint()+fix)
	case len(greetings) == 0 && output.Code != 0:
		return fault.Unknown(results.ReasonAgent, phase, "the launcher started nothing: "+output.Complaint())
	case found.Tables > 1:
		const fix = `build it with MPI=1, and set launcher to one that suits that MPI, such as srun with --mpi=pmix`
		return fault.Unknown(results.ReasonAgent, phase, f.Program+" ran on each node by itself; "+fix)
	case output.Code != 0:
		return fault.Fail(results.ReasonExit, phase, "an all-reduce failed: "+output.Complaint())
	case !found.IsMeasured() || len(found.Hosts) != 2:
		return fault.Unknown(results.ReasonAgent, phase, f.Program+" gave no checked result from two nodes: "+output.Complaint())
	}
	return nil
}

package payload

import (
	"cmp"
	"context"
	_ "embed" // the MPI program's source
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

//go:embed mpi/pairs.c
var mpiSource []byte

// MPIFiles is the start of the paths of one task's files, in the job's folder.
type MPIFiles string

func (f MPIFiles) source() string     { return string(f) + ".c" }
func (f MPIFiles) program() string    { return string(f) + ".program" }
func (f MPIFiles) plan() string       { return string(f) + ".plan" }
func (f MPIFiles) rankScript() string { return string(f) + ".rank" }

// Counters is where a node saves its ports' error counters before its rank starts.
func (f MPIFiles) Counters(node string) string { return string(f) + ".counters." + node }

// rankScriptFormat is what the launcher starts on each node. It saves the error counters, and then runs the program.
// It finds its files beside itself, as their folder may have another name on the nodes than where it was written.
const rankScriptFormat = `#!/bin/sh
node=%s
files=${0%%.rank}
grep -Hs . %s/*/ports/*/counters/* >"$files.counters.$node"
exec "$files.program" "$files.plan" %d %f "$node"
`

// BuildMPI compiles the program afresh for each job, since the site's MPI may be what has changed.
// Node is shell text that expands to the name of the node on which it runs.
func (f *Fabric) BuildMPI(ctx context.Context, files MPIFiles, limit time.Duration, node string, gpus int, env []string) error {
	if f.Transport == NCCL {
		return f.writePairScript(files, node, gpus)
	}
	program := process.Quote(files.program())
	script := fmt.Sprintf(rankScriptFormat, node, infiniBandFolder, f.Bytes, limit.Seconds())
	err := cmp.Or(
		os.WriteFile(files.source(), mpiSource, 0o600),
		os.WriteFile(files.plan(), nil, 0o600),
		os.WriteFile(files.rankScript(), []byte(script), 0o700),
	)
	if err != nil {
		return err
	}
	compile := f.Compiler + " -O2 -o " + program + " " + process.Quote(files.source())
	output, err := process.Run(ctx, process.Command{Path: "/bin/sh", Args: []string{"-c", compile}, Env: env})
	if err == nil && output.Code != 0 {
		const fix = "load the site's MPI in the cluster's setup line"
		return fmt.Errorf("%s cannot build the MPI test: %s; %s", f.Compiler, output.Complaint(), fix)
	}
	return err
}

// MPINode is a node of a job, with the rank that it is expected to get. Its name is empty if the job has too few hosts.
type MPINode struct {
	Name string
	Rank int
}

// RunMPI runs on the job's first node. It starts one rank on each node, and returns the results of the pairs.
// The nodes are in the order of their indexes. If no pair was measured, there is one result, which has no target and says why.
func (f *Fabric) RunMPI(ctx context.Context, files MPIFiles, limit time.Duration, nodes []MPINode) []results.Result {
	var names []string
	var ranks []int
	for _, node := range nodes {
		names = append(names, node.Name)
		ranks = append(ranks, node.Rank)
	}
	if f.Transport == NCCL && slices.Contains(names, "") {
		return []results.Result{fault.Result(fault.Unknown(results.ReasonAgent, results.PhaseRun, "the job's nodes cannot be named"))}
	}
	if f.Transport == NCCL {
		return f.runAllReduces(ctx, files, limit, names)
	}
	links, err := f.launchMPI(ctx, files, limit, ranks)
	if err != nil {
		return []results.Result{fault.Result(err)}
	}
	return links
}

func (f *Fabric) launchMPI(ctx context.Context, files MPIFiles, limit time.Duration, ranks []int) ([]results.Result, error) {
	if err := os.WriteFile(files.plan(), f.mpiPlan(ranks), 0o600); err != nil {
		workdir := Storage{Path: filepath.Dir(files.plan())}
		return nil, workdir.Fault(err, results.PhaseRun)
	}
	ctx, cancel := context.WithTimeout(ctx, f.Longest(limit, len(ranks)))
	defer cancel()
	launch := f.Launcher + " " + process.Quote(files.rankScript())
	output, runErr := process.Run(ctx, process.Command{Path: "/bin/sh", Args: []string{"-c", launch}})
	links, err := readMPI(output.Stdout, len(ranks))
	switch {
	case err != nil:
		return nil, err
	case len(links) > 0:
		return links, nil
	case runErr != nil:
		return nil, fault.Fail(results.ReasonTimeout, results.PhaseRun, "MPI did not start in time: "+output.Complaint())
	}
	return nil, fault.Fail(results.ReasonExit, results.PhaseRun, "MPI did not run under "+f.Launcher+": "+output.Complaint())
}

// mpiPlan lists the pairs in the form that mpi/pairs.c describes.
func (f *Fabric) mpiPlan(ranks []int) []byte {
	rounds := f.rounds(len(ranks))
	plan := fmt.Appendln(nil, len(ranks), len(rounds))
	for round, pairs := range rounds {
		for _, pair := range pairs {
			plan = fmt.Appendln(plan, round, ranks[pair[0]], ranks[pair[1]])
		}
	}
	return plan
}

var (
	// mpiRankLine has the rank, the number of ranks and the node.
	mpiRankLine = regexp.MustCompile(`hpcanary-mpi rank (\d+) of (\d+) (\S+)\n`)
	// mpiPairLine has the caller's and the callee's rank, the stage that they reached, the latency and the bandwidth.
	mpiPairLine = regexp.MustCompile(`hpcanary-mpi pair (\d+) (\d+) (done|connect|ping|transfer) (\S+) (\S+)\n`)
)

// readMPI names each pair by the nodes that its ranks say they are on, wherever the launcher has put them.
func readMPI(output string, nodes int) (links []results.Result, err error) {
	nodeOfRank, err := readRanks(output, nodes)
	if err != nil {
		return nil, err
	}
	for _, match := range mpiPairLine.FindAllStringSubmatch(output, -1) {
		caller := nodeOfRank[match[1]]
		callee := nodeOfRank[match[2]]
		stage := match[3]
		if caller == "" || callee == "" || caller == callee {
			continue
		}
		var link results.Result
		switch stage {
		case "done":
			latency, _ := strconv.ParseFloat(match[4], 64)
			bandwidth, _ := strconv.ParseFloat(match[5], 64)
			isPlausible := min(latency, bandwidth) > 0 && max(latency, bandwidth) < 1e15 // false for NaN too
			if !isPlausible {
				continue // a garbled line is no measurement
			}
			link.Values.Set(results.ValueLatency, units.Measured(latency))
			link.Values.Set(results.ValueBandwidth, units.Measured(bandwidth))
			link.Finding = linkPassed(link.Values, "MPI")
		case phaseConnect:
			message := fmt.Sprintf("over MPI from %s, %s gave no answer in time", caller, callee)
			link.Finding = fault.Fail(results.ReasonUnreachable, stage, message).Finding
		default:
			message := fmt.Sprintf("over MPI from %s, %s stopped answering", caller, callee)
			link.Finding = fault.Fail(results.ReasonTimeout, stage, message).Finding
		}
		links = append(links, asLink(link, caller, callee, MPI))
	}
	return links, nil
}

// readRanks returns the node of each rank. It fails if the launcher did not start one rank on each node.
func readRanks(output string, nodes int) (map[string]string, error) {
	nodeOfRank := map[string]string{}
	hasRank := map[string]bool{}
	for _, match := range mpiRankLine.FindAllStringSubmatch(output, -1) {
		rank := match[1]
		size := match[2]
		node := match[3]
		if size != strconv.Itoa(nodes) || hasRank[node] {
			const fix = `set launcher to a line that does, such as "srun --mpi=pmix --ntasks-per-node=1"`
			message := fmt.Sprintf("MPI did not start one rank on each of the %d nodes; %s", nodes, fix)
			return nil, fault.Unknown(results.ReasonAgent, results.PhaseRun, message)
		}
		nodeOfRank[rank] = node
		hasRank[node] = true
	}
	return nodeOfRank, nil
}

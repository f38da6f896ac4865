package payload

import (
	"cmp"
	"context"
	_ "embed" // the MPI program's source
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

//go:embed mpi/pairs.c
var mpiSource []byte

// MPIFiles starts the names of one task's files, in the job's folder.
type MPIFiles string

func (f MPIFiles) file(suffix string) string { return string(f) + "." + suffix }

// Counters is where a node saves its ports' error counters before its rank starts.
func (f MPIFiles) Counters(node string) string { return f.file("counters." + node) }

// BuildMPI compiles the program afresh for each job, since the site's MPI may be what has changed.
// Node is shell text that names the node that it runs on.
func (f *Fabric) BuildMPI(ctx context.Context, files MPIFiles, limit time.Duration, node string, env []string) error {
	quoted := func(suffix string) string { return process.Quote(files.file(suffix)) }
	rank := fmt.Sprintf("#!/bin/sh\nnode=%s\ngrep -Hs . %s/*/ports/*/counters/* >%s\"$node\"\nexec %s %s %d %f \"$node\"\n",
		node, infiniBand, process.Quote(files.Counters("")), quoted("program"), quoted("plan"), f.Bytes, limit.Seconds())
	if err := cmp.Or(os.WriteFile(files.file("c"), mpiSource, 0o600), os.WriteFile(files.file("plan"), nil, 0o600), os.WriteFile(files.file("rank"), []byte(rank), 0o700)); err != nil {
		return err
	}
	output, err := process.Run(ctx, process.Command{Path: "/bin/sh", Args: []string{"-c", f.Compiler + " -O2 -o " + quoted("program") + " " + quoted("c")}, Env: env})
	if err == nil && output.Code != 0 {
		err = fmt.Errorf("%s cannot build the MPI test: %s; load the site's MPI in the cluster's setup line", f.Compiler, output.Complaint())
	}
	return err
}

var (
	mpiRank = regexp.MustCompile(`hpcanary-mpi rank (\d+) of (\d+) (\S+)\n`)
	mpiPair = regexp.MustCompile(`hpcanary-mpi pair (\d+) (\d+) (done|connect|ping|transfer) (\S+) (\S+)\n`)
)

// RunMPI starts one rank on each node, from the job's first, and returns the pairs
// that it measured. Ranks gives the rank that each place is expected to get. If no
// pair was measured, the one result has no target and says why.
func (f *Fabric) RunMPI(ctx context.Context, files MPIFiles, limit time.Duration, ranks []int) []results.Result {
	rounds := f.rounds(len(ranks))
	plan := fmt.Sprintln(len(ranks), len(rounds))
	for round, pairs := range rounds {
		for _, pair := range pairs {
			plan += fmt.Sprintln(round, ranks[pair[0]], ranks[pair[1]])
		}
	}
	if err := os.WriteFile(files.file("plan"), []byte(plan), 0o600); err != nil {
		return []results.Result{fault.Result(FileFault(err, "run"))}
	}
	ctx, cancel := context.WithTimeout(ctx, f.Longest(limit, len(ranks)))
	defer cancel()
	output, err := process.Run(ctx, process.Command{Path: "/bin/sh", Args: []string{"-c", f.Launcher + " " + process.Quote(files.file("rank"))}})
	found, problem := readMPI(output.Stdout, len(ranks))
	switch {
	case problem != nil:
		return []results.Result{fault.Result(problem)}
	case len(found) == 0 && err != nil:
		return []results.Result{fault.Result(fault.Fail(results.ReasonTimeout, "run", "MPI did not start in time: "+output.Complaint()))}
	case len(found) == 0:
		return []results.Result{fault.Result(fault.Fail(results.ReasonExit, "run", "MPI did not run under "+f.Launcher+": "+output.Complaint()))}
	}
	return found
}

// readMPI names each pair by what its ranks said of themselves, wherever the launcher put them.
func readMPI(output string, nodes int) (found []results.Result, err error) {
	names := map[string]string{}
	seen := map[string]bool{}
	for _, match := range mpiRank.FindAllStringSubmatch(output, -1) {
		if match[2] != strconv.Itoa(nodes) || seen[match[3]] {
			return nil, fault.Unknown(results.ReasonAgent, "run", fmt.Sprintf(
				"MPI did not start one rank on each of the %d nodes; set launcher to a line that does, such as \"srun --mpi=pmix --ntasks-per-node=1\"", nodes))
		}
		names[match[1]] = match[3]
		seen[match[3]] = true
	}
	for _, match := range mpiPair.FindAllStringSubmatch(output, -1) {
		a := names[match[1]]
		b := names[match[2]]
		stage := match[3]
		if a == "" || b == "" || a == b {
			continue
		}
		var result results.Result
		switch stage {
		case "done":
			latency, _ := strconv.ParseFloat(match[4], 64)
			bandwidth, _ := strconv.ParseFloat(match[5], 64)
			if !(min(latency, bandwidth) > 0 && max(latency, bandwidth) < 1e15) {
				continue // a garbled line is no measurement
			}
			result.Values.Set("latency", units.Measured(latency))
			result.Values.Set("bandwidth", units.Measured(bandwidth))
			result.Finding = describeLink(result.Values, "MPI")
		case "connect":
			result.Finding = fault.Fail(results.ReasonUnreachable, stage, fmt.Sprintf("over MPI from %s, %s gave no answer in time", a, b)).Finding
		default:
			result.Finding = fault.Fail(results.ReasonTimeout, stage, fmt.Sprintf("over MPI from %s, %s stopped answering", a, b)).Finding
		}
		found = append(found, asLink(result, a, b, MPI))
	}
	return found, nil
}

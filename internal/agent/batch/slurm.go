package batch

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// The calls to slurmctld that each command makes, as sdiag counts them.
const (
	squeueCalls   = 2
	sinfoCalls    = 2
	scontrolCalls = 1
	sdiagCalls    = 1
	srunCalls     = 2
)

var slurmDialect = Dialect{
	Name: "slurm",
	Open: func(host Host) Scheduler { return openSlurm(host) },

	Client: "sbatch",
	Install: Install{
		Submit:  "sbatch",
		Folders: []string{"/opt/slurm/bin", "/usr/local/slurm/bin", "/cm/shared/apps/slurm/current/bin"},
		Modules: []string{"slurm"},
	},
	Disturbs:    disturbsSlurm,
	Entitlement: slurmEntitlement,
	Boots:       slurmBoots,
	Records:     slurmRecords,

	ReadArgs:       readSbatchArgs,
	AccountPrefix:  "--account=",
	LowestPriority: []string{"--nice=1000000000"},
	SubmitLimit:    []string{"MaxSubmit", "GrpSubmit"},

	Node:        "${SLURMD_NODENAME:-$(uname -n)}",
	Rank:        "${SLURM_PROCID:-0}",
	Nodes:       "$SLURM_JOB_NODELIST",
	Launch:      launchOnSlurm,
	Blame:       blameOnSlurm,
	MPILauncher: "srun --ntasks-per-node=1",

	OtherMPILaunchers: []string{"srun --mpi=pmix --ntasks-per-node=1", "mpirun"},

	PairLauncher: "srun --nodes=2 --ntasks=2 --ntasks-per-node=1 --kill-on-bad-exit=1 --nodelist=$HPCANARY_PAIR",
	Drain:        drainOnSlurm,

	CarriesEnvironment: true,
	CancelsByName:      true,
	HasReservations:    true,
	HasClusters:        true,
	UsesSacctmgr:       true,

	HasController: true,
	CountsCallers: true,
	Gauges: results.Entries[results.Unit]{
		{Name: "cycle", Value: results.Seconds},
		{Name: "backfill_cycle", Value: results.Seconds},
		{Name: "backlog", Value: results.Count},
		{Name: "threads", Value: results.Count},
		{Name: "agent_queue", Value: results.Count},
	},
	Costs: Costs{
		Jobs:         squeueCalls,
		Machine:      sinfoCalls,
		Reservations: scontrolCalls,
		Groups:       2 * scontrolCalls, // the partitions, and their topology
		Load:         sdiagCalls,
		Launch:       srunCalls,
	},
}

func launchOnSlurm(nodes int, command string) string {
	const options = "--ntasks-per-node=1 --mpi=none --export=ALL --kill-on-bad-exit=0 --wait=0"
	return fmt.Sprintf("srun --nodes=%d --ntasks=%d %s %s", nodes, nodes, options, command)
}

var (
	srunTaskExited    = regexp.MustCompile(`srun: error: (\S+): tasks? [\d,-]+: Exited with exit code`)
	srunNodeUnreached = regexp.MustCompile(`(?:failed on node|Node failure on) ([^\s:]+)`)
)

func blameOnSlurm(output string) (exited, unreached []string) {
	return nodesNamedBy(srunTaskExited, output), nodesNamedBy(srunNodeUnreached, output)
}

// nodesNamedBy expands the host list in the first group of each match.
func nodesNamedBy(pattern *regexp.Regexp, output string) []string {
	var nodes []string
	for _, match := range pattern.FindAllStringSubmatch(output, -1) {
		named, _ := hostlist.Expand(match[1]) // text that is no host list names no node
		nodes = append(nodes, named...)
		if len(nodes) >= hostlist.MaxHosts {
			break
		}
	}
	return nodes
}

func drainOnSlurm(cluster, nodes, reason string) string {
	command := "scontrol"
	if cluster != "" {
		command += " -M " + process.Quote(cluster)
	}
	return command + " update NodeName=" + process.Quote(forOldSlurm(nodes)) + " State=DRAIN Reason=" + process.Quote(reason)
}

// forOldSlurm rewrites a host list such as n[01-04]-ib, which Slurm takes only from 23.11.
func forOldSlurm(nodes string) string {
	names, err := hostlist.Expand(nodes)
	if err != nil {
		return nodes // Slurm will say what is wrong with it
	}
	return hostlist.FoldAtEnd(names)
}

var slurmVariable = anyOf(
	`^(SBATCH|SQUEUE|SINFO|SCANCEL|SCONTROL|SRUN|SACCT)_`,
	`^SLURM_(JOB|STEP|TIME_FORMAT|TOPO_LEN|N?TASKS|NNODES|NPROCS|MEM_PER|CPUS_PER)`,
)

// disturbsSlurm spares the variables by which sites give their users a default.
func disturbsSlurm(variable string) bool {
	const siteDefaults = "SBATCH_ACCOUNT SBATCH_QOS SBATCH_PARTITION SBATCH_RESERVATION"
	return slurmVariable.MatchString(variable) && !hasWord(siteDefaults, variable)
}

type slurm struct {
	// client addresses each command to Host.Cluster, if that is set.
	client
	// thisHost runs a command as it is.
	thisHost Host
	// sackSockets matches where Slurm's own authentication, from 23.11, listens in place of munged.
	sackSockets string
}

func openSlurm(host Host) slurm {
	addressed := host
	addressed.Run = func(ctx context.Context, calls int, command process.Command) (process.Output, error) {
		if host.Cluster != "" {
			command.Args = append([]string{"-M", host.Cluster}, command.Args...)
		}
		command.Env = append(command.Env, "SLURM_TIME_FORMAT=%s")
		output, err := host.Run(ctx, calls, command)
		if errors.Is(err, context.DeadlineExceeded) {
			output.Stderr += askAboutRateLimit(ctx, host)
		}
		return output, err
	}
	return slurm{
		client:      client{Host: addressed, symptoms: slurmSymptoms},
		thisHost:    host,
		sackSockets: "/run/slurm*/sack.socket",
	}
}

// askAboutRateLimit returns a client's own words if the controller is holding back this account's calls, and otherwise "".
// A client that meets the limit waits and tries again in silence, which looks just like a controller that hangs.
// This takes half a second of the time by which a request may overrun.
func askAboutRateLimit(ctx context.Context, host Host) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
	defer cancel()
	args := []string{"--verbose", "show", "reservation"} // ping would only say that the controller is down
	if host.Cluster != "" {
		args = append([]string{"-M", host.Cluster}, args...)
	}
	output, _ := host.Run(ctx, scontrolCalls, process.Command{Path: "scontrol", Args: args})
	return rateLimited.FindString(output.Stderr)
}

// localOnly returns the option that spares a call about the federation, unless another cluster is addressed.
func (s slurm) localOnly() []string {
	if s.Cluster != "" {
		return nil
	}
	return []string{"--local"}
}

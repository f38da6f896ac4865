package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"hpcanary/internal/lib/fault"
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

	ReadArgs:      readSbatchArgs,
	AccountPrefix: "--account=",
	SubmitLimit:   []string{"MaxSubmit", "GrpSubmit"},

	Node:        "${SLURMD_NODENAME:-$(uname -n)}",
	Rank:        "${SLURM_PROCID:-0}",
	Nodes:       "$SLURM_JOB_NODELIST",
	Launch:      launchOnSlurm,
	Blame:       blameOnSlurm,
	MPILauncher: "srun --ntasks-per-node=1",
	Drain:       drainOnSlurm,

	CarriesEnvironment: true,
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
		Groups:       scontrolCalls,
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
	return command + " update NodeName=" + process.Quote(nodes) + " State=DRAIN Reason=" + process.Quote(reason)
}

var slurmVariable = anyOf(
	`^(SBATCH|SQUEUE|SINFO|SCANCEL|SCONTROL|SRUN)_`,
	`^SLURM_(JOB|STEP|TIME_FORMAT|N?TASKS|NNODES|NPROCS|MEM_PER|CPUS_PER)`,
)

// disturbsSlurm spares the variables by which sites give their users a default.
func disturbsSlurm(variable string) bool {
	const siteDefaults = "SBATCH_ACCOUNT SBATCH_QOS SBATCH_PARTITION SBATCH_RESERVATION"
	return slurmVariable.MatchString(variable) && !hasWord(siteDefaults, variable)
}

// slurmSymptoms are words of slurm_errno.c, and of the clients themselves.
var slurmSymptoms = []symptom{
	{
		pattern: anyOf(`\(connect failure\)`, `standby mode`, `talking to database`, `can't be reached now`),
		reason:  results.ReasonController,
	},
	{
		pattern: anyOf(
			`Unable to contact slurm controller`, `Socket timed out`, `Zero Bytes were`,
			`Connection (reset|timed out|refused)`, `Transport endpoint`, `Broken pipe`,
			`Unexpected (message received|missing socket)`, `(Communication|Message) \w+ failure`,
			`Insane message length`, `Rate limit exceeded`, `temporarily un`, `job queue full`,
		),
		reason:    results.ReasonController,
		uncertain: true,
	},
	{
		pattern: regexp.MustCompile(`(?i)munge|sack.socket|authentication (error|credential)|Incompatible versions of client`),
		reason:  results.ReasonSubmitHost,
	},
	{
		pattern: anyOf(`Required (partition|node) not available`, `Partition in DOWN state`, `System submissions disabled`),
		reason:  results.ReasonClosed,
	},
	{
		pattern: regexp.MustCompile(`maintenance reservation`),
		reason:  results.ReasonMaintenance,
	},
	// This comes before the next, because a refusal may mention a plugin just as a client that cannot load one does.
	{
		pattern: anyOf(`Batch job submission failed`, `submit plugin`, `cli_filter`),
		reason:  results.ReasonRejected,
	},
	{
		pattern: anyOf(
			`(?i)configuration (file|source)`, `(?i)Unable to process configuration`, `(?i)DNS SRV lookup failed`,
			`(?i)cannot open shared object`, `(?i)plugin`,
		),
		reason: results.ReasonSubmitHost,
	},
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
		return host.Run(ctx, calls, command)
	}
	return slurm{
		client:      client{Host: addressed, symptoms: slurmSymptoms},
		thisHost:    host,
		sackSockets: "/run/slurm*/sack.socket",
	}
}

// Ready asks munged for a credential. Without one, every client blames the controller.
func (s slurm) Ready(ctx context.Context) error {
	_, err := s.thisHost.Run(ctx, 0, process.Command{Path: "sbatch", Args: []string{"--version"}})
	if err != nil {
		return err
	}
	sockets, _ := filepath.Glob(s.sackSockets)
	if len(sockets) > 0 {
		return nil // Slurm authenticates by itself, even if the munge command is installed
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	output, err := s.thisHost.Run(ctx, 0, process.Command{Path: "munge", Args: []string{"--no-input"}})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fault.Fail(results.ReasonSubmitHost, results.PhaseSubmit, "munged gave no answer")
	case err == nil && output.Code != 0:
		return fault.Fail(results.ReasonSubmitHost, results.PhaseSubmit, "munged is down: "+output.Complaint())
	}
	return nil // a site without the munge command authenticates in another way
}

var (
	sbatchLongReceipt     = regexp.MustCompile(`(?m)^Submitted batch job (\d+)(?: on cluster ([\w.-]+))?\s*$`)
	sbatchParsableReceipt = regexp.MustCompile(`(?m)^(\d+)(?:;([\w.-]+))?\s*$`)

	reservationDenied  = regexp.MustCompile(`Access denied to requested reservation`)
	reservationUnknown = regexp.MustCompile(`Requested reservation is invalid`)
)

func (s slurm) Submit(ctx context.Context, submission Submission) (Receipt, error) {
	sbatch := s.client
	sbatch.symptoms = slices.Concat(s.reservationSymptoms(submission.Reservation), s.symptoms)
	command := process.Command{Path: "sbatch", Args: s.sbatchArgs(submission), Stdin: submission.Script}
	return sbatch.submit(ctx, command, sbatchLongReceipt, sbatchParsableReceipt)
}

// reservationSymptoms add the fix to a refusal that is about the job's reservation.
func (s slurm) reservationSymptoms(reservation string) []symptom {
	user := cmp.Or(s.User, strconv.Itoa(os.Getuid()))
	fix := "scontrol update ReservationName=" + reservation + " Users+=" + user
	return []symptom{
		{
			pattern: reservationDenied,
			reason:  results.ReasonRejected,
			meaning: "the reservation " + reservation + " does not admit this account (as root, run: " + fix + ")",
		},
		{
			pattern: reservationUnknown,
			reason:  results.ReasonRejected,
			meaning: "there is no reservation " + reservation + " (see scontrol show reservation)",
		},
	}
}

func (s slurm) Cancel(ctx context.Context, jobs []Job) error {
	_, err := s.query(ctx, len(jobs), "scancel", JobIDs(jobs)...)
	return err
}

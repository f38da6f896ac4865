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
	Name:   "slurm",
	Open:   func(host Host) Scheduler { return openSlurm(host) },
	Client: "sbatch",
	Install: Install{
		Submit:  "sbatch",
		Folders: []string{"/opt/slurm/bin", "/usr/local/slurm/bin", "/cm/shared/apps/slurm/current/bin"},
		Modules: []string{"slurm"},
	},
	AccountPrefix: "--account=",
	UsesSacctmgr:  true,
	Disturbs:      disturbsSlurm,
	ReadArgs:      readSbatchArgs,
	Node:          "${SLURMD_NODENAME:-$(uname -n)}",
	Rank:          "${SLURM_PROCID:-0}",
	Nodes:         "$SLURM_JOB_NODELIST",
	MPILauncher:   "srun --ntasks-per-node=1",
	Launch: func(nodes int, command string) string {
		return fmt.Sprintf("srun --nodes=%d --ntasks=%[1]d --ntasks-per-node=1 --mpi=none --export=ALL --kill-on-bad-exit=0 --wait=0 %s", nodes, command)
	},
	Blame: func(said string) (exited, unreached []string) {
		return namedBy(taskExited, said), namedBy(nodeUnreached, said)
	},
	Drain: func(cluster, nodes, reason string) string {
		if cluster != "" {
			cluster = " -M " + process.Quote(cluster)
		}
		return "scontrol" + cluster + " update NodeName=" + process.Quote(nodes) + " State=DRAIN Reason=" + process.Quote(reason)
	},
	Entitlement:        slurmEntitlement,
	SubmitLimit:        []string{"MaxSubmit", "GrpSubmit"},
	CarriesEnvironment: true, HasReservations: true, HasClusters: true, HasController: true, CountsCallers: true,
	Gauges: results.Entries[results.Unit]{
		{Name: "cycle", Value: results.Seconds}, {Name: "backfill_cycle", Value: results.Seconds},
		{Name: "backlog", Value: results.Count}, {Name: "threads", Value: results.Count}, {Name: "agent_queue", Value: results.Count},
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

type slurm struct {
	client
	// here runs a command that is not addressed to a cluster.
	here Host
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
	return slurm{client{Host: addressed, symptoms: slurmSymptoms}, host, "/run/slurm*/sack.socket"}
}

var (
	taskExited    = regexp.MustCompile(`srun: error: (\S+): tasks? [\d,-]+: Exited with exit code`)
	nodeUnreached = regexp.MustCompile(`(?:failed on node|Node failure on) ([^\s:]+)`)
)

func namedBy(pattern *regexp.Regexp, said string) (nodes []string) {
	for _, match := range pattern.FindAllStringSubmatch(said, -1) {
		named, _ := hostlist.Expand(match[1]) // what is no host list names no node
		nodes = append(nodes, named...)
		if len(nodes) >= hostlist.MaxHosts {
			break
		}
	}
	return nodes
}

var slurmVariable = regexp.MustCompile(`^(SBATCH|SQUEUE|SINFO|SCANCEL|SCONTROL|SRUN)_|^SLURM_(JOB|STEP|TIME_FORMAT|N?TASKS|NNODES|NPROCS|MEM_PER|CPUS_PER)`)

// disturbsSlurm spares the variables by which sites give their users a default.
func disturbsSlurm(variable string) bool {
	return slurmVariable.MatchString(variable) &&
		!slices.Contains([]string{"SBATCH_ACCOUNT", "SBATCH_QOS", "SBATCH_PARTITION", "SBATCH_RESERVATION"}, variable)
}

// slurmSymptoms are words of slurm_errno.c, and of the clients themselves.
var slurmSymptoms = []symptom{
	{pattern: regexp.MustCompile(`\(connect failure\)|standby mode|talking to database|can't be reached now`), reason: results.ReasonController},
	{
		pattern: regexp.MustCompile(`Unable to contact slurm controller|Socket timed out|Zero Bytes were|Connection (reset|timed out|refused)|Transport endpoint|Broken pipe|` +
			`Unexpected (message received|missing socket)|(Communication|Message) \w+ failure|Insane message length|Rate limit exceeded|temporarily un|job queue full`),
		reason: results.ReasonController, unanswered: true,
	},
	{pattern: regexp.MustCompile(`(?i)munge|sack.socket|authentication (error|credential)|Incompatible versions of client`), reason: results.ReasonSubmitHost},
	{pattern: regexp.MustCompile(`Required (partition|node) not available|Partition in DOWN state|System submissions disabled`), reason: results.ReasonClosed},
	{pattern: regexp.MustCompile(`maintenance reservation`), reason: results.ReasonMaintenance},
	// A refusal may speak of a plugin, as a client that cannot load one does.
	{pattern: regexp.MustCompile(`Batch job submission failed|submit plugin|cli_filter`), reason: results.ReasonRejected},
	{pattern: regexp.MustCompile(`(?i)configuration (file|source)|Unable to process configuration|DNS SRV lookup failed|cannot open shared object|plugin`), reason: results.ReasonSubmitHost},
}

// Ready asks munged for a credential. Without one, every client blames the controller.
func (s slurm) Ready(ctx context.Context) error {
	if _, err := s.here.Run(ctx, 0, process.Command{Path: "sbatch", Args: []string{"--version"}}); err != nil {
		return err
	}
	if sockets, _ := filepath.Glob(s.sackSockets); len(sockets) > 0 { // the munge command may be there all the same
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	output, err := s.here.Run(limited, 0, process.Command{Path: "munge", Args: []string{"--no-input"}})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fault.Fail(results.ReasonSubmitHost, "submit", "munged gave no answer")
	case err == nil && output.Code != 0:
		return fault.Fail(results.ReasonSubmitHost, "submit", "munged is down: "+output.Complaint())
	}
	return nil // a site without the munge command authenticates in another way
}

var (
	spelledReceipt  = regexp.MustCompile(`(?m)^Submitted batch job (\d+)(?: on cluster ([\w.-]+))?\s*$`)
	parsableReceipt = regexp.MustCompile(`(?m)^(\d+)(?:;([\w.-]+))?\s*$`)

	reservationDenied  = regexp.MustCompile(`Access denied to requested reservation`)
	reservationUnknown = regexp.MustCompile(`Requested reservation is invalid`)
)

func (s slurm) Submit(ctx context.Context, submission Submission) (Receipt, error) {
	s.symptoms = append([]symptom{
		{pattern: reservationDenied, reason: results.ReasonRejected, meaning: fmt.Sprintf(
			"the reservation %s does not admit this account (as root, run: scontrol update ReservationName=%[1]s Users+=%s)", submission.Reservation, cmp.Or(s.User, strconv.Itoa(os.Getuid())))},
		{pattern: reservationUnknown, reason: results.ReasonRejected, meaning: "there is no reservation " + submission.Reservation + " (see scontrol show reservation)"},
	}, s.symptoms...)
	return s.submit(ctx, process.Command{Path: "sbatch", Args: s.sbatchArgs(submission), Stdin: submission.Script}, spelledReceipt, parsableReceipt)
}

func (s slurm) Cancel(ctx context.Context, jobs []Job) error {
	_, err := s.ask(ctx, len(jobs), "scancel", JobIDs(jobs)...)
	return err
}

package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/fault"
	"hpcanary/internal/hostlist"
	"hpcanary/internal/process"
	"hpcanary/results"
)

// The calls to slurmctld that each command makes, as sdiag counts them.
const (
	sbatchCalls   = 1
	squeueCalls   = 2
	sinfoCalls    = 2
	scontrolCalls = 1
	sdiagCalls    = 1
	srunCalls     = 2
)

var slurmDialect = Dialect{
	Name:        "slurm",
	Open:        func(host Host) Scheduler { return slurm{host} },
	Client:      "sbatch",
	Disturbs:    disturbsSlurm,
	ReadArgs:    readSbatchArgs,
	Node:        "${SLURMD_NODENAME:-$(uname -n)}",
	Rank:        "${SLURM_PROCID:-0}",
	Nodes:       "$SLURM_JOB_NODELIST",
	MPILauncher: "srun --ntasks-per-node=1",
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
	SubmitLimit:        []string{"MaxSubmit"},
	CarriesEnvironment: true, HasReservations: true, HasClusters: true, HasController: true, CountsCallers: true,
	Gauges: []string{"cycle", "backfill_cycle", "backlog", "threads", "agent_queue"},
	Costs:  Costs{Jobs: squeueCalls, Machine: sinfoCalls, Reservations: scontrolCalls, Groups: scontrolCalls, Load: sdiagCalls, Launch: srunCalls},
}

type slurm struct{ Host }

var (
	taskExited    = regexp.MustCompile(`srun: error: (\S+): tasks? [\d,-]+: Exited with exit code`)
	nodeUnreached = regexp.MustCompile(`(?:failed on node|Node failure on) ([^\s:]+)`)
)

func namedBy(pattern *regexp.Regexp, said string) (nodes []string) {
	for _, match := range pattern.FindAllStringSubmatch(said, -1) {
		named, _ := hostlist.Expand(match[1]) // what is no host list names no node
		nodes = append(nodes, named...)
	}
	return nodes
}

var slurmVariable = regexp.MustCompile(`^(SBATCH|SQUEUE|SINFO|SCANCEL|SCONTROL|SRUN)_|^SLURM_(JOB|STEP|TIME_FORMAT|N?TASKS|NNODES|NPROCS|MEM_PER|CPUS_PER)`)

// disturbsSlurm spares the variables by which sites give their users a default.
func disturbsSlurm(variable string) bool {
	return slurmVariable.MatchString(variable) &&
		!slices.Contains([]string{"SBATCH_ACCOUNT", "SBATCH_QOS", "SBATCH_PARTITION", "SBATCH_RESERVATION"}, variable)
}

// command runs a Slurm client. Any status but 0 is an error, so that a failed
// query is never read as an empty answer.
func (s slurm) command(ctx context.Context, calls int, phase, name string, args ...string) (process.Output, error) {
	output, err := s.run(ctx, calls, process.Command{Path: name, Args: args})
	switch {
	case err != nil || output.Code != 0:
		return process.Output{}, slurmFault(name, phase, output, err)
	case output.Truncated:
		return process.Output{}, fault.Unknown(results.ReasonProtocol, phase, name+" printed more than can be read")
	}
	return output, nil
}

func (s slurm) run(ctx context.Context, calls int, command process.Command) (process.Output, error) {
	if s.Cluster != "" {
		command.Args = append([]string{"-M", s.Cluster}, command.Args...)
	}
	command.Env = []string{"SLURM_TIME_FORMAT=%s", "LC_ALL=C"}
	return s.Run(ctx, calls, command)
}

var (
	localTrouble = regexp.MustCompile(`(?i)munge|authentication error|invalid authentication|configuration (file|source)|Unable to process configuration|DNS SRV lookup failed|cannot open shared object|plugin`)
	neverSent    = regexp.MustCompile(`\(connect failure\)|standby mode|talking to database|can't be reached now`)
	noAnswer     = regexp.MustCompile(`Unable to contact slurm controller|Socket timed out|Zero Bytes were|Connection (reset|timed out|refused)|Transport endpoint|Unexpected message received|Communication \w+ failure|Rate limit exceeded|temporarily un|job queue full`)
	queueClosed  = regexp.MustCompile(`Required partition not available|Required node not available|Partition in DOWN state|System submissions disabled`)
)

// slurmFault says whom a client's failure points at.
func slurmFault(name, phase string, output process.Output, err error) *fault.Error {
	said := name + ": " + output.Complaint()
	switch {
	case err != nil && !errors.Is(err, context.DeadlineExceeded):
		return fault.From(err)
	case neverSent.MatchString(output.Stderr), noAnswer.MatchString(output.Stderr):
		return fault.Fail(results.ReasonController, phase, said)
	case localTrouble.MatchString(output.Stderr) && !strings.Contains(output.Stderr, "submit plugin") && !strings.Contains(output.Stderr, "filter"):
		return fault.Fail(results.ReasonSubmitHost, phase, said)
	case err != nil:
		return fault.Fail(results.ReasonController, phase, name+" gave no answer in time")
	}
	return fault.Unknown(results.ReasonController, phase, said)
}

// Ready asks munged for a credential. Without one, every client blames the controller.
func (s slurm) Ready(ctx context.Context) error {
	if _, err := s.Run(ctx, 0, process.Command{Path: "sbatch", Args: []string{"--version"}}); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	output, err := s.Run(limited, 0, process.Command{Path: "munge", Args: []string{"--no-input"}})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fault.Fail(results.ReasonSubmitHost, "submit", "munged gave no answer")
	case err == nil && output.Code != 0:
		return fault.Fail(results.ReasonSubmitHost, "submit", "munged is down: "+output.Complaint())
	}
	return nil // a site without the munge command authenticates in another way
}

// A receipt is a whole line, so that digits in a wrapper's banner are never taken for one.
var (
	spelledReceipt  = regexp.MustCompile(`(?m)^Submitted batch job (\d+)(?: on cluster ([\w.-]+))?\s*$`)
	parsableReceipt = regexp.MustCompile(`(?m)^(\d+)(?:;([\w.-]+))?\s*$`)
)

func (s slurm) Submit(ctx context.Context, submission Submission) (Receipt, error) {
	output, err := s.run(ctx, sbatchCalls, process.Command{Path: "sbatch", Args: s.sbatchArgs(submission), Stdin: submission.Script})
	if err == nil && output.Code == 0 {
		for _, form := range []*regexp.Regexp{spelledReceipt, parsableReceipt} {
			if found := form.FindAllStringSubmatch(output.Stdout, 2); len(found) == 1 {
				return Receipt{ID: found[0][1], Cluster: found[0][2]}, nil
			}
		}
		return Receipt{}, nil // accepted; its name will find it
	}
	failure := slurmFault("sbatch", "submit", output, err)
	unanswered := failure.Status == results.Fail && failure.Reason == results.ReasonController && !neverSent.MatchString(output.Stderr)
	switch {
	case unanswered, errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled), output.WasKilled(),
		spelledReceipt.MatchString(output.Stdout), parsableReceipt.MatchString(output.Stdout):
		return Receipt{}, errors.Join(failure, ErrUncertain)
	case err != nil || failure.Status == results.Fail:
		return Receipt{}, failure
	case strings.Contains(output.Stderr, "Access denied to requested reservation"):
		return Receipt{}, fault.Fail(results.ReasonRejected, "submit", fmt.Sprintf(
			"the reservation %s does not admit this account; as root, run: scontrol update ReservationName=%[1]s Users+=%s", submission.Reservation, cmp.Or(os.Getenv("USER"), strconv.Itoa(os.Getuid()))))
	case strings.Contains(output.Stderr, "Requested reservation is invalid"):
		return Receipt{}, fault.Fail(results.ReasonRejected, "submit", "there is no reservation "+submission.Reservation+"; see scontrol show reservation")
	case queueClosed.MatchString(output.Stderr):
		return Receipt{}, fault.Fail(results.ReasonClosed, "submit", failure.Message)
	case strings.Contains(output.Stderr, "maintenance reservation"):
		return Receipt{}, fault.Fail(results.ReasonMaintenance, "submit", failure.Message)
	}
	return Receipt{}, fault.Fail(results.ReasonRejected, "submit", failure.Message)
}

func (s slurm) Cancel(ctx context.Context, jobs []Job) error {
	_, err := s.command(ctx, len(jobs), "cancel", "scancel", idsOf(jobs)...)
	return err
}

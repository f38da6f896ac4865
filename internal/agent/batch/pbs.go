package batch

import (
	"context"

	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// pbsNodeFile drops the domains that the node file has, because pbsnodes leaves them out.
var pbsNodeFile = nodeFile{nameField: "$1"}

var pbsDialect = Dialect{
	Name: "pbs",
	Open: openPBS,

	Client:   "pbsnodes",
	Install:  Install{Submit: "qsub", Folders: []string{"/opt/pbs/bin"}, Modules: []string{"pbs"}},
	Disturbs: pbsFamilyDisturbs,

	ReadArgs:       readPBSArgs,
	LowestPriority: []string{"-p", "-1024"},
	SubmitLimit:    []string{"Maximum number of jobs", "would exceed"},

	Node:         pbsNodeFile.node(),
	Rank:         launchedRank,
	Nodes:        pbsNodeFile.hosts(),
	Launch:       launchOnPBS,
	Blame:        blameLaunched,
	MPILauncher:  pbsFamilyMPILauncher,
	MPISetup:     pbsMPISetup,
	PairLauncher: mpirunOnPair,
	Drain:        drainOnPBS,

	HasReservations: true,

	HasController: true,
	Gauges:        results.Entries[results.Unit]{{Name: "backlog", Value: results.Count}},
	Costs:         Costs{Jobs: 2, Machine: 3, Reservations: 1, Load: 1},
}

// pbsRemoteShell starts a command on $node. It looks that up in the node file, whose names are the only ones that pbs_tmrsh knows.
const pbsRemoteShell = `pbs_tmrsh "$(awk -F. -v node="${node%%.*}" '$1 == node { print; exit }' "$PBS_NODEFILE")"`

func launchOnPBS(nodes int, command string) string {
	return launchOnEach(pbsNodeFile.hosts(), pbsRemoteShell, nodes, command)
}

// pbsMPISetup is for an Open MPI that was built without PBS's task manager, and would use ssh, which many sites forbid between
// nodes. It gives a shell's command line to what stands in for ssh, and pbs_tmrsh takes only a program.
// Its daemons must stay attached, because PBS kills whatever a task leaves behind.
var pbsMPISetup = `printf '%s\n' 'node=$1; shift' ` +
	process.Quote(`exec `+pbsRemoteShell+` /usr/bin/env "PATH=$PATH" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" /bin/sh -c "$*"`) + ` >"$folder/rsh"
export OMPI_MCA_plm_rsh_agent="${OMPI_MCA_plm_rsh_agent:-/bin/sh $folder/rsh}"
export PRTE_MCA_plm_ssh_agent="${PRTE_MCA_plm_ssh_agent:-/bin/sh $folder/rsh}"
export OMPI_MCA_plm_rsh_no_tree_spawn=1 OMPI_MCA_orte_leave_session_attached=1
export PRTE_MCA_plm_ssh_no_tree_spawn=1 PRTE_MCA_prte_leave_session_attached=1
`

func drainOnPBS(_, nodes, reason string) string {
	return "pbsnodes -o -C " + process.Quote(reason) + " " + eachQuoted("", nodes)
}

// pbs is OpenPBS, and PBS Professional from release 18, the first whose qstat has -E.
type pbs struct{ client }

func openPBS(host Host) Scheduler {
	return pbs{client: client{Host: host, symptoms: pbsSymptoms, exitsWithErrno: true}}
}

func (p pbs) Ready(ctx context.Context) error {
	return refuseOtherSystem(ctx, p.client, "torque", "Version: ")
}

func (p pbs) Submit(ctx context.Context, submission Submission) (Receipt, error) {
	parsed, err := readPBSArgs(submission.Request)
	if err == nil && parsed.Reservation != "" && !reservationQueue.MatchString(parsed.Reservation) {
		parsed.Reservation, err = reservationID(ctx, p, parsed.Reservation)
	}
	if err != nil {
		return Receipt{}, err
	}
	submission.Request = parsed.Request
	args, job := pbsQsubArgs(submission)
	return submitPBSFamily(ctx, p.client, args, submission.Script, job)
}

// Cancel may need force, with which the server drops a job whose first node is down.
func (p pbs) Cancel(ctx context.Context, jobs []Job) error {
	return cancelPBSFamily(ctx, p.client, p, jobs, "-W", "force")
}

func (p pbs) Load(ctx context.Context) (Load, error) { return loadPBSFamily(ctx, p.client) }

// CompleteNeeds has nothing to add, as qstat gives all of a job's needs.
func (pbs) CompleteNeeds(context.Context, []Job) error { return nil }

// Groups gives none, as PBS has no standard name for a switch.
func (pbs) Topology(context.Context, Machine) (Topology, error) { return Topology{}, nil }

package batch

import (
	"context"

	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// The node file names hosts with their domains, which pbsnodes leaves out.
const pbsNodeFile nodeFile = "$1"

// pbsFullName is $node as the node file has it, which is the only way that pbs_tmrsh knows it.
const pbsFullName = `"$(awk -F. -v node="${node%%.*}" '$1 == node { print; exit }' "$PBS_NODEFILE")"`

var pbsDialect = Dialect{
	Name:        "pbs",
	Open:        func(host Host) Scheduler { return pbs{client{Host: host, symptoms: pbsSymptoms, exitsWithErrno: true}} },
	Client:      "pbsnodes",
	Install:     Install{Submit: "qsub", Folders: []string{"/opt/pbs/bin"}, Modules: []string{"pbs"}},
	Disturbs:    pbsFamilyDisturbs,
	ReadArgs:    readPBSArgs,
	Node:        pbsNodeFile.node(),
	Rank:        launchedRank,
	Nodes:       pbsNodeFile.hosts(),
	MPILauncher: `mpirun --hostfile "$PBS_NODEFILE" --map-by ppr:1:node`,
	Launch: func(nodes int, command string) string {
		return launchOnEach(pbsNodeFile.hosts(), "pbs_tmrsh "+pbsFullName, nodes, command)
	},
	Blame: blameLaunched,
	Drain: func(_, nodes, reason string) string {
		return "pbsnodes -o -C " + process.Quote(reason) + " " + eachQuoted("", nodes)
	},
	SubmitLimit:     []string{"Maximum number of jobs", "would exceed"},
	HasReservations: true, HasController: true,
	Gauges: results.Entries[results.Unit]{{Name: "backlog", Value: results.Count}},
	Costs:  Costs{Jobs: 2, Machine: 3, Reservations: 1, Load: 1},
}

var pbsSymptoms = pbsFamilySymptoms(`pbs_iff|^auth: |(?i:munge)`, "pbs_iff must be setuid root, which no_new_privs and nosuid defeat, or munged must run")

// pbs is OpenPBS, and PBS Professional from release 18, the first whose qstat has -E.
type pbs struct{ client }

func (p pbs) Ready(ctx context.Context) error {
	return refuseSibling(ctx, p.client, "torque", "Version: ")
}

func (p pbs) Submit(ctx context.Context, submission Submission) (Receipt, error) {
	args, err := pbsQsubArgs(submission)
	if err != nil {
		return Receipt{}, err
	}
	return p.submit(ctx, process.Command{Path: "qsub", Args: args, Stdin: submission.Script}, pbsFamilyReceipt)
}

func (p pbs) Cancel(ctx context.Context, jobs []Job) error {
	return cancelPBSFamily(ctx, p.client, p, jobs)
}

func (p pbs) Load(ctx context.Context) (Load, error) { return loadPBSFamily(ctx, p.client) }

// CompleteNeeds has nothing to add, as qstat tells them all.
func (pbs) CompleteNeeds(context.Context, []Job) error { return nil }

// Groups gives none, as PBS has no standard name for a switch.
func (pbs) Groups(context.Context) ([]Group, error) { return nil, nil }

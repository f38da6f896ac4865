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

	ReadArgs:    readPBSArgs,
	SubmitLimit: []string{"Maximum number of jobs", "would exceed"},

	Node:        pbsNodeFile.node(),
	Rank:        launchedRank,
	Nodes:       pbsNodeFile.hosts(),
	Launch:      launchOnPBS,
	Blame:       blameLaunched,
	MPILauncher: pbsFamilyMPILauncher,
	Drain:       drainOnPBS,

	HasReservations: true,

	HasController: true,
	Gauges:        results.Entries[results.Unit]{{Name: "backlog", Value: results.Count}},
	Costs:         Costs{Jobs: 2, Machine: 3, Reservations: 1, Load: 1},
}

func launchOnPBS(nodes int, command string) string {
	// This is $node as the node file has it, which is the only name that pbs_tmrsh knows.
	const fullName = `"$(awk -F. -v node="${node%%.*}" '$1 == node { print; exit }' "$PBS_NODEFILE")"`
	return launchOnEach(pbsNodeFile.hosts(), "pbs_tmrsh "+fullName, nodes, command)
}

func drainOnPBS(_, nodes, reason string) string {
	return "pbsnodes -o -C " + process.Quote(reason) + " " + eachQuoted("", nodes)
}

var pbsSymptoms = pbsFamilySymptoms(
	`pbs_iff|^auth: |(?i:munge)`,
	"pbs_iff must be setuid root, which no_new_privs and nosuid defeat, or munged must run",
)

// pbs is OpenPBS, and PBS Professional from release 18, the first whose qstat has -E.
type pbs struct{ client }

func openPBS(host Host) Scheduler {
	return pbs{client: client{Host: host, symptoms: pbsSymptoms, exitsWithErrno: true}}
}

func (p pbs) Ready(ctx context.Context) error {
	return refuseOtherSystem(ctx, p.client, "torque", "Version: ")
}

func (p pbs) Submit(ctx context.Context, submission Submission) (Receipt, error) {
	args, err := pbsQsubArgs(submission)
	if err != nil {
		return Receipt{}, err
	}
	return submitPBSFamily(ctx, p.client, args, submission.Script)
}

func (p pbs) Cancel(ctx context.Context, jobs []Job) error {
	return cancelPBSFamily(ctx, p.client, p, jobs)
}

func (p pbs) Load(ctx context.Context) (Load, error) { return loadPBSFamily(ctx, p.client) }

// CompleteNeeds has nothing to add, as qstat gives all of a job's needs.
func (pbs) CompleteNeeds(context.Context, []Job) error { return nil }

// Groups gives none, as PBS has no standard name for a switch.
func (pbs) Topology(context.Context, Machine) (Topology, error) { return Topology{}, nil }

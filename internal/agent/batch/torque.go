package batch

import (
	"context"
	"fmt"

	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// torqueNodeFile keeps the domains, as pbsnodes does.
var torqueNodeFile = nodeFile{nameField: "$0"}

var torqueDialect = Dialect{
	Name: "torque",
	Open: openTorque,

	Client:   "pbsnodes",
	Install:  Install{Submit: "qsub", Folders: []string{"/opt/torque/bin"}, Modules: []string{"torque"}},
	Disturbs: pbsFamilyDisturbs,

	ReadArgs:       torqueGrammar.readArgs,
	LowestPriority: []string{"-p", "-1024"},
	SubmitLimit:    []string{"Maximum number of jobs"},

	Node:         torqueNodeFile.node(),
	Rank:         launchedRank,
	Nodes:        torqueNodeFile.hosts(),
	Launch:       launchOnTorque,
	Blame:        blameLaunched,
	MPILauncher:  pbsFamilyMPILauncher,
	PairLauncher: mpirunOnPair,
	Drain:        drainOnTorque,

	MayPack: true, // Maui and Moab do, unless JOBNODEMATCHPOLICY is EXACTNODE

	HasController: true,
	Gauges:        results.Entries[results.Unit]{{Name: "backlog", Value: results.Count}},
	Costs:         Costs{Jobs: 2, Machine: 3, Load: 1},
}

// launchOnTorque has one pbsdsh start every node's part. Only the first node has the node file,
// so each part gets the list of hosts as $0, and picks its own name from that.
func launchOnTorque(nodes int, command string) string {
	if nodes == 1 {
		return command
	}
	part := fmt.Sprintf(`export HPCANARY_RANK="$PBS_NODENUM" HPCANARY_NODE="$(set -- $0; shift "$PBS_NODENUM"; echo "$1")"
"$@" || echo "hpcanary: node $HPCANARY_NODE of %d ended with status $?"`, nodes)
	pbsdsh := "pbsdsh -u -o /bin/sh -c " + process.Quote(part) + ` "$*" ` + command
	return IfSpread(torqueNodeFile.hosts(), nodes, pbsdsh)
}

func drainOnTorque(_, nodes, reason string) string {
	return "pbsnodes -o -N " + process.Quote(reason) + " " + eachQuoted("", nodes)
}

// torque is the resource manager alone. It asks nothing of Maui, Moab or whichever scheduler is behind it.
type torque struct{ client }

func openTorque(host Host) Scheduler {
	return torque{client: client{Host: host, symptoms: torqueSymptoms, verdict: torqueFilterRefused, exitsWithErrno: true}}
}

func (t torque) Ready(ctx context.Context) error {
	return refuseOtherSystem(ctx, t.client, "pbs", "pbs_version")
}

func (t torque) Submit(ctx context.Context, submission Submission) (Receipt, error) {
	args, err := torqueQsubArgs(submission)
	if err != nil {
		return Receipt{}, err
	}
	return submitPBSFamily(ctx, t.client, args, submission.Script, demand{queue: submission.Queue})
}

func (t torque) Cancel(ctx context.Context, jobs []Job) error {
	return cancelPBSFamily(ctx, t.client, t, jobs)
}

func (t torque) Load(ctx context.Context) (Load, error) { return loadPBSFamily(ctx, t.client) }

// CompleteNeeds has nothing to add, as qstat gives all of a job's needs.
func (torque) CompleteNeeds(context.Context, []Job) error { return nil }

// Reservations gives none, as only the scheduler knows them.
func (torque) Reservations(context.Context) ([]Reservation, error) { return nil, nil }

// Groups gives none, as Torque knows nothing of the network.
func (torque) Topology(context.Context, Machine) (Topology, error) { return Topology{}, nil }

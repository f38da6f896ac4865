package batch

import (
	"context"
	"fmt"

	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

const torqueNodeFile nodeFile = "$0"

var torqueDialect = Dialect{
	Name: "torque",
	Open: func(host Host) Scheduler {
		return torque{client{Host: host, symptoms: torqueSymptoms, exitsWithErrno: true}}
	},
	Client:      "pbsnodes",
	Install:     Install{Submit: "qsub", Folders: []string{"/opt/torque/bin"}, Modules: []string{"torque"}},
	Disturbs:    pbsFamilyDisturbs,
	ReadArgs:    torqueGrammar.read,
	Node:        torqueNodeFile.node(),
	Rank:        launchedRank,
	Nodes:       torqueNodeFile.hosts(),
	MPILauncher: `mpirun --hostfile "$PBS_NODEFILE" --map-by ppr:1:node`,
	Launch:      launchOnTorque,
	Blame:       blameLaunched,
	Drain: func(_, nodes, reason string) string {
		return "pbsnodes -o -N " + process.Quote(reason) + " " + eachQuoted("", nodes)
	},
	SubmitLimit:   []string{"Maximum number of jobs"},
	MayPack:       true, // Maui and Moab do, unless JOBNODEMATCHPOLICY is EXACTNODE
	HasController: true,
	Gauges:        results.Entries[results.Unit]{{Name: "backlog", Value: results.Count}},
	Costs:         Costs{Jobs: 2, Machine: 3, Load: 1},
}

var torqueSymptoms = pbsFamilySymptoms(`\b15137\b|connect to trqauthd|trqauthd unable|Unable to authorize|cannot authenticate|(?i:munge)`,
	"trqauthd must run on this host, and the server must trust it")

// launchOnTorque has one pbsdsh start every part. Only the first node has the node file, so the others are told their names.
func launchOnTorque(nodes int, command string) string {
	if nodes == 1 {
		return command
	}
	part := fmt.Sprintf(`export HPCANARY_RANK="$PBS_NODENUM" HPCANARY_NODE="$(set -- $0; shift "$PBS_NODENUM"; echo "$1")"
"$@" || echo "hpcanary: node $HPCANARY_NODE of %d ended with status $?"`, nodes)
	return IfSpread(torqueNodeFile.hosts(), nodes, "pbsdsh -u -o /bin/sh -c "+process.Quote(part)+` "$*" `+command)
}

// torque is the resource manager alone: it asks nothing of Maui, Moab or whichever scheduler is behind it.
type torque struct{ client }

func (t torque) Ready(ctx context.Context) error {
	return refuseSibling(ctx, t.client, "pbs", "pbs_version")
}

func (t torque) Submit(ctx context.Context, submission Submission) (Receipt, error) {
	args, err := torqueQsubArgs(submission)
	if err != nil {
		return Receipt{}, err
	}
	return t.submit(ctx, process.Command{Path: "qsub", Args: args, Stdin: submission.Script}, pbsFamilyReceipt)
}

func (t torque) Cancel(ctx context.Context, jobs []Job) error {
	return cancelPBSFamily(ctx, t.client, t, jobs)
}

func (t torque) Load(ctx context.Context) (Load, error) { return loadPBSFamily(ctx, t.client) }

// CompleteNeeds has nothing to add, as qstat tells them all.
func (torque) CompleteNeeds(context.Context, []Job) error { return nil }

// Reservations gives none, as they are the scheduler's.
func (torque) Reservations(context.Context) ([]Reservation, error) { return nil, nil }

// Groups gives none, as Torque knows nothing of the network.
func (torque) Groups(context.Context) ([]Group, error) { return nil, nil }

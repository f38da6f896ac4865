package batch

import (
	"context"

	"hpcanary/internal/process"
)

// pbsAsked is the variable that tells a job the names under which its hosts were asked for, if they have domains.
const pbsAsked = "HPCANARY_HOSTS"

// The node file has a line for each process. It names hosts with their domains, which pbsnodes as a rule does not.
const (
	pbsNaming = `BEGIN { for (n = split(ENVIRON["` + pbsAsked + `"], asked, "+"); n; n--) { split(asked[n], part, "."); full[part[1]] = asked[n] } } ` +
		`{ name = ($1 in full) ? full[$1] : $1 } `
	pbsHosts     = `$(awk -F. '` + pbsNaming + `!seen[name]++ { printf "%s ", name }' "${PBS_NODEFILE:-/dev/null}")`
	pbsFirstHost = `$({ cat "${PBS_NODEFILE:-/dev/null}"; uname -n; } | awk -F. '` + pbsNaming + `NR == 1 { print name }')`
	pbsFullName  = `"$(awk -F. -v node="${node%%.*}" '$1 == node { print; exit }' "$PBS_NODEFILE")"`
)

var pbsDialect = Dialect{
	Name:        "pbs",
	Open:        func(host Host) Scheduler { return pbs{client{host, pbsSymptoms}} },
	Client:      "pbsnodes",
	Disturbs:    pbsFamilyDisturbs,
	ReadArgs:    readPBSArgs,
	Node:        "${HPCANARY_NODE:-" + pbsFirstHost + "}",
	Rank:        launchedRank,
	Nodes:       pbsHosts,
	MPILauncher: `mpirun --hostfile "$PBS_NODEFILE" --map-by ppr:1:node`,
	Launch: func(nodes int, command string) string {
		return launchOnEach(pbsHosts, "pbs_tmrsh "+pbsFullName, nodes, command)
	},
	Blame: blameLaunched,
	Drain: func(_, nodes, reason string) string {
		return "pbsnodes -o -C " + process.Quote(reason) + " " + eachQuoted("", nodes)
	},
	SubmitLimit:     []string{"Maximum number of jobs", "would exceed"},
	HasReservations: true, HasController: true,
	Gauges: []string{"backlog"},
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

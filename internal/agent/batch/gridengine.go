package batch

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// A host is in the file once for each of its queues.
const gridEngineHosts = `$(awk '!seen[$1]++ { printf "%s ", $1 }' "${PE_HOSTFILE:-/dev/null}")`

var gridEngineDialect = Dialect{
	Name:        "gridengine",
	Open:        func(host Host) Scheduler { return gridEngine{client{Host: host, symptoms: gridEngineSymptoms}} },
	Client:      "qhost",
	Install:     Install{Modules: []string{"sge"}, SearchedLast: true},
	Disturbs:    disturbsByPrefix("JOB_ID$", "SGE_TASK_", "SGE_DEBUG_LEVEL$", "PE_HOSTFILE$"),
	ReadArgs:    readGridEngineArgs,
	Node:        "${HPCANARY_NODE:-${HOSTNAME:-$(uname -n)}}",
	Rank:        launchedRank,
	Nodes:       gridEngineHosts,
	MPILauncher: "mpirun --map-by ppr:1:node",
	Launch: func(nodes int, command string) string {
		return launchOnEach(gridEngineHosts, `qrsh -inherit -nostdin -noshell "$node"`, nodes, command)
	},
	Blame:         blameLaunched,
	Drain:         func(_, nodes, _ string) string { return "qmod -d " + eachQuoted("*@", nodes) },
	SubmitLimit:   []string{"jobs are allowed per"},
	Entitlement:   gridEngineEntitlement,
	EndsLate:      true,
	NeedsParallel: true, HasReservations: true, HasController: true,
	Costs: Costs{Jobs: 1, Machine: 1, Reservations: 2, Load: 1},
}

var gridEngineSymptoms = []symptom{
	{pattern: regexp.MustCompile(`is (not a|no|neither) submit|(cell|SGE_ROOT) directory|set the environment variable SGE_ROOT|can't resolve user|act_qmaster`), reason: results.ReasonSubmitHost},
	{pattern: regexp.MustCompile(`(?i)access denied \(|(commlib|ssl) error.*(ssl|certificate)|\bmunge\b`), reason: results.ReasonSubmitHost, meaning: "the client and qmaster could not authenticate each other"},
	{pattern: regexp.MustCompile(`Connection refused|No route to host|can't connect to service`), reason: results.ReasonController},
	{pattern: regexp.MustCompile(`commlib error|unable to (send message to|contact) qmaster|failed receiving gdi request`), reason: results.ReasonController, unanswered: true},
}

type gridEngine struct{ client }

func (gridEngine) Ready(context.Context) error { return nil }

func (gridEngine) Groups(context.Context) ([]Group, error) { return nil, nil }

var gridEngineReceipt = regexp.MustCompile(`(?m)^(\d+)\s*$`)

func (g gridEngine) Submit(ctx context.Context, submission Submission) (Receipt, error) {
	return g.submit(ctx, process.Command{Path: "qsub", Args: g.qsubArgs(submission), Stdin: submission.Script}, gridEngineReceipt)
}

var gridEngineDeleted = regexp.MustCompile(`has deleted job|for deletion|already in deletion|does not exist`)

// Cancel counts a job that has just ended as cancelled, though qdel then exits with 1.
func (g gridEngine) Cancel(ctx context.Context, jobs []Job) error {
	output, err := g.run(ctx, 1, process.Command{Path: "qdel", Args: JobIDs(jobs)})
	if err == nil && len(gridEngineDeleted.FindAllString(output.Stdout, -1)) >= len(jobs) {
		return nil
	}
	_, err = g.answer("qdel", output, err)
	return err
}

func (g gridEngine) Load(ctx context.Context) (Load, error) {
	started := time.Now()
	_, err := askXML[struct{}](ctx, g, "job_info", "qstat", "-xml", "-g", "c")
	return Load{ResponseSeconds: units.Elapsed(time.Since(started))}, err
}

type gridEngineDocument interface {
	struct{} | qstatListing | qhostListing | qrstatListing
}

// askXML needs the root's name, because some failures come as another document and the status 0.
func askXML[T gridEngineDocument](ctx context.Context, g gridEngine, root, name string, args ...string) (document T, err error) {
	text, err := g.ask(ctx, 1, name, args...)
	if err != nil {
		return document, err
	}
	start := strings.Index(text, "<"+root) // a wrapper may print a banner first
	if start < 0 && strings.Contains(text, "<comunication_error") {
		return document, fault.Fail(results.ReasonController, "", name+" cannot reach qmaster")
	}
	decoder := xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(text[max(start, 0):], "?")))
	decoder.Strict = false
	if start < 0 {
		err = io.ErrUnexpectedEOF
	}
	err = errors.Join(err, decoder.Decode(&document))
	if err != nil {
		return document, UnreadableError(name, fmt.Sprint(text, " (", err, ")"))
	}
	return document, nil
}

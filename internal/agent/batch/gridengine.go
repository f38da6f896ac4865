package batch

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"strings"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// gridEngineHosts is shell text that lists each host once. The host file has a line for each of a host's queues.
const gridEngineHosts = `$(awk '!seen[$1]++ { printf "%s ", $1 }' "${PE_HOSTFILE:-/dev/null}")`

var gridEngineDialect = Dialect{
	Name: "gridengine",
	Open: openGridEngine,

	Client:      "qhost",
	Install:     Install{Modules: []string{"sge"}, SearchedLast: true},
	Disturbs:    disturbsByPrefix("JOB_ID$", "SGE_TASK_", "SGE_DEBUG_LEVEL$", "PE_HOSTFILE$"),
	Entitlement: gridEngineEntitlement,
	Records:     gridEngineRecords,

	ReadArgs:       readGridEngineArgs,
	LowestPriority: []string{"-p", "-1023"},
	SubmitLimit:    []string{"jobs are allowed per"},

	Node:         "${HPCANARY_NODE:-${HOSTNAME:-$(uname -n)}}",
	Rank:         launchedRank,
	Nodes:        gridEngineHosts,
	Launch:       launchOnGridEngine,
	Blame:        blameLaunched,
	MPILauncher:  "mpirun --map-by ppr:1:node",
	PairLauncher: mpirunOnPair,
	Drain:        func(_, nodes, _ string) string { return "qmod -d " + eachQuoted("*@", nodes) },

	EndsLate:        true,
	NeedsParallel:   true,
	HasReservations: true,

	HasController: true,
	Costs:         Costs{Jobs: 1, Machine: 1, Reservations: 2, Load: 1},
}

func launchOnGridEngine(nodes int, command string) string {
	return launchOnEach(gridEngineHosts, `qrsh -inherit -nostdin -noshell "$node"`, nodes, command)
}

// gridEngineSymptoms go by whole phrases, because qsub prints a site's verification script's refusal just as it does its own errors.
var gridEngineSymptoms = []symptom{
	{
		pattern: anyOf(
			`is (not a|no|neither) submit`, `(cell|SGE_ROOT) directory`, `set the environment variable SGE_ROOT`,
			`can't resolve user`, `act_qmaster`,
		),
		reason: results.ReasonSubmitHost,
	},
	{
		pattern: regexp.MustCompile(`(?i)access denied \((client|server)|(commlib|ssl) error.*(ssl|certificate)|\bmunge\b`),
		reason:  results.ReasonSubmitHost,
		meaning: "the client and qmaster could not authenticate each other",
	},
	{
		pattern: regexp.MustCompile(`commlib error: .*(Connection refused|No route to host|can't connect to service)`),
		reason:  results.ReasonController,
	},
	{
		pattern:   anyOf(`commlib error`, `unable to (send message to|contact) qmaster`, `failed receiving gdi request`),
		reason:    results.ReasonController,
		uncertain: true,
	},
}

type gridEngine struct{ client }

func openGridEngine(host Host) Scheduler {
	return gridEngine{client: client{Host: host, symptoms: gridEngineSymptoms}}
}

func (gridEngine) Ready(context.Context) error { return nil }

func (gridEngine) Topology(context.Context, Machine) (Topology, error) { return Topology{}, nil }

var gridEngineReceipt = regexp.MustCompile(`(?m)^(\d+)\s*$`)

// gridEngineQueueFull matches the refusals for max_jobs and max_u_jobs. Neither can be set to allow no job at all.
var gridEngineQueueFull = regexp.MustCompile(`jobs are allowed per (cluster|user)`)

func (g gridEngine) Submit(ctx context.Context, submission Submission) (_ Receipt, err error) {
	if submission.Reservation != "" && !gridEngineID.MatchString(submission.Reservation) {
		submission.Reservation, err = reservationID(ctx, g, submission.Reservation)
		if err != nil {
			return Receipt{}, err
		}
	}
	command := process.Command{Path: "qsub", Args: g.qsubArgs(submission), Stdin: submission.Script}
	receipt, err := g.submit(ctx, command, gridEngineReceipt)
	if isRefusal(err) && gridEngineQueueFull.MatchString(err.Error()) {
		return Receipt{}, queueFull(err)
	}
	return receipt, err
}

var gridEngineDeleted = anyOf(`has deleted job`, `for deletion`, `already in deletion`, `does not exist`)

// Cancel counts a job that has just ended as cancelled, though qdel then exits with 1.
func (g gridEngine) Cancel(ctx context.Context, jobs []Job) error {
	output, err := g.run(ctx, 1, process.Command{Path: "qdel", Args: JobIDs(jobs)})
	deleted := gridEngineDeleted.FindAllString(output.Stdout, -1)
	if err == nil && len(deleted) >= len(jobs) {
		return nil
	}
	_, err = g.stdoutOf("qdel", output, err)
	return err
}

// Load only times a cheap query, whose answer it does not need.
func (g gridEngine) Load(ctx context.Context) (Load, error) {
	started := time.Now()
	_, err := queryXML[struct{}](ctx, g, "job_info", "qstat", "-xml", "-g", "c")
	return Load{ResponseSeconds: units.Elapsed(time.Since(started))}, err
}

type gridEngineDocument interface {
	struct{} | qstatListing | qhostListing | qrstatListing
}

// queryXML runs a command and decodes its output. It needs the name of the document's root,
// because some failures come as another document, with the status 0.
func queryXML[T gridEngineDocument](ctx context.Context, g gridEngine, root, name string, args ...string) (T, error) {
	var document T
	text, err := g.query(ctx, 1, name, args...)
	if err != nil {
		return document, err
	}
	start := strings.Index(text, "<"+root) // a wrapper may print a banner first
	var rootErr error
	if start < 0 {
		if strings.Contains(text, "<comunication_error") {
			return document, fault.Fail(results.ReasonController, "", name+" cannot reach qmaster")
		}
		rootErr = io.ErrUnexpectedEOF
		start = 0
	}
	validText := strings.ToValidUTF8(text[start:], "?")
	decoder := xml.NewDecoder(strings.NewReader(validText))
	decoder.Strict = false
	err = errors.Join(rootErr, decoder.Decode(&document))
	if err != nil {
		return document, UnreadableError(name, text+" ("+err.Error()+")")
	}
	return document, nil
}

// namedValue is an XML element with a name attribute.
type namedValue struct {
	Name  string `xml:"name,attr"`
	Value string `xml:",chardata"`
}

func valueOf(values []namedValue, name string) string {
	for _, value := range values {
		if value.Name == name {
			return strings.TrimSpace(value.Value)
		}
	}
	return ""
}

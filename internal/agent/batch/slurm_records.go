package batch

import (
	"cmp"
	"context"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/ledger"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// sacctFields have no name, path or comment. Only Slurm 23.02 and later know FailedNode, which may follow them.
const sacctFields = "JobID,UID,State,Submit,Start,End,NodeList"

// The columns of sacctFields.
const (
	sacctID = iota
	sacctUID
	sacctState
	sacctSubmit
	sacctStart
	sacctEnd
	sacctNodes
	sacctFailedNode
)

// slurmDatabase asks slurmdbd.
type slurmDatabase struct{ client }

func slurmRecords(ctx context.Context, host Host, query ledger.Query) (answer ledger.Answer, err error) {
	database := slurmDatabase{client{Host: host}}
	seesAll := false
	if query.ChecksAccess {
		seesAll, err = database.showsAllJobs(ctx)
	}
	if err != nil {
		return answer, err
	}
	listing, err := database.listJobs(ctx, query.Span)
	if err == nil {
		answer, err = parseSacct(listing, query, strconv.Itoa(os.Getuid()))
	}
	if err != nil {
		return ledger.Answer{}, cannotRead(err)
	}
	answer.SeesAll = seesAll
	answer.Nodes, answer.Drains = parseEvents(database.listEvents(ctx, query.Span), query.Span)
	return answer, nil
}

func (d slurmDatabase) ask(ctx context.Context, name string, args ...string) (string, error) {
	output, err := d.run(ctx, 0, process.Command{Path: name, Args: args, Env: []string{"TZ=UTC", "SLURM_TIME_FORMAT=%s"}})
	// These clients can report that the query failed, and still exit with 0.
	if err == nil && strings.Contains(output.Stderr, name+": error: ") && strings.TrimSpace(output.Stdout) == "" {
		output.Code = 1
	}
	return d.stdoutOf(name, output, err)
}

var databasePrivacy = regexp.MustCompile(`(?s)SlurmDBD configuration:.*?\nPrivateData\s*=([^\n]*)`)

// showsAllJobs gives an error if it is known not to, and only false if that cannot be found out.
func (d slurmDatabase) showsAllJobs(ctx context.Context) (bool, error) {
	const hidden = "slurmdbd hides other users' jobs from this account (PrivateData=jobs)"
	settings, _ := d.ask(ctx, "sacctmgr", "show", "configuration")
	private := databasePrivacy.FindStringSubmatch(settings)
	if private == nil || !strings.Contains(private[1], "job") {
		return private != nil, nil
	}
	level, _ := d.ask(ctx, "sacctmgr", "--noheader", "--parsable2", "show", "user", "name="+d.User, "format=AdminLevel")
	if hasWord(level, "Operator") || hasWord(level, "Administrator") {
		return true, nil
	}
	return false, fault.Unknown(results.ReasonRecords, "", hidden)
}

func sacctTime(moment int64) string { return ledger.Time(moment).Format("2006-01-02T15:04:05") }

// listJobs lists every run that was running in the span. Without --duplicates, a requeue would hide the run that failed.
func (d slurmDatabase) listJobs(ctx context.Context, span ledger.Span) (string, error) {
	fields := sacctFields
	if known, _ := d.ask(ctx, "sacct", "--helpformat"); hasWord(known, "FailedNode") {
		fields += ",FailedNode"
	}
	args := []string{
		"--allusers", "--allocations", "--duplicates", "--noheader", "--parsable2", "--state=RUNNING",
		"--starttime=" + sacctTime(span.From-1), "--endtime=" + sacctTime(span.To), "--format=" + fields,
	}
	if d.Cluster != "" {
		return d.ask(ctx, "sacct", append(args, "--clusters="+d.Cluster)...)
	}
	return d.ask(ctx, "sacct", append(args, "--local")...)
}

func parseSacct(listing string, query ledger.Query, ownUID string) (reading ledger.Answer, _ error) {
	var all, ofUsers []ledger.Job
	for row := range strings.Lines(listing) {
		fields := strings.Split(strings.TrimSpace(row), "|")
		if len(fields) < 3 {
			continue // a wrapper's banner
		}
		if len(fields) <= sacctNodes || len(fields) > sacctFailedNode+1 || !isSlurmMoment(fields[sacctStart], fields[sacctEnd]) {
			return reading, UnreadableError("sacct", row)
		}
		job, hasRun := sacctJob(fields, query)
		// A job that ends at once is root's for a few seconds. If it is a canary, it must not clear the node that it was sent to.
		mayBeMisowned := fields[sacctUID] == "0" && job.End < query.To && time.Since(ledger.Time(job.End)).Abs() < time.Minute
		if !hasRun || mayBeMisowned {
			continue
		}
		all = append(all, job)
		if fields[sacctUID] == ownUID {
			reading.OwnJobs = append(reading.OwnJobs, job.ID)
			continue
		}
		ofUsers = append(ofUsers, job)
		if query.Holds(job.End) && fields[sacctState] != "RESIZING" { // a job that was resized goes on in another record
			reading.Jobs = append(reading.Jobs, job)
		}
	}
	reading.Busy = ledger.BusyMinutes(all, query.Span)
	reading.UsersBusy = ledger.BusyMinutes(ofUsers, query.Span)
	return reading, nil
}

var slurmMoment = wholly(`\d{9,10}`, "Unknown", "None")

func isSlurmMoment(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !slurmMoment.MatchString(text) })
}

// sacctJob gives a job that is still running the end of the query.
func sacctJob(fields []string, query ledger.Query) (_ ledger.Job, hasRun bool) {
	word, _, _ := strings.Cut(fields[sacctState], " ") // as in CANCELLED by 0
	job := ledger.Job{
		ID:     fields[sacctID],
		Submit: int64(leadingNumber(fields[sacctSubmit])),
		Start:  int64(leadingNumber(fields[sacctStart])),
		End:    cmp.Or(int64(leadingNumber(fields[sacctEnd])), query.To),
		User:   ledger.HashUser(query.Salt, fields[sacctUID]),
		State:  ledger.State(strings.ToLower(word)),
	}
	if !slices.Contains(ledger.States(), job.State) {
		job.State = ledger.Other
	}
	if len(fields) > sacctFailedNode {
		job.FailedNode = fields[sacctFailedNode]
	}
	if job.Start == 0 || fields[sacctNodes] == "None assigned" {
		return job, false
	}
	job.Start = min(job.Start, job.End)
	return withNodes(job, fields[sacctNodes])
}

// listEvents gives nothing where the site hides them.
func (d slurmDatabase) listEvents(ctx context.Context, span ledger.Span) string {
	args := []string{
		"--noheader", "--parsable2", "show", "event", "Start=" + sacctTime(span.From), "End=" + sacctTime(span.To),
		"format=NodeName,Start,End,State,ClusterNodes,Reason",
	}
	if d.Cluster != "" {
		args = append(args, "Clusters="+d.Cluster)
	}
	listing, _ := d.ask(ctx, "sacctmgr", args...)
	return listing
}

// parseEvents reads the events of the nodes, and those of the cluster, which list its nodes.
func parseEvents(listing string, span ledger.Span) (nodes string, drains []ledger.Drain) {
	const name, start, end, state, clusterNodes, reason, columns = 0, 1, 2, 3, 4, 5, 6
	var all []string
	for row := range strings.Lines(listing) {
		fields := strings.SplitN(strings.TrimSpace(row), "|", columns)
		if len(fields) < columns || !isSlurmMoment(fields[start], fields[end]) {
			continue // more of a reason, or a banner
		}
		if fields[name] == "" {
			listed, _ := hostlist.Expand(fields[clusterNodes]) // a cluster may have no nodes yet
			all = append(all, listed...)
			continue
		}
		nodeState := slurmNodeState(strings.ToLower(fields[state]))
		drain := ledger.Drain{
			Nodes:     fields[name],
			State:     string(nodeState),
			Reason:    plaintext.Line(fields[reason], ledger.LongestReason),
			IsPlanned: nodeState == NodeMaintenance,
		}
		drain.From = int64(leadingNumber(fields[start]))
		drain.To = min(cmp.Or(int64(leadingNumber(fields[end])), span.To), span.To)
		if nodeState.IsOut() && drain.From > 0 && drain.From <= drain.To {
			drains = append(drains, drain)
		}
	}
	return hostlist.Fold(all), ledger.FoldDrains(drains)
}

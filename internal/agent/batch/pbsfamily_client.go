package batch

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// The pbsfamily files hold what PBS and Torque have kept from their common ancestor.

var pbsFamilyDisturbs = disturbsByPrefix("PBS_(DPREFIX|JOBID|NODEFILE|NODENUM|ENVIRONMENT)$", "PBS_O_", "PBS_QSTAT_", "PBSDEBUG$")

// pbsFamilySymptoms puts a system's own words for a failed authentication in their place.
// A client exits with its error number modulo 256, which often looks like death by a signal,
// so a refusal has to be known by its words.
func pbsFamilySymptoms(unauthenticated, remedy string) []symptom {
	return []symptom{
		{pattern: regexp.MustCompile(`(?m)^(Connection refused|No route to host)|errno=(111|113)\b`), reason: results.ReasonController},
		{
			pattern: regexp.MustCompile(`(?m)errno=15007\b|^No Permission|(Invalid|Expired) credential|` + unauthenticated), reason: results.ReasonSubmitHost,
			meaning: "authentication failure between this host's client and the server (" + remedy + ")",
		},
		{pattern: regexp.MustCompile(`(?i)pbsconf error|No default server name|server_name file|(cannot|can not) resolve|unknown host|cannot open shared object`), reason: results.ReasonSubmitHost},
		{pattern: regexp.MustCompile(`(?i)(cannot|couldn't) connect to`), reason: results.ReasonController},
		{
			pattern: regexp.MustCompile(`(?i)End of File|Premature end|protocol (error|failure)|Communication failure|timed? ?out|Connection reset|Broken pipe|` +
				`socket|Error \(\d+\) submitting|server (is )?(too )?(busy|shutting down)|Request not allowed: Server`),
			reason: results.ReasonController, unanswered: true,
		},
		{pattern: regexp.MustCompile(`Queue is not enabled`), reason: results.ReasonClosed},
		{pattern: regexp.MustCompile(`illegal -N value`), reason: results.ReasonRejected, meaning: "this release takes job names of only 15 characters, and is too old for a canary"},
		{pattern: regexp.MustCompile(`(?m)^qsub: `), reason: results.ReasonRejected},
	}
}

var (
	pbsFamilyReceipt = regexp.MustCompile(`(?m)^(\d+(?:\.[A-Za-z0-9][\w.-]*)?)\s*$`)
	jobIsOver        = regexp.MustCompile(`Unknown Job Id|Job has finished|not configured to maintain job history|nonexistent job id`)
)

// The statuses of a client that was asked about a job that is over.
const statusFinished, statusUnknownJob = 35, 153

// askPBSFamily forgives only complaints that a job is over. It reads them all, since the status
// tells of the last alone, and some clients complain and then exit with 0.
func askPBSFamily(ctx context.Context, c client, calls int, name string, args ...string) (text string, someOver bool, err error) {
	output, err := c.run(ctx, calls, process.Command{Path: name, Args: args})
	failed := false
	for line := range strings.Lines(output.Stderr) {
		if jobIsOver.MatchString(line) {
			someOver = true
		} else if speaker, _, found := strings.Cut(line, ": "); found && (speaker == name || strings.HasSuffix(speaker, "/"+name)) || strings.Contains(line, "connect to") {
			failed = true
		}
	}
	if failed {
		output.Code = max(output.Code, 1)
	} else if someOver && (output.Code == statusFinished || output.Code == statusUnknownJob) {
		output.Code = 0
	}
	text, err = c.answer(name, output, err)
	return text, someOver, err
}

// askStanzas is for a query that always has an answer.
func askStanzas(ctx context.Context, c client, heading, name string, args ...string) ([]stanza, error) {
	text, _, err := askPBSFamily(ctx, c, 1, name, args...)
	if err != nil {
		return nil, err
	}
	stanzas := readStanzas(text, heading)
	if len(stanzas) == 0 {
		return nil, UnreadableError(name, text)
	}
	return stanzas, nil
}

// cancelPBSFamily looks again after a failure that a job on its way out would cause.
func cancelPBSFamily(ctx context.Context, c client, system System, jobs []Job) error {
	_, _, err := askPBSFamily(ctx, c, len(jobs), "qdel", JobIDs(jobs)...)
	if err == nil || !strings.Contains(err.Error(), "invalid for state") {
		return err
	}
	left, lookErr := system.Jobs(ctx, nil)
	if lookErr != nil || slices.ContainsFunc(left, func(job Job) bool { return !job.State.Ended() && job.Native != "E" && hasJobNamed(jobs, job.Name) }) {
		return err
	}
	return nil
}

func hasJobNamed(jobs []Job, name string) bool {
	return slices.ContainsFunc(jobs, func(job Job) bool { return job.Name == name })
}

var queuedCount = regexp.MustCompile(`Queued:(\d+)`)

func loadPBSFamily(ctx context.Context, c client) (Load, error) {
	started := time.Now()
	servers, err := askStanzas(ctx, c, "Server: ", "qstat", "-B", "-f")
	if err != nil {
		return Load{}, err
	}
	load := Load{ResponseSeconds: units.Elapsed(time.Since(started))}
	if match := queuedCount.FindStringSubmatch(servers[0].get("state_count")); match != nil {
		load.Gauges.Set("backlog", float64(leadingNumber(match[1])))
	}
	return load, nil
}

// refuseSibling tells the two systems apart, as their commands have the same names and other meanings.
func refuseSibling(ctx context.Context, c client, sibling, itsVersionStarts string) error {
	output, err := c.run(ctx, 0, process.Command{Path: "qstat", Args: []string{"--version"}})
	if err == nil && strings.Contains("\n"+output.Stdout+"\n"+output.Stderr, "\n"+itsVersionStarts) {
		return fault.Unknown(results.ReasonAgent, "submit", "the qstat on this host is another system's; give the cluster batch: "+sibling)
	}
	return err
}

package batch

import (
	"regexp"

	"hpcanary/results"
)

// pbsHookRefused is the exit status of a qsub that a site's hook has turned down. What it prints is then the site's own text.
const pbsHookRefused = 15136 % 256

var pbsSymptoms = append(
	[]symptom{{exitCode: pbsHookRefused, pattern: regexp.MustCompile(`(?m)^qsub: `), reason: results.ReasonRejected}},
	pbsFamilySymptoms(
		`pbs_iff|^auth: |(?i:munge)`,
		"pbs_iff must be setuid root, which no_new_privs and nosuid defeat, or munged must run",
	)...,
)

var torqueSymptoms = pbsFamilySymptoms(
	`\b15137\b|connect to trqauthd|trqauthd unable|Unable to authorize|cannot authenticate|(?i:munge)`,
	"trqauthd must run on this host, and the server must trust it",
)

// torqueFilterRefused is the line that qsub adds to whatever a site's submit filter has printed.
var torqueFilterRefused = regexp.MustCompile(`(?m)^qsub: Your job has been administratively rejected.*$`)

// pbsFamilySymptoms takes one system's own pattern for a failed authentication, and the fix for that.
// A client exits with its error number modulo 256, which often looks like death by a signal,
// so a refusal has to be known by its words. An error of qsub's that is not listed here is a refusal of the job.
func pbsFamilySymptoms(authPattern, authFix string) []symptom {
	return []symptom{
		{
			pattern: anyOf(`(?m)^(Connection refused|No route to host)`, `errno=(111|113)\b`),
			reason:  results.ReasonController,
		},
		{
			pattern: regexp.MustCompile(`(?m)errno=15007\b|^No Permission|(Invalid|Expired) credential|` + authPattern),
			reason:  results.ReasonSubmitHost,
			meaning: "authentication failure between this host's client and the server (" + authFix + ")",
		},
		{
			pattern: anyOf(
				`(?i)pbsconf error`, `No default server name`, `No server specified`, `server_name file`, `(?i)(cannot|can not) resolve`,
				`(?i)unknown host`, `cannot open shared object`, `cannot get full local host name`, `unable to \w+ security library`,
				`could not create/open tmp file`, `error writing copy of script`, `does not have loopback interface`,
			),
			reason: results.ReasonSubmitHost,
		},
		// The server could not be reached, or is broken inside, and has taken no job.
		{
			pattern: anyOf(
				`(?i)(cannot|couldn't) connect to`, `PBS server internal error`, `System error`, `Failed to save job`,
				`Unable to (open|write) script file`, `Server connection table full`, `No free connections`,
				`Job with requested ID already exists`, `PBS license is invalid`, `Floating License unavailable`,
			),
			reason: results.ReasonController,
		},
		// The call broke off, so the server may have carried it out.
		{
			pattern: anyOf(
				`(?i)End of File`, `Premature end`, `(?i)protocol (error|failure)`, `Communication failure`, `(?i)connection .*timed out`,
				`(?i)\(Time out`, `Connection reset`, `Broken pipe`, `socket_\w+`, `(?i)(read|write|open) (on |to |from )?socket`,
				`Error \(\d+\) submitting`, `(?i)server (is )?(too |currently too )?(busy|shutting down)`, `Request not allowed: Server`,
			),
			reason:    results.ReasonController,
			uncertain: true,
		},
		{
			pattern: regexp.MustCompile(`Queue is not enabled`),
			reason:  results.ReasonClosed,
		},
		{
			pattern: regexp.MustCompile(`illegal -N value`),
			reason:  results.ReasonRejected,
			meaning: "this release takes job names of only 15 characters, and is too old for a canary",
		},
		{
			pattern: regexp.MustCompile(`(?m)^qsub: `),
			reason:  results.ReasonRejected,
		},
	}
}

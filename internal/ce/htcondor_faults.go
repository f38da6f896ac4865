package ce

import (
	"context"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// These match what the clients print on standard error.
var (
	// commitRefused is followed by the site's own words, which may be anything.
	commitRefused = regexp.MustCompile(`Failed to commit.*\nERROR: `)
	badSubmitFile = regexp.MustCompile(`Parse error in expression|Failed to parse command file`)
	notAuthorised = regexp.MustCompile(`DENIED|(?i:not authorized)|(?m:^Permission denied to)`)
	notReached    = regexp.MustCompile(`Can't find address|Couldn't contact|couldn't locate|no record of|` +
		`[Uu]nknown host|Failed to (connect|fetch ads)|CEDAR:|SECMAN:`)
)

func isContextEnd(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// diagnoseSubmit says why condor_submit failed. It is sure that there is no job
// only if the schedd refused to commit the job, or the submit never got that far.
func (h htcondor) diagnoseSubmit(ctx context.Context, output process.Output, err error) error {
	complaint := "condor_submit: " + output.Complaint()
	ranToEnd := err == nil && !output.WasKilled()
	switch {
	case ranToEnd && commitRefused.MatchString(output.Stderr):
		return fault.Fail(results.ReasonRejected, "", complaint)
	case ranToEnd && badSubmitFile.MatchString(output.Stderr):
		return fault.Unknown(results.ReasonProber, "", complaint+"; mend the check's args")
	}
	commitUnanswered := strings.Contains(output.Stderr, "Failed to commit")
	spoolFailed := strings.Contains(output.Stderr, "Failed to spool")
	failure := h.diagnose(ctx, "condor_submit", output, err)
	if failure.Reason == results.ReasonProtocol { // the CE was reached, so the failure is the submit's own
		reason := results.ReasonRejected
		switch {
		case commitUnanswered:
			reason = results.ReasonController
		case spoolFailed:
			reason = results.ReasonIOError
		case strings.Contains(output.Stderr, "MAX_JOBS_SUBMITTED"):
			reason = results.ReasonClosed
		}
		failure = fault.Fail(reason, "", complaint)
	}
	wasCutShort := isContextEnd(err) || output.WasKilled()
	reachedCommit := commitUnanswered || spoolFailed || htcondorReceipt.MatchString(output.Stdout)
	if wasCutShort || reachedCommit {
		return errors.Join(failure, batch.ErrUncertain)
	}
	return failure
}

// diagnose says why a client failed. A failure that is not about reaching the CE or logging in is unknown.
func (h htcondor) diagnose(ctx context.Context, name string, output process.Output, err error) *fault.Error {
	const cannotExecute, notFound = 126, 127 // a shell's exit statuses
	complaint := name + ": " + output.Complaint()
	switch {
	case isContextEnd(err):
		return fault.Network(ctx, err, "", h.Address)
	case err != nil:
		return fault.From(err)
	case output.Code == cannotExecute, output.Code == notFound, output.WasKilled():
		return fault.Unknown(results.ReasonProber, "", complaint)
	case strings.Contains(output.Stderr, "AUTHENTICATE:"):
		pingSchedd := []string{"-pool", h.Address, "-name", h.Schedd, "-type", "schedd", "WRITE"}
		return h.whyNoLogin(ctx, complaint, pingSchedd)
	case notAuthorised.MatchString(output.Stderr):
		return h.refusedToken(complaint)
	case notReached.MatchString(output.Stderr):
		return h.whyUnreached(ctx, complaint)
	}
	return fault.Unknown(results.ReasonProtocol, "", complaint)
}

func (h htcondor) refusedToken(complaint string) *fault.Error {
	message := h.Address + " does not accept our token; check its audience, and that the site maps its subject; " + complaint
	return fault.Fail(results.ReasonAuth, "", message)
}

// certificateFlaw has a group in each alternative, for the words to quote.
var certificateFlaw = regexp.MustCompile(`(?m) err \d+:(.+)$` +
	`|(Certificate common name .* does not match host .+)$` +
	`|(Error on check of peer certificate)`)

// whyNoLogin logs in again with a trace. Only that tells a certificate that we refuse from a token that the CE refuses.
func (h htcondor) whyNoLogin(ctx context.Context, complaint string, pingArgs []string) *fault.Error {
	ping := process.Command{
		Path: "condor_ping",
		Args: append([]string{"-debug"}, pingArgs...),
		Env:  []string{"_CONDOR_TOOL_DEBUG=D_SECURITY"},
	}
	trace, _ := h.run(ctx, ping) // without a trace, the first failure stands
	match := certificateFlaw.FindStringSubmatch(trace.Stderr)
	if match == nil {
		return h.refusedToken(complaint)
	}
	flaw := plaintext.Quote(strings.Join(match[1:], ""))
	message := h.Address + " shows a certificate that cannot be trusted: " + flaw + "; if it is sound, name its authority as ca"
	return fault.Fail(results.ReasonTLS, "", message)
}

// whyUnreached pings the collector itself, because the clients say the same of a refused token, a dead collector and a dead schedd.
func (h htcondor) whyUnreached(ctx context.Context, complaint string) *fault.Error {
	const mostPinged = 4
	host, port, _ := net.SplitHostPort(h.Address) // the config has checked it
	// condor_ping takes an address, and no name.
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return fault.Network(ctx, err, "", host)
	}
	var output process.Output
	for _, address := range addresses[:min(len(addresses), mostPinged)] {
		collector := "<" + net.JoinHostPort(address, port) + "?alias=" + host + ">"
		pingArgs := []string{"-verbose", "-address", collector, "READ"}
		output, err = h.run(ctx, process.Command{Path: "condor_ping", Args: pingArgs})
		if err != nil {
			return h.diagnose(ctx, "condor_ping", output, err)
		}
		answer := output.Stdout + output.Stderr
		switch {
		case strings.Contains(answer, "AUTHENTICATE:"), strings.Contains(answer, "DENIED"):
			return h.whyNoLogin(ctx, "condor_ping: "+plaintext.Quote(answer), pingArgs)
		case output.Code == 0 && !strings.Contains(answer, "failed"):
			return h.whyNoSchedd(ctx, complaint)
		}
	}
	message := "the collector at " + h.Address + " is down or cut off; condor_ping: " + output.Complaint()
	return fault.Fail(results.ReasonUnreachable, "", message)
}

// whyNoSchedd is for a collector that answers. If that lists only other schedds, the name in the config may be wrong.
// That is not certain, because a schedd that stops is taken off the list too.
func (h htcondor) whyNoSchedd(ctx context.Context, complaint string) *fault.Error {
	listSchedds := process.Command{Path: "condor_status", Args: []string{"-pool", h.Address, "-schedd", "-af", "Name"}}
	output, err := h.run(ctx, listSchedds)
	names := strings.Fields(output.Stdout)
	hasList := err == nil && output.Code == 0 && len(names) > 0
	isListed := slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, h.Schedd) })

	finding := "answers, and the schedd " + h.Schedd + " does not"
	if hasList && !isListed {
		finding = "lists no schedd " + h.Schedd + ", only " + plaintext.Quote(output.Stdout) + "; if the name is wrong, set schedd"
	}
	return fault.Fail(results.ReasonController, "", "the collector at "+h.Address+" "+finding+"; "+complaint)
}

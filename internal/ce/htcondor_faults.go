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

func hasPattern(text, pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) }

// failedSubmit is sure that there is no job only if the commit was refused, or never reached.
func (h htcondor) failedSubmit(ctx context.Context, output process.Output, err error) error {
	said := "condor_submit: " + output.Complaint()
	switch ended := err == nil && !output.WasKilled(); {
	case ended && hasPattern(output.Stderr, `Failed to commit.*\nERROR: `): // the site's own words follow, and may be any
		return fault.Fail(results.ReasonRejected, "", said)
	case ended && hasPattern(output.Stderr, `Parse error in expression|Failed to parse command file`):
		return fault.Unknown(results.ReasonProber, "", said+"; mend the check's args")
	}
	failure := h.diagnose(ctx, "condor_submit", output, err)
	unanswered := strings.Contains(output.Stderr, "Failed to commit")
	unspooled := strings.Contains(output.Stderr, "Failed to spool")
	switch {
	case failure.Reason != results.ReasonProtocol:
	case unanswered:
		failure = fault.Fail(results.ReasonController, "", said)
	case unspooled:
		failure = fault.Fail(results.ReasonIOError, "", said)
	case strings.Contains(output.Stderr, "MAX_JOBS_SUBMITTED"):
		failure = fault.Fail(results.ReasonClosed, "", said)
	default:
		failure = fault.Fail(results.ReasonRejected, "", said)
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || output.WasKilled() ||
		unanswered || unspooled || htcondorReceipt.MatchString(output.Stdout) {
		return errors.Join(failure, batch.ErrUncertain)
	}
	return failure
}

// diagnose gives an unknown for a failure that is not about reaching the CE.
func (h htcondor) diagnose(ctx context.Context, name string, output process.Output, err error) *fault.Error {
	said := name + ": " + output.Complaint()
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return fault.Network(ctx, err, "", h.Address)
	case err != nil:
		return fault.From(err)
	case output.Code == 126, output.Code == 127, output.WasKilled():
		return fault.Unknown(results.ReasonProber, "", said)
	case strings.Contains(output.Stderr, "AUTHENTICATE:"):
		return h.whyNoLogin(ctx, said, "-pool", h.Address, "-name", h.Schedd, "-type", "schedd", "WRITE")
	case hasPattern(output.Stderr, `DENIED|(?i:not authorized)|(?m:^Permission denied to)`):
		return h.refusedToken(said)
	case hasPattern(output.Stderr, `Can't find address|Couldn't contact|couldn't locate|no record of|[Uu]nknown host|Failed to (connect|fetch ads)|CEDAR:|SECMAN:`):
		return h.whyUnreached(ctx, said)
	}
	return fault.Unknown(results.ReasonProtocol, "", said)
}

func (h htcondor) refusedToken(said string) *fault.Error {
	return fault.Fail(results.ReasonAuth, "", h.Address+" does not accept our token; check its audience, and that the site maps its subject; "+said)
}

var certificateFlaw = regexp.MustCompile(`(?m) err \d+:(.+)$|(Certificate common name .* does not match host .+)$|(Error on check of peer certificate)`)

// whyNoLogin tries again with a trace, which alone tells a certificate that we refuse from a token that they do.
func (h htcondor) whyNoLogin(ctx context.Context, said string, target ...string) *fault.Error {
	trace, _ := h.run(ctx, process.Command{ // without a trace, the first failure stands
		Path: "condor_ping", Args: append([]string{"-debug"}, target...), Env: []string{"_CONDOR_TOOL_DEBUG=D_SECURITY"},
	})
	if flaw := certificateFlaw.FindStringSubmatch(trace.Stderr); flaw != nil {
		return fault.Fail(results.ReasonTLS, "", h.Address+" shows a certificate that cannot be trusted: "+
			plaintext.Quote(strings.Join(flaw[1:], ""))+"; if it is sound, name its authority as ca")
	}
	return h.refusedToken(said)
}

// whyUnreached asks the collector itself. The clients say the same of a refused token, a dead collector and a dead schedd.
func (h htcondor) whyUnreached(ctx context.Context, said string) *fault.Error {
	host, port, _ := net.SplitHostPort(h.Address) // the config made it
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return fault.Network(ctx, err, "", host)
	}
	var output process.Output
	for _, address := range addresses[:min(len(addresses), 4)] { // condor_ping takes no name
		target := []string{"-verbose", "-address", "<" + net.JoinHostPort(address, port) + "?alias=" + host + ">", "READ"}
		output, err = h.run(ctx, process.Command{Path: "condor_ping", Args: target})
		if err != nil {
			return h.diagnose(ctx, "condor_ping", output, err)
		}
		switch answer := output.Stdout + output.Stderr; {
		case strings.Contains(answer, "AUTHENTICATE:"), strings.Contains(answer, "DENIED"):
			return h.whyNoLogin(ctx, "condor_ping: "+plaintext.Quote(answer), target...)
		case output.Code == 0 && !strings.Contains(answer, "failed"):
			return h.whyNoSchedd(ctx, said)
		}
	}
	return fault.Fail(results.ReasonUnreachable, "", "the collector at "+h.Address+" is down or cut off; condor_ping: "+output.Complaint())
}

// whyNoSchedd cannot be sure of a wrong name, since a schedd that stops is struck off too.
func (h htcondor) whyNoSchedd(ctx context.Context, said string) *fault.Error {
	output, err := h.run(ctx, process.Command{Path: "condor_status", Args: []string{"-pool", h.Address, "-schedd", "-af", "Name"}})
	names := strings.Fields(output.Stdout)
	if err == nil && output.Code == 0 && len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, h.Schedd) }) {
		return fault.Fail(results.ReasonController, "", "the collector at "+h.Address+" lists no schedd "+h.Schedd+", only "+
			plaintext.Quote(output.Stdout)+"; if the name is wrong, set schedd; "+said)
	}
	return fault.Fail(results.ReasonController, "", "the collector at "+h.Address+" answers, and the schedd "+h.Schedd+" does not; "+said)
}

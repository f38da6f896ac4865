package batch

import (
	"context"
	"errors"
	"net"
	"regexp"
	"strings"

	"hpcanary/internal/fault"
	"hpcanary/internal/plaintext"
	"hpcanary/internal/process"
	"hpcanary/results"
)

// diagnose gives an unknown for a failure that is not about reaching the CE.
func (h htcondor) diagnose(ctx context.Context, name string, output process.Output, err error) *fault.Error {
	said := name + ": " + output.Complaint()
	matches := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(output.Stderr) }
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return fault.Network(ctx, err, "", h.Address)
	case err != nil:
		return fault.From(err)
	case output.Code == 127, output.WasKilled():
		return fault.Unknown(results.ReasonProber, "", said)
	case matches(`AUTHENTICATE:|DENIED|(?i:permission denied|not authorized)`):
		return h.refusedToken(output.Stderr)
	case matches(`Can't find address|Couldn't contact|couldn't locate|no record of|[Uu]nknown host|Failed to (connect|fetch ads)|CEDAR:|SECMAN:`):
		return h.whyUnreached(ctx, said)
	}
	return fault.Unknown(results.ReasonProtocol, "", said)
}

func (h htcondor) refusedToken(said string) *fault.Error {
	return fault.Fail(results.ReasonAuth, "", h.Address+" does not accept our token, or shows a certificate that ca does not vouch for: "+plaintext.Quote(said))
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
		target := "<" + net.JoinHostPort(address, port) + "?alias=" + host + ">"
		if output, err = h.run(ctx, process.Command{Path: "condor_ping", Args: []string{"-address", target, "READ"}}); err != nil {
			return h.diagnose(ctx, "condor_ping", output, err)
		}
		if answer := output.Stdout + output.Stderr; strings.Contains(answer, "AUTHENTICATE:") || strings.Contains(answer, "DENIED") {
			return h.refusedToken(answer)
		} else if output.Code == 0 && !strings.Contains(answer, "failed") {
			return fault.Fail(results.ReasonController, "", "the collector at "+h.Address+" answers, and the schedd "+h.Schedd+" does not; "+said)
		}
	}
	return fault.Fail(results.ReasonUnreachable, "", "the collector at "+h.Address+" is down or cut off; condor_ping: "+output.Complaint())
}

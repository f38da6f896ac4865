package doctor

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/remote"
	"hpcanary/probes"
	"hpcanary/results"
)

func names(nodes []remote.Node) string {
	listed := make([]string, len(nodes))
	for i, node := range nodes {
		listed[i] = node.String()
	}
	return plaintext.Cut(strings.Join(listed, ", "), 300)
}

func (c *clusterExam) examineName(ctx context.Context) {
	var err error
	c.nodes, err = c.cluster.Nodes(ctx, c.timeout)
	switch {
	case err != nil:
		c.add(failed("name", "", err))
	case c.settings.Login == nil:
	case c.settings.Login.Addresses != nil:
		c.add(passed("name", "", "the config lists "+names(c.nodes)))
	case c.nodes[0].String() == c.settings.Login.Short(address.SSHPort):
		c.add(passed("name", "", c.settings.Login.Host+" is not looked up on this host"))
	default:
		c.add(passed("name", "", c.settings.Login.Host+" is "+names(c.nodes)))
	}
}

// proof is an exit status only where every check asks for no more.
func (c *clusterExam) proof() remote.Proof {
	if len(c.direct) == 0 || slices.ContainsFunc(c.direct, func(check *probes.Check) bool { return check.Usage.Proof != remote.ProofExit }) {
		return remote.ProofToken
	}
	return remote.ProofExit
}

// examineLogins takes one address at a time, and stops at the second refusal: some sites ban at the third.
func (c *clusterExam) examineLogins(ctx context.Context) {
	const mostRefusals = 2
	var admitted, working []remote.Node
	var later []Step
	refusals := 0
	proof := c.proof()
	warning := ""
	for i, node := range c.nodes {
		if refusals == mostRefusals {
			later = append(later, untried("key", names(c.nodes[i:])+", since more refusals could get this host banned", "mend the above, and run doctor again"))
			break
		}
		limited, cancel := context.WithTimeout(ctx, c.timeout)
		visit, err := c.cluster.Login(limited, node, proof, proof == remote.ProofToken)
		cancel()
		failure := fault.From(err)
		if failure != nil && failure.Phase != "auth" && failure.Phase != "session" && failure.Phase != "" {
			c.add(failed("address", node.String(), err))
			if failure.Phase == "jump" {
				break // every address lies behind it
			}
			continue
		}
		if _, reached := visit.Phases.Get("auth"); reached || failure == nil {
			c.add(passed("address", node.String(), node.String()+" answers, with a known host key"))
		}
		warning = cmp.Or(warning, visit.Warning)
		switch {
		case failure == nil:
			admitted = append(admitted, node)
			working = append(working, node)
			c.readClock(node, visit.Vitals, units.Sum(visit.Phases))
		case failure.Reason == results.ReasonAgent || failure.Reason == results.ReasonPolicy:
			admitted = append(admitted, node)
			later = append(later, failed("agent", node.String(), err))
		default:
			later = append(later, failed("key", node.String(), err))
			if failure.Reason == results.ReasonAuth || failure.Reason == results.ReasonMFA {
				refusals++
			}
		}
	}
	c.nodes = working
	if len(admitted) > 0 {
		c.add(passed("key", "", c.settings.Login.User+" logs in to "+names(admitted)))
	}
	if warning != "" && c.plan.Access[c.settings].Certificates(time.Now()) == nil {
		c.add(expiring("", warning))
	}
	c.addAlikeOnce(later)
}

func expiring(target, message string) Step {
	return Step{Step: "credentials", Target: target, Status: results.Warn, Reason: results.ReasonExpiring, Message: message, Fix: "renew it, and have something do so regularly; that needs no restart"}
}

// examineCredentials is about those that have an end.
func (c *clusterExam) examineCredentials() {
	now := time.Now()
	if access := c.plan.Access[c.settings]; access != nil {
		for _, certificate := range access.Certificates(now) {
			switch step := expiring(certificate.Host, certificate.Warning); {
			case certificate.Until.Before(now):
				step.Status = results.Fail
				step.Message = "our ssh certificate expired at " + certificate.Until.UTC().Format(time.RFC3339)
				c.add(step)
			case certificate.Warning != "":
				c.add(step)
			default:
				c.add(passed("credentials", certificate.Host, "our ssh certificate holds for "+units.FormatWholeSeconds(certificate.Until.Sub(now))))
			}
		}
	}
	for _, element := range c.settings.Elements {
		found, err := credential.Files{Cert: element.Cert, Key: element.Key, Token: element.TokenFile}.Current()
		if err != nil {
			c.add(failed("credentials", element.Name, err))
		} else if warning := found.Warning(now); warning != "" {
			c.add(expiring(element.Name, warning))
		} else if left, known := found.Remaining(now); known {
			c.add(passed("credentials", element.Name, "ours for "+element.Name+" holds for "+units.FormatWholeSeconds(left)))
		}
	}
}

// clock is how far a node is ahead of this host, at the least; behind, if negative.
type clock struct {
	node    remote.Node
	seconds float64
}

// readClock gives a slow exchange the benefit of the doubt: its reading may be as old as the exchange was long.
func (c *clusterExam) readClock(node remote.Node, vitals results.Measures, took float64) {
	offset, known := vitals.Get("clock_offset")
	if known && !slices.ContainsFunc(c.clocks, func(read clock) bool { return read.node == node }) {
		c.clocks = append(c.clocks, clock{node, max(offset, min(offset+took, 0))})
	}
}

func (c *clusterExam) examineClocks(context.Context) {
	const noticeable, mungeLimit = 5.0, 300.0
	fine := len(c.clocks) > 0 && c.settings.Login != nil
	for _, read := range c.clocks {
		if math.Abs(read.seconds) <= noticeable {
			continue
		}
		way, status := "ahead of", results.Warn
		if read.seconds < 0 {
			way = "behind"
		}
		fine = false
		if math.Abs(read.seconds) > mungeLimit {
			status = results.Fail
		}
		c.add(Step{
			Step: "clock", Target: read.node.String(), Status: status, Reason: results.ReasonLimit,
			Message: fmt.Sprintf("%s is %s %s this host", read.node, units.Format(math.Abs(read.seconds), units.Seconds), way),
			Fix:     "run chrony or another NTP client on both; certificates, MUNGE and the times of incidents rest on it",
		})
	}
	if fine {
		c.add(passed("clock", "", "no login node that answered is more than 5s from this host"))
	}
}

package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/remote"
	"hpcanary/probes"
	"hpcanary/results"
)

func nodeList(nodes []remote.Node) string {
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
		c.add(passed("name", "", "the config lists "+nodeList(c.nodes)))
	case c.nodes[0].String() == c.settings.Login.Short(address.SSHPort):
		c.add(passed("name", "", c.settings.Login.Host+" is not looked up on this host"))
	default:
		c.add(passed("name", "", c.settings.Login.Host+" is "+nodeList(c.nodes)))
	}
}

// proof is a mere exit status only if no check asks for more.
func (c *clusterExam) proof() remote.Proof {
	wantsToken := func(check *probes.Check) bool { return check.Usage.Proof != remote.ProofExit }
	if len(c.direct) == 0 || slices.ContainsFunc(c.direct, wantsToken) {
		return remote.ProofToken
	}
	return remote.ProofExit
}

// examineLogins takes one address at a time, and stops at the second refusal: some sites ban at the third.
func (c *clusterExam) examineLogins(ctx context.Context) {
	const mostRefusals = 2
	var admitted, working []remote.Node
	var later []Step // these follow the steps about addresses
	refusals := 0
	proof := c.proof()
	warning := ""
	for i, node := range c.nodes {
		if refusals == mostRefusals {
			why := nodeList(c.nodes[i:]) + ", since more refusals could get this host banned"
			later = append(later, untried("key", why, "mend the above, and run doctor again"))
			break
		}
		limited, cancel := context.WithTimeout(ctx, c.timeout)
		visit, err := c.cluster.Login(limited, node, proof, proof == remote.ProofToken)
		cancel()
		failure := fault.From(err)
		if failure != nil && isAboutAddress(failure.Phase) {
			c.add(failed("address", node.String(), err))
			if failure.Phase == results.PhaseJump {
				break // every address lies behind it
			}
			continue
		}
		_, reachedAuth := visit.Phases.Get(results.PhaseAuth)
		if reachedAuth || failure == nil {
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
		c.add(passed("key", "", c.settings.Login.User+" logs in to "+nodeList(admitted)))
	}
	if warning != "" && c.plan.Access[c.settings].Certificates(time.Now()) == nil {
		c.add(expiring("", warning))
	}
	c.addAlikeOnce(later)
}

// isAboutAddress reports whether a login that failed in that phase had not yet offered its key.
func isAboutAddress(phase string) bool {
	return phase != "" && phase != results.PhaseAuth && phase != results.PhaseSession
}

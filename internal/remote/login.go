package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Proof is how a login shows that it worked.
type Proof string

// ProofExit is for an account that may only run exit, or a forced command.
const (
	ProofToken Proof = "token"
	ProofExit  Proof = "exit"
)

// Visit is what one login showed.
type Visit struct {
	Phases results.Measures
	// Host is the name that the node gave, if it could be asked.
	Host string
	// Vitals are those that the node gave, if they were asked for.
	Vitals results.Measures
	// Warning is set if our certificate will soon expire.
	Warning string
}

// Login logs in to the node on a new connection, within the deadline of ctx.
func (c *Cluster) Login(ctx context.Context, node Node, proof Proof, withVitals bool) (Visit, error) {
	var visit Visit
	var watch units.Stopwatch
	err := c.gate.pass(ctx, attempt{door: node.String(), complete: true, watch: &watch}, func() error {
		conn, err := c.loginAfresh(ctx, node, &watch, &visit)
		if err != nil {
			return err
		}
		defer conn.close()
		watch.Begin(phaseSession)
		defer watch.Stop()
		var vitals string
		switch {
		case proof == ProofExit:
			return proveByExit(ctx, conn, node)
		case c.Config.Agent != "":
			var reply agent.Reply
			reply, err = c.exchange(ctx, conn, node, installedCommand(c.Config.Agent), agent.Request{Limit: greetingLimit, Vitals: withVitals})
			visit.Host = reply.Host
			vitals = reply.Vitals
		default:
			visit.Host, vitals, err = proveByToken(ctx, conn, node, withVitals)
		}
		visit.Vitals = payload.ParseVitals(vitals, time.Now())
		return err
	})
	visit.Phases = watch.Stop()
	return visit, err
}

func (c *Cluster) loginAfresh(ctx context.Context, node Node, watch *units.Stopwatch, visit *Visit) (shell, error) {
	if c.access.login.SystemSSH {
		return systemSSH{login: c.access.login, node: node, afresh: true}, nil
	}
	conn, err := c.access.dial(ctx, c.gate, node, watch)
	if err != nil {
		return nil, err
	}
	visit.Warning = conn.warning
	return conn, nil
}

// proveByToken sends the token in two halves, so that a forced command that
// merely prints what it was asked to run does not pass. It suits sh, csh and fish.
func proveByToken(ctx context.Context, conn shell, node Node, withVitals bool) (host, vitals string, err error) {
	token := agent.NewToken()
	opening := "hpcanary-" + token
	closing := "hpcanary-end-" + token
	opened := false
	between := &plaintext.Tail{Limit: 16 << 10}
	output := newOutput(func(line string) bool {
		if opened && line != closing {
			fmt.Fprintln(between, line)
		}
		opened = opened || strings.HasSuffix(line, opening)
		return opened && line == closing
	})
	work := "uname -n"
	if withVitals {
		work += "; " + payload.VitalsCommand
	}
	end, err := conn.run(ctx, command{text: fmt.Sprintf("echo hpcanary-''%s; %s; echo hpcanary-end-''%[1]s", token, work), output: output})
	if output.satisfied() {
		host, vitals, _ = strings.Cut(between.String(), "\n")
		return host, vitals, nil
	}
	if failure := sessionFault(ctx, node, end, err, output); failure != nil {
		return "", "", failure
	}
	return "", "", fault.Fail(results.ReasonMismatch, phaseSession, fmt.Sprintf(
		"%s let us in, but did not run our command%s; for an account with a forced command, set proof: exit", node, saying(output)))
}

func proveByExit(ctx context.Context, conn shell, node Node) error {
	output := newOutput(func(string) bool { return false })
	end, err := conn.run(ctx, command{text: "exit", output: output})
	return sessionFault(ctx, node, end, err, output)
}

// sessionFault explains any ending other than an exit status of 0.
func sessionFault(ctx context.Context, node Node, end exit, err error, output *output) error {
	const nologinStatus = 254 // from an sshd that reads /etc/nologin itself, without PAM
	if failure, classified := errors.AsType[*fault.Error](err); classified {
		return failure
	}
	switch said := output.said(); {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fault.Fail(results.ReasonTimeout, phaseSession, node.String()+" let us in, then gave no answer in time"+saying(output))
	case errors.Is(err, errNoSession):
		return fault.Fail(results.ReasonRefused, phaseSession, node.String()+" let us in, then refused to open a session")
	case err != nil:
		return fault.Network(ctx, err, phaseSession, node.String())
	case end.code == nologinStatus && said != "", strings.Contains(said, "account is currently not available"):
		return closedToLogins(node.String(), phaseSession, said)
	case strings.Contains(said, agent.OnlyRequests):
		return fault.Unknown(results.ReasonAgent, phaseSession, "the account on "+node.String()+" is restricted to the agent; set the cluster's agent to its path")
	case end.code != 0:
		return fault.Fail(results.ReasonExit, phaseSession, fmt.Sprintf("the session on %s ended with status %d%s", node, end.code, saying(output)))
	}
	return nil
}

func saying(output *output) string {
	if said := output.said(); said != "" {
		return ", saying " + plaintext.Quote(said)
	}
	return ""
}

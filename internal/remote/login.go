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

const (
	// ProofToken has the node echo a fresh token.
	ProofToken Proof = "token"
	// ProofExit goes by the exit status. It is for an account that may only run exit, or a forced command.
	ProofExit Proof = "exit"
)

// LoginResult is what one login showed.
type LoginResult struct {
	Phases results.Measures
	// Host is the name that the node gave, if it could be asked.
	Host string
	// Vitals are the node's load, memory and clock, if they were asked for.
	Vitals results.Measures
	// Warning is set if our certificate will soon expire.
	Warning string
}

// Login logs in to the node on a new connection, within the deadline of ctx. Prepare comes first.
func (c *Cluster) Login(ctx context.Context, node Node, proof Proof, withVitals bool) (LoginResult, error) {
	var found LoginResult
	var watch units.Stopwatch
	err := c.backoff.do(ctx, attempt{server: node.String(), opensSession: true, watch: &watch}, func() error {
		conn, warning, err := c.connectAfresh(ctx, node, &watch)
		if err != nil {
			return err
		}
		defer conn.close()
		found.Warning = warning
		watch.Begin(phaseSession)
		defer watch.Stop() // before the connection is closed, which is not part of the session's time
		var host, vitals string
		switch {
		case proof == ProofExit:
			return proveByExit(ctx, conn, node)
		case c.Config.Agent != "":
			host, vitals, err = c.proveByAgent(ctx, conn, node, withVitals)
		default:
			host, vitals, err = proveByToken(ctx, conn, node, withVitals)
		}
		found.Host = host
		found.Vitals = payload.ParseVitals(vitals, time.Now())
		return err
	})
	found.Phases = watch.Stop()
	return found, err
}

// connectAfresh shares no earlier login. Its warning is about a certificate that will soon expire.
func (c *Cluster) connectAfresh(ctx context.Context, node Node, watch *units.Stopwatch) (_ shell, warning string, _ error) {
	if c.access.login.SystemSSH {
		return systemSSH{login: c.access.login, startups: &c.access.startups, node: node, afresh: true}, "", nil
	}
	conn, err := c.access.dial(ctx, c.backoff, node, watch)
	if err != nil {
		return nil, "", err
	}
	return conn, conn.warning, nil
}

// proveByAgent has the installed agent answer, since the account may be allowed to run nothing else.
func (c *Cluster) proveByAgent(ctx context.Context, conn shell, node Node, withVitals bool) (host, vitals string, err error) {
	request := agent.Request{Limit: agentStartLimit, Vitals: withVitals}
	reply, err := c.exchange(ctx, conn, node, installedCommand(c.Config.Agent), request)
	return reply.Host, reply.Vitals, err
}

// proveByToken has the shell print a token before and after its work. The command suits sh, csh and fish.
// It has empty quotes before each token, so that a forced command which merely prints what it was asked to run does not pass.
func proveByToken(ctx context.Context, conn shell, node Node, withVitals bool) (host, vitals string, err error) {
	token := agent.NewToken()
	work := "uname -n"
	if withVitals {
		work += "; " + payload.VitalsCommand
	}
	text := fmt.Sprintf("echo hpcanary-''%s; %s; echo hpcanary-end-''%[1]s", token, work)
	startLine := "hpcanary-" + token
	endLine := "hpcanary-end-" + token

	hasStarted := false
	printed := &plaintext.Tail{Limit: 16 << 10}
	output := newOutput(func(line string) bool {
		switch {
		case !hasStarted:
			hasStarted = strings.HasSuffix(line, startLine)
		case line == endLine:
			return true
		default:
			fmt.Fprintln(printed, line)
		}
		return false
	})
	end, err := conn.run(ctx, command{text: text, output: output})
	if output.isComplete() {
		host, vitals, _ = strings.Cut(printed.String(), "\n")
		return host, vitals, nil
	}
	if failure := sessionFault(ctx, node, end, err, output); failure != nil {
		return "", "", failure
	}
	const format = "%s let us in, but did not run our command%s; for an account with a forced command, set proof: exit"
	return "", "", fault.Fail(results.ReasonMismatch, phaseSession, fmt.Sprintf(format, node, saying(output)))
}

func proveByExit(ctx context.Context, conn shell, node Node) error {
	output := newOutput(func(string) bool { return false })
	end, err := conn.run(ctx, command{text: "exit", output: output})
	return sessionFault(ctx, node, end, err, output)
}

// sessionFault explains any ending other than an exit status of 0.
func sessionFault(ctx context.Context, node Node, end exit, err error, output *output) error {
	const exitNoSession = 254 // from an sshd that reads /etc/nologin itself, or for which PAM opens no session
	if failure, isClassified := errors.AsType[*fault.Error](err); isClassified {
		return failure
	}
	name := node.String()
	printed := output.tail()
	lapse := accountLapse(name, phaseSession, printed)
	switch {
	case lapse != nil && (end.code != 0 || !end.seen):
		return lapse
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fault.Fail(results.ReasonTimeout, phaseSession, name+" let us in, then gave no answer in time"+saying(output))
	case errors.Is(err, errNoSession):
		return fault.Fail(results.ReasonRefused, phaseSession, name+" let us in, then refused to open a session")
	case err != nil:
		return fault.Network(ctx, err, phaseSession, name)
	case end.code == exitNoSession && printed != "":
		return closedToLogins(name, phaseSession, printed)
	case end.code == exitNoSession:
		const format = "the session on %s ended with status %d, as it does when PAM cannot open a session; see sshd's log there"
		return fault.Fail(results.ReasonExit, phaseSession, fmt.Sprintf(format, name, end.code))
	case strings.Contains(printed, agent.OnlyRequests):
		message := "the account on " + name + " is restricted to the agent; set the cluster's agent to its path"
		return fault.Unknown(results.ReasonAgent, phaseSession, message)
	case end.code != 0:
		message := fmt.Sprintf("the session on %s ended with status %d%s", name, end.code, saying(output))
		return fault.Fail(results.ReasonExit, phaseSession, message)
	}
	return nil
}

// saying is a clause for the end of a message, which quotes what the command printed. It is empty if that is nothing.
func saying(output *output) string {
	if printed := output.tail(); printed != "" {
		return ", saying " + plaintext.Quote(printed)
	}
	return ""
}

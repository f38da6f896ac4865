package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

const greetingLimit = 10 * time.Second

// ErrNoReply marks a call whose request may have been carried out.
var ErrNoReply = errors.New("the agent did not reply")

// Call sends one request to the agent on the node. Logging in may take up to
// timeout, and the request its own limit; staging the agent counts toward neither.
// A reply that holds a fault comes with that fault as the error.
func (c *Cluster) Call(ctx context.Context, node Node, timeout time.Duration, request agent.Request) (agent.Reply, error) {
	const tries = 3
	for try := 1; ; try++ {
		link, err := c.pool(node).acquire(ctx, timeout)
		if err != nil {
			return agent.Reply{}, err
		}
		// Starting the agent takes as long as the account's start-up files do.
		limited, cancel := context.WithTimeout(ctx, request.Limit+agent.Overrun+min(timeout, greetingLimit))
		reply, err := c.exchange(limited, link.shell, node, link.agentCommand, request)
		cancel()
		_, wasPurged := errors.AsType[missingAgent](err)
		repeatable := wasPurged || errors.Is(err, errNotStarted)
		link.release(err, repeatable || (errors.Is(err, ErrNoReply) && ctx.Err() == nil))
		if !repeatable || try == tries || ctx.Err() != nil {
			return reply, err
		}
	}
}

// missingAgent is the answer of a node that has no staged agent. It holds what uname -sm says there.
type missingAgent struct{ platform string }

func (missingAgent) Error() string { return "the staged agent keeps vanishing from the workdir" }

const missingPrefix = "hpcanary-missing "

// shellPath quotes a path that the config has already limited to harmless characters.
func shellPath(path string) string {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		path = "$HOME/" + rest
	}
	return `"` + path + `"`
}

// viaSh hides a POSIX script from the account's own shell, which may be csh or fish.
func viaSh(script string) string { return "/bin/sh -c '" + script + "'" }

func installedCommand(path string) string { return viaSh("exec " + shellPath(path) + " agent") }

func stagedCommand(path string) string {
	return viaSh(fmt.Sprintf(`test -f %s && exec %[1]s agent; echo; echo %s$(uname -sm)`, shellPath(path), missingPrefix))
}

func (c *Cluster) exchange(ctx context.Context, shell shell, node Node, agentCommand string, request agent.Request) (agent.Reply, error) {
	request.Protocol = agent.Protocol
	request.Nonce = agent.NewToken()
	request.Site = agent.Site{
		Workdir: cmp.Or(request.Site.Workdir, c.Config.Workdir), Batch: c.Config.Batch, Setup: c.Config.Setup,
		BatchCluster: cmp.Or(request.Site.BatchCluster, c.Config.BatchCluster),
	}
	line, err := json.Marshal(request)
	if err != nil {
		return agent.Reply{}, err
	}
	var answer string
	prefix := agent.ReplyPrefix(request.Nonce)
	output := newOutput(func(line string) bool {
		answer = line
		return strings.HasPrefix(line, prefix) || strings.HasPrefix(line, missingPrefix)
	})
	output.replyPrefix = []byte(prefix)
	end, err := shell.run(ctx, command{text: agentCommand, stdin: bytes.NewReader(append(line, '\n')), holdStdin: true, output: output})
	if !output.satisfied() {
		return agent.Reply{}, silentAgent(ctx, node, end, err, output)
	}
	if platform, missing := strings.CutPrefix(answer, missingPrefix); missing {
		return agent.Reply{}, missingAgent{platform}
	}
	return readReply(node, strings.TrimPrefix(answer, prefix))
}

func readReply(node Node, text string) (agent.Reply, error) {
	var reply agent.Reply
	isReadable := !wouldSwell(text) && json.Unmarshal([]byte(text), &reply) == nil
	switch {
	case reply.Protocol != agent.Protocol && reply.Protocol != 0:
		return agent.Reply{}, fault.Unknown(results.ReasonAgent, "", fmt.Sprintf(
			"the agent on %s (%s) speaks protocol %d, and this prober speaks %d; install the same version of hpcanary on both sides",
			node, reply.Version, reply.Protocol, agent.Protocol))
	case !isReadable || reply.Protocol == 0 || (reply.Fault != nil && reply.Fault.Status != results.Fail && reply.Fault.Status != results.Unknown):
		return agent.Reply{}, errors.Join(fault.Unknown(results.ReasonAgent, "", "the agent on "+node.String()+" sent a reply that cannot be read"), ErrNoReply)
	case reply.Fault != nil:
		return reply, reply.Fault
	}
	return reply, nil
}

// wouldSwell reports whether the JSON has more parts than any machine's description. Three bytes can decode to three hundred.
func wouldSwell(text string) bool {
	const mostTokens = 400_000
	if len(text) < mostTokens {
		return false
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for range mostTokens {
		if _, err := decoder.Token(); err != nil {
			return false
		}
	}
	return true
}

// silentAgent blames the cluster for a session that hung or was cut, and our set-up for an agent that did not run.
func silentAgent(ctx context.Context, node Node, end exit, err error, output *output) error {
	const cannotExecute, notFound = 126, 127
	failure := fault.From(sessionFault(ctx, node, end, err, output))
	if errors.Is(err, errNotStarted) {
		return errors.Join(failure, err)
	}
	if failure != nil && errors.Is(err, errSilent) {
		failure.Phase = phaseConnect
	}
	if failure != nil && failure.Reason != results.ReasonExit {
		return errors.Join(failure, ErrNoReply)
	}
	fix := "for an account with a forced command, see docs/restricted-account.md"
	switch {
	case strings.Contains(output.said(), "GLIBC"):
		fix = "build hpcanary with CGO_ENABLED=0"
	case end.code == cannotExecute:
		fix = "it needs to be built for that node, and to lie on a file system without noexec"
	case end.code == notFound:
		fix = "check the path under agent, or set agent: stage"
	}
	return errors.Join(ErrNoReply, fault.Unknown(results.ReasonAgent, phaseSession,
		fmt.Sprintf("the agent on %s ended with status %d and no reply%s; %s", node, end.code, saying(output), fix)))
}

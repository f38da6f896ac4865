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
	"hpcanary/internal/agent/gpu"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// agentStartLimit is the time allowed for starting the agent, which includes the account's start-up files.
const agentStartLimit = 10 * time.Second

// ErrNoReply marks a call whose request may have been carried out.
var ErrNoReply = errors.New("the agent did not reply")

// Call sends one request to the agent on the node. Logging in may take up to
// timeout, and the request its own limit; staging the agent counts towards neither.
// If the reply holds a fault, that fault is also returned as the error.
func (c *Cluster) Call(ctx context.Context, node Node, timeout time.Duration, request agent.Request) (agent.Reply, error) {
	const maxTries = 3
	replyLimit := request.Limit + agent.Overrun + min(timeout, agentStartLimit)
	for try := 1; ; try++ {
		conn, err := c.pool(node).acquire(ctx, timeout)
		if err != nil {
			return agent.Reply{}, err
		}
		if _, logsInAgain := conn.shell.(systemSSH); logsInAgain {
			if _, err := c.access.Renew(ctx); err != nil {
				conn.release(nil, false)
				return agent.Reply{}, err
			}
		}
		limited, cancel := context.WithTimeout(ctx, replyLimit)
		reply, err := c.exchange(limited, conn.shell, node, conn.agentCommand, request)
		cancel()

		_, wasPurged := errors.AsType[missingAgent](err)
		isSafeToRepeat := wasPurged || errors.Is(err, errNotStarted)
		wasSilent := errors.Is(err, ErrNoReply) && ctx.Err() == nil
		conn.release(err, isSafeToRepeat || wasSilent)
		if !isSafeToRepeat || try == maxTries || ctx.Err() != nil {
			return reply, err
		}
	}
}

// missingAgent is the answer of a node that has no staged agent. Its platform is what uname -sm prints there.
type missingAgent struct{ platform string }

func (missingAgent) Error() string { return "the staged agent keeps vanishing from the workdir" }

// missingPrefix starts the line that such a node prints.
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

// installedCommand starts an agent that the site has installed.
func installedCommand(path string) string { return viaSh("exec " + shellPath(path) + " agent") }

// stagedCommand starts an agent that we have copied, or else says that it is missing. A purge may take its GPU program alone.
func stagedCommand(path string, hasGPUProgram bool) string {
	isThere := "test -f " + shellPath(path)
	if hasGPUProgram {
		isThere += " && test -f " + shellPath(path+gpu.ProgramSuffix)
	}
	return viaSh(fmt.Sprintf(`%s && exec %s agent; echo; echo %s$(uname -sm)`, isThere, shellPath(path), missingPrefix))
}

// exchange starts the agent, sends it the request, and reads its reply.
func (c *Cluster) exchange(ctx context.Context, shell shell, node Node, agentCommand string, request agent.Request) (agent.Reply, error) {
	request.Protocol = agent.Protocol
	request.Nonce = agent.NewToken()
	request.Site = agent.Site{
		Workdir:      cmp.Or(request.Site.Workdir, c.Config.Workdir),
		Batch:        c.Config.Batch,
		Setup:        c.Config.Setup,
		BatchCluster: cmp.Or(request.Site.BatchCluster, c.Config.BatchCluster),
	}
	encoded, err := json.Marshal(request)
	if err != nil {
		return agent.Reply{}, err
	}
	stdin := bytes.NewReader(append(encoded, '\n'))

	var lastLine string
	replyPrefix := agent.ReplyPrefix(request.Nonce)
	output := newOutput(func(line string) bool {
		lastLine = line
		return strings.HasPrefix(line, replyPrefix) || strings.HasPrefix(line, missingPrefix)
	})
	output.replyPrefix = []byte(replyPrefix)
	end, err := shell.run(ctx, command{text: agentCommand, stdin: stdin, holdStdin: true, output: output})
	if !output.isComplete() {
		return agent.Reply{}, noReplyFault(ctx, node, end, err, output)
	}
	if platform, isMissing := strings.CutPrefix(lastLine, missingPrefix); isMissing {
		return agent.Reply{}, missingAgent{platform: platform}
	}
	return readReply(node, strings.TrimPrefix(lastLine, replyPrefix))
}

func readReply(node Node, text string) (agent.Reply, error) {
	var reply agent.Reply
	isJSON := !hasTooManyTokens(text) && json.Unmarshal([]byte(text), &reply) == nil
	if reply.Protocol != agent.Protocol && reply.Protocol != 0 {
		const format = "the agent on %s (%s) speaks protocol %d, and this prober speaks %d; " +
			"install the same version of hpcanary on both sides"
		message := fmt.Sprintf(format, node, reply.Version, reply.Protocol, agent.Protocol)
		return agent.Reply{}, fault.Unknown(results.ReasonAgent, "", message)
	}
	hasInvalidFault := reply.Fault != nil && !isFault(reply.Fault.Finding)
	if !isJSON || reply.Protocol == 0 || hasInvalidFault {
		unreadable := fault.Unknown(results.ReasonAgent, "", "the agent on "+node.String()+" sent a reply that cannot be read")
		return agent.Reply{}, errors.Join(unreadable, ErrNoReply)
	}
	if reply.Fault != nil {
		return reply, reply.Fault
	}
	return reply, nil
}

// hasTooManyTokens reports whether the JSON has more parts than the description of any machine.
// A limit on its length is not enough, because three bytes of JSON can decode to three hundred in memory.
func hasTooManyTokens(text string) bool {
	const maxTokens = 400_000
	if len(text) < maxTokens {
		return false
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for range maxTokens {
		if _, err := decoder.Token(); err != nil {
			return false
		}
	}
	return true
}

// noReplyFault blames the cluster for a session that hung or was cut, and our set-up for an agent that did not run.
func noReplyFault(ctx context.Context, node Node, end exit, err error, output *output) error {
	const exitCannotExecute, exitNotFound = 126, 127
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
	case strings.Contains(output.tail(), "GLIBC"):
		fix = "build hpcanary with CGO_ENABLED=0"
	case agent.LackedRoom(output.tail()):
		fix = agent.NeedsRoom
	case end.code == exitCannotExecute:
		fix = "it needs to be built for that node, and to lie on a file system without noexec"
	case end.code == exitNotFound:
		fix = "check the path under agent, or set agent: stage"
	}
	message := fmt.Sprintf("the agent on %s ended with status %d and no reply%s; %s", node, end.code, saying(output), fix)
	return errors.Join(ErrNoReply, fault.Unknown(results.ReasonAgent, phaseSession, message))
}

// isFault is false for what an agent may not send as a fault. The only warning that it may send is that of a full queue.
func isFault(finding results.Finding) bool {
	isQueueFull := finding.Status == results.Warn && finding.Reason == results.ReasonBusy && finding.Phase == results.PhaseSubmit
	return finding.Status == results.Fail || finding.Status == results.Unknown || isQueueFull
}

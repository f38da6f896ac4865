package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/gpu"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// stagingLimit is the time allowed for staging, which is copying the agent into the workdir.
const stagingLimit = 5 * time.Minute

// reachAgent logs in, makes sure that the agent answers, and returns the command that starts it.
// The agent has a back-off apart from its node's, because a hung workdir must not hold back the login check.
func (c *Cluster) reachAgent(node Node, timeout time.Duration, pending *pendingLogin) (conn shell, agentCommand string, err error) {
	defer fault.Catch(slog.Default(), func(crash *fault.Error) { err = crash }) // no probe's goroutine runs this
	pending.isPreparing.Store(true)
	prepared, err := c.Prepare(c.alive, node)
	pending.isPreparing.Store(false)
	if err != nil {
		return nil, "", err
	}
	defer prepared.Release()
	ctx, cancel := context.WithTimeout(c.alive, timeout)
	defer cancel()
	agentAttempt := attempt{server: "the agent on " + node.String(), opensSession: true, watch: &pending.watch}
	err = c.backoff.do(ctx, agentAttempt, func() (err error) {
		conn, err = c.connect(ctx, node, &pending.watch)
		prepared.Release()
		if err != nil {
			return err
		}
		pending.watch.Begin(phaseSession)
		agentCommand, err = c.ensureAgent(ctx, conn, node, pending)
		if err != nil {
			conn.close()
		}
		return err
	})
	return conn, agentCommand, err
}

// connect returns a shell on the node. Only the built-in client logs in at this point.
func (c *Cluster) connect(ctx context.Context, node Node, watch *units.Stopwatch) (conn shell, err error) {
	if c.access == nil {
		return localShell{}, nil
	}
	if c.access.login.SystemSSH {
		return systemSSH{login: c.access.login, startups: &c.access.startups, node: node}, nil
	}
	err = c.backoff.do(ctx, attempt{server: node.String(), watch: watch}, func() (err error) {
		conn, err = c.access.dial(ctx, c.backoff, node, watch)
		return err
	})
	return conn, err
}

// ensureAgent returns the command that starts an agent which has answered. It stages one if need be.
func (c *Cluster) ensureAgent(ctx context.Context, conn shell, node Node, pending *pendingLogin) (agentCommand string, err error) {
	if c.Config.Agent != "" {
		agentCommand = installedCommand(c.Config.Agent)
		return agentCommand, c.pingAgent(ctx, conn, node, agentCommand)
	}
	binary, err := c.binaryFor("")
	if err != nil {
		return "", err
	}
	agentCommand = stagedCommand(c.stagedPath(binary), binary.gpu != nil)
	err = c.pingAgent(ctx, conn, node, agentCommand)
	missing, needsStaging := errors.AsType[missingAgent](err)
	if !needsStaging {
		return agentCommand, err
	}
	binary, err = c.binaryFor(missing.platform)
	if err != nil {
		return "", err
	}
	pending.isStaging.Store(true)
	return c.stage(conn, node, binary)
}

// pingAgent sends a request that asks for no measurement.
func (c *Cluster) pingAgent(ctx context.Context, conn shell, node Node, agentCommand string) error {
	isStaged := c.Config.Agent == ""
	_, err := c.exchange(ctx, conn, node, agentCommand, agent.Request{Limit: agentStartLimit, Tidy: isStaged})
	return err
}

// stage copies the agent unless it is there by now, and makes sure that it answers.
func (c *Cluster) stage(conn shell, node Node, binary *binary) (agentCommand string, err error) {
	ctx, cancel := context.WithTimeout(c.alive, stagingLimit)
	defer cancel()
	// Login nodes usually share the workdir, so they take turns, and the first copy serves all.
	// But none waits long for a node that is stuck.
	select {
	case c.staging <- struct{}{}:
		defer func() { <-c.staging }()
	case <-time.After(10 * time.Second):
	}
	agentCommand = stagedCommand(c.stagedPath(binary), binary.gpu != nil)
	err = c.pingAgent(ctx, conn, node, agentCommand)
	if _, isStillMissing := errors.AsType[missingAgent](err); !isStillMissing {
		return agentCommand, err
	}
	if binary.gpu != nil {
		if err := c.upload(ctx, conn, node, binary.gpu, c.stagedPath(binary)+gpu.ProgramSuffix); err != nil {
			return "", err
		}
	}
	if err := c.upload(ctx, conn, node, binary, c.stagedPath(binary)); err != nil {
		return "", err
	}
	return agentCommand, c.pingAgent(ctx, conn, node, agentCommand)
}

func (c *Cluster) stagedPath(binary *binary) string {
	return c.Config.Workdir + "/" + agent.StagedPrefix + binary.hash
}

// uploadScript takes the agent's path, its folder, its size, and the line to print on success.
// It gives the copy its name only when that is whole, and never replaces an agent that may be running.
const uploadScript = `umask 077; a=%s; t="$a.$(uname -n).$$"; ` +
	`mkdir -p %s && cat >"$t" && test $(wc -c <"$t") -eq %d && chmod 700 "$t" && ` +
	`{ ln "$t" "$a" 2>/dev/null || test -f "$a" || mv "$t" "$a"; }; ` +
	`s=$?; rm -f "$t"; test $s = 0 && echo && echo %s`

func (c *Cluster) upload(ctx context.Context, conn shell, node Node, binary *binary, path string) error {
	const successLine = "hpcanary-staged"
	workdir := c.Config.Workdir
	script := fmt.Sprintf(uploadScript, shellPath(path), shellPath(workdir), binary.size, successLine)
	output := newOutput(func(line string) bool { return line == successLine })
	_, err := conn.run(ctx, command{text: viaSh(script), stdin: binary.reader(), output: output})
	if output.isComplete() {
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		// The back-off takes this reason and phase for a hang, so that stuck copies do not pile up.
		const format = "copying the agent to %s on %s did not end in %s; check that file system, or have the agent installed"
		message := fmt.Sprintf(format, workdir, node, units.FormatDuration(stagingLimit))
		return fault.Unknown(results.ReasonTimeout, phaseSession, message)
	}
	cause := plaintext.Quote(output.tail())
	if err != nil {
		cause = err.Error()
	}
	const format = "cannot copy the agent to %s on %s: %s; set workdir to a folder that the account may write"
	return fault.Unknown(results.ReasonAgent, phaseSession, fmt.Sprintf(format, workdir, node, cause))
}

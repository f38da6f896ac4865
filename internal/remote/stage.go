package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const stagingLimit = 5 * time.Minute

// reachAgent logs in, makes sure that the agent answers, and returns the command that starts it.
// The agent has a door of its own: a hung workdir must not hold back the login check.
func (c *Cluster) reachAgent(node Node, timeout time.Duration, opening *opening) (conn shell, agentCommand string, err error) {
	defer fault.Catch(slog.Default(), func(crash *fault.Error) { err = crash }) // it runs apart from any probe
	ctx, cancel := context.WithTimeout(c.alive, timeout)
	defer cancel()
	err = c.gate.pass(ctx, attempt{door: "the agent on " + node.String(), complete: true, watch: &opening.watch}, func() error {
		conn, err = c.connect(ctx, node, opening)
		if err != nil {
			return err
		}
		opening.watch.Begin(phaseSession)
		agentCommand, err = c.greet(ctx, conn, node, opening)
		if err != nil {
			conn.close()
		}
		return err
	})
	return conn, agentCommand, err
}

func (c *Cluster) connect(ctx context.Context, node Node, opening *opening) (conn shell, err error) {
	if c.access == nil {
		return thisHost{}, nil
	}
	if c.access.login.SystemSSH {
		return systemSSH{login: c.access.login, node: node}, nil
	}
	err = c.gate.pass(ctx, attempt{door: node.String(), watch: &opening.watch}, func() (err error) {
		conn, err = c.access.dial(ctx, c.gate, node, &opening.watch)
		return err
	})
	return conn, err
}

func (c *Cluster) greet(ctx context.Context, conn shell, node Node, opening *opening) (agentCommand string, err error) {
	try := func(ctx context.Context, command string) error {
		agentCommand = command
		_, err := c.exchange(ctx, conn, node, command, agent.Request{Limit: greetingLimit, Tidy: c.Config.Agent == ""})
		return err
	}
	if c.Config.Agent != "" {
		err = try(ctx, installedCommand(c.Config.Agent))
		return agentCommand, err
	}
	binary, err := c.binaryFor("")
	if err != nil {
		return "", err
	}
	err = try(ctx, stagedCommand(c.stagedPath(binary)))
	missing, isMissing := errors.AsType[missingAgent](err)
	if !isMissing {
		return agentCommand, err
	}
	binary, err = c.binaryFor(missing.platform)
	if err != nil {
		return "", err
	}
	opening.staging.Store(true)
	ctx, cancel := context.WithTimeout(c.alive, stagingLimit)
	defer cancel()
	// Login nodes usually share the workdir, so one copy serves all; but none waits long for a node that is stuck.
	select {
	case c.staging <- struct{}{}:
		defer func() { <-c.staging }()
	case <-time.After(10 * time.Second):
	}
	err = try(ctx, stagedCommand(c.stagedPath(binary)))
	_, isMissing = errors.AsType[missingAgent](err)
	if isMissing {
		err = c.upload(ctx, conn, node, binary)
		if err == nil {
			err = try(ctx, agentCommand)
		}
	}
	return agentCommand, err
}

func (c *Cluster) stagedPath(binary *binary) string {
	return c.Config.Workdir + "/" + agent.StagedPrefix + binary.hash
}

// upload gives the copy its name only when it is whole, and never replaces one that may be running.
func (c *Cluster) upload(ctx context.Context, conn shell, node Node, binary *binary) error {
	const stored = "hpcanary-staged"
	script := fmt.Sprintf(`umask 077; a=%s; t="$a.$(uname -n).$$"; mkdir -p %s && cat >"$t" && test $(wc -c <"$t") -eq %d && chmod 700 "$t" && `+
		`{ ln "$t" "$a" 2>/dev/null || test -f "$a" || mv "$t" "$a"; }; s=$?; rm -f "$t"; test $s = 0 && echo && echo %s`,
		shellPath(c.stagedPath(binary)), shellPath(c.Config.Workdir), binary.size, stored)
	output := newOutput(func(line string) bool { return line == stored })
	_, err := conn.run(ctx, command{text: viaSh(script), stdin: io.NewSectionReader(binary.file, 0, binary.size), output: output})
	if output.satisfied() {
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) { // the gate takes it for a hang, so that stuck copies do not pile up
		return fault.Unknown(results.ReasonTimeout, phaseSession, fmt.Sprintf(
			"copying the agent to %s on %s did not end in %s; check that file system, or have the agent installed", c.Config.Workdir, node, units.FormatDuration(stagingLimit)))
	}
	cause := plaintext.Quote(output.said())
	if err != nil {
		cause = err.Error()
	}
	return fault.Unknown(results.ReasonAgent, phaseSession, fmt.Sprintf(
		"cannot copy the agent to %s on %s: %s; set workdir to a folder that the account may write", c.Config.Workdir, node, cause))
}

// binary is an agent to stage. It stays open, so that an upgrade on disk does not change it under its hash.
type binary struct {
	file *os.File
	size int64
	hash string
}

var openBinaries = struct {
	sync.Mutex
	byPath map[string]*binary
}{byPath: map[string]*binary{}}

func openBinary(path string) (*binary, error) {
	openBinaries.Lock()
	defer openBinaries.Unlock()
	if known := openBinaries.byPath[path]; known != nil {
		return known, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the agent to stage: %w", err)
	}
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	openBinaries.byPath[path] = &binary{file: file, size: size, hash: fmt.Sprintf("%.8x", hash.Sum(nil))}
	return openBinaries.byPath[path], nil
}

// Agent is the binary for a job that must bring its own.
func (c *Cluster) Agent() (*io.SectionReader, error) {
	binary, err := c.binaryFor("linux " + runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(binary.file, 0, binary.size), nil
}

// binaryFor returns the agent for a node whose uname -sm is platform, or our best guess if that is empty.
func (c *Cluster) binaryFor(platform string) (*binary, error) {
	if c.Config.AgentBinary != "" {
		return openBinary(c.Config.AgentBinary)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	system, machine, _ := strings.Cut(strings.ToLower(platform), " ")
	architecture := strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(machine)
	if platform == "" || (system == runtime.GOOS && architecture == runtime.GOARCH) {
		return openBinary(firstExisting("/proc/self/exe", self))
	}
	name := fmt.Sprintf("hpcanary-%s-%s", system, architecture)
	if path := firstExisting(filepath.Join(filepath.Dir(self), filepath.Base(name)), filepath.Join("/usr/lib/hpcanary", filepath.Base(name))); path != "" {
		return openBinary(path)
	}
	return nil, fault.Unknown(results.ReasonAgent, phaseSession, fmt.Sprintf(
		"the cluster is %s/%s and this program is %s/%s; build an agent with \"GOOS=%[1]s GOARCH=%[2]s CGO_ENABLED=0 go build -o %[5]s ./cmd/hpcanary\", and put it in %s or name it as agent_binary",
		system, architecture, runtime.GOOS, runtime.GOARCH, name, filepath.Dir(self)))
}

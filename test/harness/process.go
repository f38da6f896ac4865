package harness

import (
	"cmp"
	"fmt"
	"os/exec"
	"regexp"
	"time"

	"hpcanary/internal/lib/plaintext"
)

// Process is an hpcanary that runs in the background.
type Process struct {
	// Cmd is the shell that became hpcanary. In a lab it is the command that entered the host.
	Cmd *exec.Cmd

	prober *Prober
	// pidFile holds the pid as the prober's own host knows it, which in a lab is not the pid of Cmd.
	pidFile        string
	stdout, stderr *plaintext.Tail
	ended          chan struct{}
}

// Start runs hpcanary in the background. It is stopped when the test ends, and its log is shown if the test failed.
func (p *Prober) Start(args ...string) *Process {
	p.T.Helper()
	p.started++
	started := &Process{
		prober:  p,
		pidFile: fmt.Sprint("pid.", p.started),
		stdout:  &plaintext.Tail{Limit: 1 << 20},
		stderr:  &plaintext.Tail{Limit: 1 << 20},
		ended:   make(chan struct{}),
	}
	started.Cmd = p.Shell("echo $$ >" + started.pidFile + "; exec " + commandLine(args))
	started.Cmd.Stdout = started.stdout
	started.Cmd.Stderr = started.stderr
	started.Cmd.WaitDelay = time.Second
	err := started.Cmd.Start()
	if err != nil {
		p.T.Fatal(err)
	}
	go func() {
		_ = started.Cmd.Wait()
		close(started.ended)
	}()
	p.T.Cleanup(func() {
		if !started.HasEnded() {
			started.Stop("TERM")
		}
		if p.T.Failed() || hasDataRace(started.Log()) {
			p.T.Errorf("%v said:\n%s", args, started.Log())
		}
	})
	return started
}

// StartDaemon starts hpcanary run, and waits until it is running.
func (p *Prober) StartDaemon() *Process {
	p.T.Helper()
	daemon := p.Start("run")
	daemon.AwaitLog("msg=running")
	return daemon
}

// HasEnded does not wait.
func (p *Process) HasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Signal sends a signal by its name, such as HUP.
func (p *Process) Signal(name string) {
	p.prober.T.Helper()
	p.prober.Script("kill -" + name + " $(cat " + p.pidFile + ")")
}

// Wait waits for the process to end.
func (p *Process) Wait() Output {
	p.prober.T.Helper()
	Eventually(p.prober.T, "hpcanary to end", p.HasEnded)
	return Output{Stdout: p.stdout.String(), Stderr: p.Log(), Code: p.Cmd.ProcessState.ExitCode()}
}

// Results waits for a probe that was started with --format=json, and reads what it found.
func (p *Process) Results() ProbeOutput {
	p.prober.T.Helper()
	return ParseProbe(p.prober.T, p.Wait())
}

// Stop sends a signal, and waits for the process to end.
func (p *Process) Stop(signal string) Output {
	p.prober.T.Helper()
	p.Signal(signal)
	return p.Wait()
}

// Log returns what the process has written to standard error so far.
func (p *Process) Log() string {
	return p.stderr.String()
}

// AwaitLog waits until either output matches the pattern. It returns the pattern's group, or else the whole match.
func (p *Process) AwaitLog(pattern string) string {
	t := p.prober.T
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	var match []string
	Eventually(t, "the log to say "+pattern, func() bool {
		ended := p.HasEnded() // asked first, so that its last words are not missed
		match = wanted.FindStringSubmatch(p.Log() + p.stdout.String())
		if match == nil && ended {
			t.Fatalf("it ended without saying %s", pattern)
		}
		return match != nil
	})
	return cmp.Or(match[len(match)-1], match[0])
}

// Address returns the host and port that a daemon listens on.
func (p *Process) Address() string {
	p.prober.T.Helper()
	return p.AwaitLog(`listen=(\S+)`)
}

// Get fetches a route from a daemon on this machine. For a daemon in a lab, use Lab.Get.
func (p *Process) Get(route string) string {
	p.prober.T.Helper()
	return Get(p.prober.T, "http://"+p.Address()+route)
}

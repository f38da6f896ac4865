package harness

import (
	"cmp"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
)

func (b *Process) Get(route string) string {
	b.T.Helper()
	return Get(b.T, "http://"+b.Address()+route)
}

func (b *Process) Address() string {
	b.T.Helper()
	return b.AwaitLog(`listen=(\S+)`)
}

// Process is an hpcanary that was started and not waited for.
type Process struct {
	*Prober
	Cmd            *exec.Cmd
	pidFile        string
	stdout, Stderr *plaintext.Tail
	ended          chan struct{}
}

func (p *Prober) Start(args ...string) *Process {
	p.T.Helper()
	p.started++
	b := &Process{
		Prober: p, pidFile: fmt.Sprint("pid.", p.started), ended: make(chan struct{}),
		stdout: &plaintext.Tail{Limit: 1 << 20}, Stderr: &plaintext.Tail{Limit: 1 << 20},
	}
	b.Cmd = p.Shell("echo $$ >" + b.pidFile + "; exec " + commandLine(args))
	b.Cmd.Stdout = b.stdout
	b.Cmd.Stderr = b.Stderr
	b.Cmd.WaitDelay = time.Second
	if err := b.Cmd.Start(); err != nil {
		p.T.Fatal(err)
	}
	go func() {
		_ = b.Cmd.Wait()
		close(b.ended)
	}()
	p.T.Cleanup(func() {
		if !b.HasEnded() {
			b.Stop("TERM")
		}
		if p.T.Failed() || strings.Contains(b.Stderr.String(), "DATA RACE") {
			p.T.Errorf("%v said:\n%s", args, b.Stderr)
		}
	})
	return b
}

func (b *Process) HasEnded() bool {
	select {
	case <-b.ended:
		return true
	default:
		return false
	}
}

func (b *Process) Signal(name string) {
	b.T.Helper()
	Execute(b.T, b.Shell("kill -"+name+" $(cat "+b.pidFile+")"))
}

func (b *Process) Wait() Output {
	b.T.Helper()
	Eventually(b.T, "hpcanary to end", b.HasEnded)
	return Output{b.stdout.String(), b.Stderr.String(), b.Cmd.ProcessState.ExitCode()}
}

func (b *Process) Stop(signal string) Output {
	b.T.Helper()
	b.Signal(signal)
	return b.Wait()
}

// AwaitLog returns the first group of the pattern, or all of the match.
func (b *Process) AwaitLog(pattern string) string {
	b.T.Helper()
	var match []string
	Eventually(b.T, "the log to say "+pattern, func() bool {
		ended := b.HasEnded()
		match = regexp.MustCompile(pattern).FindStringSubmatch(b.Stderr.String() + b.stdout.String())
		if match == nil && ended {
			b.T.Fatalf("it ended without saying %s", pattern)
		}
		return match != nil
	})
	return cmp.Or(match[len(match)-1], match[0])
}

func (p *Prober) StartDaemon() *Process {
	p.T.Helper()
	b := p.Start("run")
	b.AwaitLog("msg=running")
	return b
}

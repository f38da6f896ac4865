// Package process runs other programs within bounds of time and output.
package process

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"hpcanary/internal/lib/plaintext"
)

const (
	longestStdout, longestStderr = 16 << 20, 64 << 10
	// patience is how long a killed process is waited for, and a child that keeps its parent's pipes open.
	patience = 500 * time.Millisecond
)

// Command is a program to run. A nil Env is this process's own.
type Command struct {
	Path  string
	Args  []string
	Env   []string
	Dir   string
	Stdin string
	// EndsChildren kills what the program leaves running in its process group.
	EndsChildren bool
}

// Output is what a program left behind.
type Output struct {
	Stdout, Stderr string
	// Code is the exit status, or 128 plus the signal.
	Code int
	// Truncated means that the start of Stdout was dropped.
	Truncated bool
}

// WasKilled tells a signal from the status 255 with which many programs just give up.
func (o Output) WasKilled() bool { return o.Code > 128 && o.Code <= 128+64 }

// Complaint quotes what a failed program said, or gives its status if it said nothing.
func (o Output) Complaint() string {
	for _, stream := range []string{o.Stderr, o.Stdout} {
		if strings.TrimSpace(stream) != "" {
			return plaintext.Quote(stream)
		}
	}
	return fmt.Sprintf("exit status %d and no message", o.Code)
}

// Run runs the command to its end. An exit status is no error; failing to start
// is, and so is the end of ctx, which comes with the output so far.
func Run(ctx context.Context, command Command) (Output, error) {
	stdout := &plaintext.Tail{Limit: longestStdout}
	stderr := &plaintext.Tail{Limit: longestStderr}
	cmd := exec.Command(command.Path, command.Args...)
	cmd.Env = command.Env
	cmd.Stdin = strings.NewReader(command.Stdin)
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.Dir = command.Dir
	code, err := Supervise(ctx, cmd)
	if command.EndsChildren && err == nil && syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) == nil {
		reapGroup(cmd.Process.Pid)
	}
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Code: code, Truncated: stdout.Truncated()}, err
}

// Supervise runs cmd in its own session and returns its exit status. When ctx
// ends it kills the process group, and abandons a process that cannot die, as
// on a hung mount.
func Supervise(ctx context.Context, cmd *exec.Cmd) (int, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = patience // a background child may keep the input open
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	var outputs pipes
	err := errors.Join(outputs.divert(&cmd.Stdout), outputs.divert(&cmd.Stderr))
	if err == nil {
		err = cmd.Start()
	}
	outputs.handOver()
	if err != nil {
		return 0, err
	}
	var waitErr error
	ended := make(chan struct{})
	go func() {
		waitErr = cmd.Wait()
		outputs.finish()
		close(ended)
	}()
	select {
	case <-ended:
		if cmd.ProcessState == nil {
			return 0, waitErr
		}
		if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			return 128 + int(status.Signal()), nil
		}
		return cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
	}
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have just ended
	select {
	case <-ended:
		reapGroup(cmd.Process.Pid)
	case <-time.After(patience):
	}
	return 0, ctx.Err()
}

// reapGroup collects the group's orphans, which are ours where we are process 1.
func reapGroup(group int) {
	go func() {
		for {
			if _, err := syscall.Wait4(-group, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
				return
			}
		}
	}()
}

// Quote makes text one word of a POSIX shell.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Pause waits for the duration, and reports false if ctx ended first.
func Pause(ctx context.Context, duration time.Duration) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

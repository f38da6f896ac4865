// Package process runs other programs within bounds of time and output.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"hpcanary/internal/lib/plaintext"
)

const (
	longestStdout = 16 << 20
	longestStderr = 64 << 10
	// gracePeriod is how long we wait for a killed process to end, and for a program's children to close its pipes.
	gracePeriod = 500 * time.Millisecond
	// GentleStop is the most time that StopsGently adds.
	GentleStop = 3 * time.Second
)

// Command is a program to run. A nil Env is this process's own.
type Command struct {
	Path  string
	Args  []string
	Env   []string
	Dir   string
	Stdin string
	// EndsChildren kills what the program leaves running in its process group, and all of the group if this process dies.
	EndsChildren bool
	// StopsGently gives a program that is cut short a few seconds after SIGTERM, to end the work that it has started elsewhere.
	StopsGently bool
	// Lock, if set, stays open in the program, and so is held for as long as that lives.
	Lock *os.File
}

// Output is what a program left behind.
type Output struct {
	Stdout, Stderr string
	// Code is the exit status, or 128 plus the signal.
	Code int
	// Truncated means that the start of Stdout was dropped.
	Truncated bool
}

// WasKilled reports whether a signal ended the program. It is false for the status 255, with which many programs just give up.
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

// Run runs the command to its end. An exit status other than 0 is not an error.
// A failure to start is one, and so is the end of ctx, which comes with the output so far.
func Run(ctx context.Context, command Command) (Output, error) {
	stdout := &plaintext.Tail{Limit: longestStdout}
	stderr := &plaintext.Tail{Limit: longestStderr}
	cmd := command.Prepare()
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	code, err := command.Supervise(ctx, cmd)
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Code: code, Truncated: stdout.Truncated()}, err
}

// Prepare returns the command for Supervise, without its outputs.
func (c Command) Prepare() *exec.Cmd {
	cmd := exec.Command(c.Path, c.Args...)
	cmd.Env = c.Env
	cmd.Stdin = strings.NewReader(c.Stdin)
	cmd.Dir = c.Dir
	if c.Lock != nil {
		cmd.ExtraFiles = []*os.File{c.Lock}
	}
	return cmd
}

// Supervise runs cmd in its own session and returns its exit status. When ctx
// ends it kills the process group, and abandons a process that cannot die, as
// on a hung mount.
func Supervise(ctx context.Context, cmd *exec.Cmd) (int, error) {
	return supervise(ctx, cmd, Command{})
}

// Supervise is for what Prepare has returned, and heeds EndsChildren and StopsGently.
func (c Command) Supervise(ctx context.Context, cmd *exec.Cmd) (int, error) {
	code, err := supervise(ctx, cmd, c)
	if c.EndsChildren && err == nil {
		endGroup(cmd.Process.Pid)
	}
	return code, err
}

func supervise(ctx context.Context, cmd *exec.Cmd, manners Command) (int, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = gracePeriod // a background child may keep the input open
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	var outputs pipes
	err := errors.Join(outputs.divert(&cmd.Stdout), outputs.divert(&cmd.Stderr))
	if err == nil {
		err = cmd.Start()
	}
	outputs.closeWriteEnds()
	if err != nil {
		return 0, err
	}
	if manners.EndsChildren {
		release := endWithUs(cmd.Process.Pid)
		defer release()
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
		return exitStatus(cmd.ProcessState), nil
	case <-ctx.Done():
	}
	if manners.StopsGently && syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) == nil {
		select {
		case <-ended:
		case <-time.After(GentleStop):
		}
	}
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have just ended
	select {
	case <-ended:
		reapGroup(cmd.Process.Pid)
	case <-time.After(gracePeriod):
	}
	return 0, ctx.Err()
}

// exitStatus gives 128 plus the signal for a process that was killed, as a shell does.
func exitStatus(state *os.ProcessState) int {
	status, ok := state.Sys().(syscall.WaitStatus)
	if ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// endGroup kills whatever is left in a process group.
func endGroup(group int) {
	err := syscall.Kill(-group, syscall.SIGKILL)
	if err == nil {
		reapGroup(group)
	}
}

// reapGroup collects the group's orphans. They become our children where we are process 1, as in a container.
func reapGroup(group int) {
	go func() {
		for {
			_, err := syscall.Wait4(-group, nil, 0, nil)
			if err != nil && !errors.Is(err, syscall.EINTR) {
				return
			}
		}
	}()
}

// Quote makes text one word of a POSIX shell.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Pause waits for the duration, and reports false if ctx ended first.
func Pause(ctx context.Context, duration time.Duration) bool {
	if duration <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

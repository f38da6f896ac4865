package remote

import (
	"context"
	"errors"
	"os/exec"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// localShell is the shell of a prober that runs on the cluster itself.
type localShell struct{}

func (localShell) close() {}

func (localShell) run(ctx context.Context, command command) (exit, error) {
	return runProgram(ctx, command, killLater, "/bin/sh", "-c")
}

// killPolicy says what becomes of a program that is still running when we stop waiting for it.
type killPolicy int

const (
	// killLater closes its standard input, as a lost connection would, and kills it only if it then fails to end.
	killLater killPolicy = iota
	killAtOnce
)

// runProgram starts a program on this host, with the command's text as its last argument.
func runProgram(ctx context.Context, command command, policy killPolicy, program string, args ...string) (exit, error) {
	const (
		longestRun       = time.Hour
		graceAfterCancel = time.Minute
	)
	cmd := exec.Command(program, append(args, command.text)...)
	cmd.Stdout = command.output
	cmd.Stderr = &command.output.other
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return exit{}, cannotStart(err)
	}
	defer stdin.Close()
	go command.feed(stdin, stdin.Close)

	alive, kill := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan struct{})
	var code int
	var runErr error
	go func() {
		defer close(ended)
		defer kill()
		code, runErr = process.Supervise(alive, cmd)
	}()
	if policy == killAtOnce {
		defer func() {
			kill()
			<-ended
		}()
	}
	killTimer := time.AfterFunc(longestRun, kill)
	context.AfterFunc(alive, func() { killTimer.Stop() })

	select {
	case <-ended:
		if runErr != nil {
			return exit{}, cannotStart(runErr)
		}
		return exit{seen: true, code: code}, nil
	case <-command.output.complete:
		return exit{}, nil
	case <-ctx.Done():
		killTimer.Reset(graceAfterCancel)
		return exit{}, ctx.Err()
	}
}

func cannotStart(err error) error {
	failure := fault.Unknown(results.ReasonProber, phaseConnect, "this host cannot start a program: "+err.Error())
	return errors.Join(failure, errNotStarted)
}

package remote

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// thisHost is the shell of a prober that runs on the cluster itself.
type thisHost struct{}

func (thisHost) close() {}

func (thisHost) run(ctx context.Context, command command) (exit, error) {
	return runProgram(ctx, command, mayLinger, "/bin/sh", "-c")
}

// parting is what becomes of a program that is still running when it is no longer waited for.
type parting int

const (
	// mayLinger closes its standard input, as a lost connection would, and kills it only if it outstays that.
	mayLinger parting = iota
	killAtOnce
)

// runProgram hands the command, as a last argument, to a program on this host.
func runProgram(ctx context.Context, command command, parting parting, program string, args ...string) (exit, error) {
	const grace = time.Minute
	cmd := exec.Command(program, append(args, command.text)...)
	cmd.Stdout = command.output
	cmd.Stderr = &command.output.chatter
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return exit{}, notStartedHere(err)
	}
	defer stdin.Close()
	go func() {
		if command.stdin != nil {
			_, _ = io.Copy(stdin, command.stdin) // a command that ends early says why
		}
		if !command.holdStdin {
			_ = stdin.Close()
		}
	}()
	alive, kill := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan struct{})
	var code int
	var failure error
	go func() {
		defer close(ended)
		defer kill()
		code, failure = process.Supervise(alive, cmd)
	}()
	if parting == killAtOnce {
		defer func() {
			kill()
			<-ended
		}()
	}
	timer := time.AfterFunc(time.Hour, kill)
	context.AfterFunc(alive, func() { timer.Stop() })
	select {
	case <-ended:
		if failure != nil {
			return exit{}, notStartedHere(failure)
		}
		return exit{seen: true, code: code}, nil
	case <-command.output.done:
		return exit{}, nil
	case <-ctx.Done():
		timer.Reset(grace)
		return exit{}, ctx.Err()
	}
}

func notStartedHere(err error) error {
	return errors.Join(fault.Unknown(results.ReasonProber, phaseConnect, "this host cannot start a program: "+err.Error()), errNotStarted)
}

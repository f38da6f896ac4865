package remote

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"time"

	"hpcanary/internal/process"
)

// programShell hands each command, as a last argument, to a program on this host.
type programShell struct {
	argv []string
	// explain, if set, tells the program's own failures from those of the command.
	explain func(code int, said string) error
}

var thisHost = programShell{argv: []string{"/bin/sh", "-c"}}

func (programShell) close() {}

// run ends a command by closing its standard input, as a lost connection would,
// and kills it only if it outstays that.
func (p programShell) run(ctx context.Context, command command) (exit, error) {
	const grace = time.Minute
	cmd := exec.Command(p.argv[0], slices.Concat(p.argv[1:], []string{command.text})...)
	cmd.Stdout, cmd.Stderr = command.output, &command.output.chatter
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return exit{}, errors.Join(err, errNotStarted)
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
	ended := make(chan error, 1)
	var code int
	go func() {
		defer kill()
		var err error
		code, err = process.Supervise(alive, cmd)
		ended <- err
	}()
	timer := time.AfterFunc(time.Hour, kill)
	context.AfterFunc(alive, func() { timer.Stop() })
	select {
	case err := <-ended:
		if err != nil {
			return exit{}, errors.Join(err, errNotStarted)
		}
		if p.explain != nil && !command.output.satisfied() {
			err = p.explain(code, command.output.said())
		}
		return exit{seen: true, code: code}, err
	case <-command.output.done:
		return exit{}, nil
	case <-ctx.Done():
		timer.Reset(grace)
		return exit{}, ctx.Err()
	}
}

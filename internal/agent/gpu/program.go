package gpu

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"hpcanary/internal/agent/gpu/kernel"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
)

// program is a running hpcanary-gpu.
type program struct {
	// events is closed once the program has ended or been abandoned. Only then are output and err set.
	events chan kernel.Event
	output process.Output
	err    error
	input  *os.File
}

// programPath is where the program must lie.
func programPath() string {
	self, _ := os.Executable() // without it, the start fails and says so
	return self + ProgramSuffix
}

// startProgram kills the program when ctx ends. The caller must read its events until they end.
func startProgram(ctx context.Context, order kernel.Order, lock *os.File) (*program, error) {
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	if err := json.NewEncoder(input).Encode(order); err != nil {
		return nil, errors.Join(err, stdin.Close(), input.Close())
	}
	// The drivers would otherwise keep what they have compiled, in the account's home.
	env := append(os.Environ(), "CUDA_CACHE_DISABLE=1", "AMD_COMGR_CACHE=0")
	cmd := process.Command{Path: programPath(), Env: env, Lock: lock}.Prepare()
	lines, stdout := io.Pipe()
	stderr := &firstBytes{Tail: plaintext.Tail{Limit: 250}}
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = stderr

	const eventsInAReading = 1 << 12 // so that a slow reading of the GPUs' health never holds up their load
	started := &program{events: make(chan kernel.Event, eventsInAReading), input: input}
	go func() {
		defer stdout.Close()
		defer stdin.Close()
		started.output.Code, started.err = process.Supervise(ctx, cmd)
		started.output.Stderr = stderr.String()
	}()
	go func() {
		defer close(started.events)
		for scanner := bufio.NewScanner(lines); scanner.Scan(); {
			var event kernel.Event
			if json.Unmarshal(scanner.Bytes(), &event) == nil {
				started.events <- event
			}
		}
		_, _ = io.Copy(io.Discard, lines) // a line was too long, and the program must not block
	}()
	return started, nil
}

// stopLoad has the program finish its launches and end. It may be called again.
func (p *program) stopLoad() { _ = p.input.Close() }

// firstBytes keeps the start of a program's errors, which is where a crash gives its cause.
type firstBytes struct{ plaintext.Tail }

func (f *firstBytes) Write(data []byte) (int, error) {
	if room := f.Limit - len(f.String()); room > 0 {
		_, _ = f.Tail.Write(data[:min(room, len(data))])
	}
	return len(data), nil
}

package journey

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// toEnd is how long a leg may take to stop its programs, after the last of its time.
const toEnd = 2*process.GentleStop + 2*time.Second

// Longest is the most time that Run takes with that limit.
func Longest(limit time.Duration) time.Duration { return limit + Overtime(limit) + toEnd }

// Run runs the leg in a child process, which holds the lock, if there is one, for as long as it lives.
// When ctx ends, the child stops and cleans up. Only a job waits for all of that, since its end would kill the child.
func (l Leg) Run(ctx context.Context, lock *os.File) Outcome {
	const patience = 2 * time.Second
	orders, sendOrders, err := os.Pipe()
	if err != nil {
		return outcomeOf(err)
	}
	defer sendOrders.Close()
	ended := make(chan Outcome, 1)
	go func() {
		defer orders.Close()
		ended <- l.runChild(orders, lock)
	}()
	_ = json.NewEncoder(sendOrders).Encode(l) // a child that has gone says so itself
	select {
	case outcome := <-ended:
		return outcome
	case <-ctx.Done():
	}
	sendOrders.Close()
	wait := patience
	if l.InJob {
		wait = Longest(l.Limit)
	}
	select {
	case <-ended:
	case <-time.After(wait):
	}
	return outcomeOf(fault.Unknown(results.ReasonUntested, "", "stopped before the journey ended"))
}

func outcomeOf(err error) Outcome { return Outcome{Result: fault.Result(err)} }

func (l Leg) runChild(orders, lock *os.File) (outcome Outcome) {
	self, err := os.Executable()
	if err != nil {
		return outcomeOf(err)
	}
	ctx, cancel := process.WithRunTime(context.Background(), Longest(l.Limit))
	defer cancel()
	stdout, stderr := newStream(""), newStream("")
	cmd := process.Command{Path: self, Args: []string{"agent", "journey"}, Lock: lock}.Prepare()
	cmd.Stdin = orders
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	code, err := process.Supervise(ctx, cmd)
	switch {
	case ctx.Err() != nil:
		return outcomeOf(l.folderFault(results.ReasonHung, "the journey is stuck after "+units.FormatDuration(Longest(l.Limit))))
	case err != nil:
		return outcomeOf(err)
	case json.Unmarshal([]byte(stdout.take()), &outcome) != nil:
		said := process.Output{Stderr: stderr.take(), Code: code}.Complaint()
		return outcomeOf(fault.Unknown(results.ReasonAgent, "", "the journey's process ended without a result: "+said))
	}
	return outcome
}

// folderFault blames the cluster only for a folder of its own.
func (l Leg) folderFault(reason results.Reason, message string) error {
	message += "; its folder is " + l.Folder
	if l.OnProber {
		return fault.Unknown(results.ReasonProber, "", message)
	}
	return fault.Fail(reason, "", message)
}

// Serve is the main function of the child process. It stops the steps when its input ends, as it does when its parent dies.
func Serve(in io.Reader, out io.Writer) error {
	const lockDescriptor = 3
	syscall.CloseOnExec(lockDescriptor) // or a server that a step leaves running would hold it
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	reader := bufio.NewReader(in)
	line, readErr := reader.ReadBytes('\n')
	var leg Leg
	if err := errors.Join(readErr, json.Unmarshal(line, &leg)); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, reader)
		cancel()
	}()
	return json.NewEncoder(out).Encode(leg.walk(ctx))
}

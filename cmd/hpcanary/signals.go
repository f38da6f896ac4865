package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// interruptible returns a context that the first signal ends. After that, only a second Ctrl-C stops the clean-up,
// since timeout(1) and systemd send their signal twice.
func interruptible(messages io.Writer) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup has it ignored, and it must stay so
		signal.Notify(signals, syscall.SIGHUP)
	}
	discardSignals(syscall.SIGPIPE)
	go func() {
		<-signals
		fmt.Fprintln(messages, "Stopping and cleaning up. Press Ctrl-C again to leave at once.")
		cancel()
		exitOnSecondInterrupt(signals)
	}()
	return ctx, cancel
}

// discardSignals keeps the signals from ending this process.
// With signal.Ignore, the programs that it starts would ignore them too.
func discardSignals(signals ...os.Signal) { signal.Notify(make(chan os.Signal, 1), signals...) }

// exitOnSecondInterrupt is called after the first signal. It passes over an immediate repeat of that one,
// which "go run" and terminals may deliver.
func exitOnSecondInterrupt(signals <-chan os.Signal) {
	first := time.Now()
	for received := range signals {
		if received == os.Interrupt && time.Since(first) > 200*time.Millisecond {
			fmt.Fprintln(os.Stderr, "hpcanary: left without cleaning up; run hpcanary cleanup")
			os.Exit(exitCouldNotTell)
		}
	}
}

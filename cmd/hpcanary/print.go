package main

import (
	"cmp"
	"io"
	"log/slog"
	"os"

	"hpcanary/internal/output"
)

// stdoutErr is the first failure to write a screen to stdout. The exit status reports it, so that the code which prints need not.
var stdoutErr error

type checkedStdout struct{}

func (checkedStdout) Write(text []byte) (int, error) {
	written, err := os.Stdout.Write(text)
	stdoutErr = cmp.Or(stdoutErr, err)
	return written, err
}

func stdoutScreen() output.Screen {
	screen := output.NewScreen(os.Stdout)
	screen.Out = checkedStdout{}
	return screen
}

// printDocument writes a document as JSON, or else has printText show it.
func printDocument[T any](format format, document T, printText func(output.Screen)) error {
	if format == formatJSON {
		return output.WriteJSON(os.Stdout, document)
	}
	printText(stdoutScreen())
	return nil
}

// quietLog is for commands that end by themselves. It shows only warnings and errors, without their time.
func quietLog(out io.Writer) *slog.Logger {
	dropTime := func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attr
	}
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: dropTime}))
}

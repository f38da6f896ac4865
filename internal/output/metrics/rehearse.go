package metrics

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"hpcanary/config"
	"hpcanary/internal/output/deliver"
)

// Rehearsal is a way for doctor to try an output without giving it any data.
type Rehearsal struct {
	Name string
	// Proves says what is known if Try succeeds.
	Proves string
	Try    func(context.Context) error
}

// Rehearsals returns one for each push that is configured.
func Rehearsals(outputs *config.Outputs) []Rehearsal {
	var rehearsals []Rehearsal
	add := func(name, proves string, try func(context.Context) error) {
		rehearsals = append(rehearsals, Rehearsal{Name: name, Proves: proves, Try: try})
	}
	writeNothing := func(io.Writer) {}
	pushes := outputs.Pushes
	if pushes.Checkmk.Every > 0 {
		add("checkmk", pushes.Checkmk.Spool+" can be written", func(context.Context) error {
			return tryFolder(pushes.Checkmk.Spool)
		})
	}
	if pushes.Graphite.Every > 0 {
		add("graphite", pushes.Graphite.Address+" takes a connection", func(ctx context.Context) error {
			return sendToCarbon(ctx, pushes.Graphite.Address, gzipped(writeNothing))
		})
	}
	if pushes.VictoriaMetrics.Every > 0 {
		add("victoriametrics", "it takes an empty import", func(ctx context.Context) error {
			return deliver.Send(ctx, pushes.VictoriaMetrics.Endpoint, importRequest(gzipped(writeNothing)))
		})
	}
	if pushes.Heartbeat.Every > 0 {
		add("heartbeat", "its server answers", func(ctx context.Context) error {
			return deliver.Ping(ctx, pushes.Heartbeat.Endpoint)
		})
	}
	if folder := outputs.Public.Folder; folder != "" {
		add("public files", describePublicFolder(folder), func(context.Context) error {
			err := makeReadableFolder(folder)
			if err != nil {
				return err
			}
			return tryFolder(folder)
		})
	}
	return rehearsals
}

// tryFolder writes an empty file there, and removes it.
func tryFolder(folder string) error {
	const name = ".hpcanary-trial"
	err := writeReadable(folder, name, nil)
	if err != nil {
		return err
	}
	return os.Remove(filepath.Join(folder, name))
}

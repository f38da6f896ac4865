package metrics

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"hpcanary/config"
	"hpcanary/internal/output/deliver"
)

// Rehearsal tries an output, and gives it no data. Shown is what it proves if it works.
type Rehearsal struct {
	Name, Shown string
	Try         func(context.Context) error
}

// Rehearsals has one for each output that is configured.
func Rehearsals(outlets *config.Outputs) (all []Rehearsal) {
	pushes := outlets.Pushes
	nothing := func(io.Writer) {}
	add := func(isSet bool, name, shown string, try func(context.Context) error) {
		if isSet {
			all = append(all, Rehearsal{name, shown, try})
		}
	}
	add(pushes.Checkmk.Every > 0, "checkmk", pushes.Checkmk.Spool+" can be written", func(context.Context) error { return tryFolder(pushes.Checkmk.Spool) })
	add(pushes.Graphite.Every > 0, "graphite", pushes.Graphite.Address+" takes a connection", func(ctx context.Context) error {
		return sendLines(ctx, pushes.Graphite.Address, compressed(nothing))
	})
	add(pushes.VictoriaMetrics.Every > 0, "victoriametrics", "it takes an empty import", func(ctx context.Context) error {
		return deliver.Send(ctx, pushes.VictoriaMetrics.Endpoint, importOf(nothing))
	})
	add(pushes.Heartbeat.Every > 0, "heartbeat", "its server answers", func(ctx context.Context) error { return deliver.Ping(ctx, pushes.Heartbeat.Endpoint) })
	add(outlets.Public.Folder != "", "public files", outlets.Public.Folder+" can be written", func(context.Context) error {
		if err := os.MkdirAll(outlets.Public.Folder, 0o755); err != nil {
			return err
		}
		return tryFolder(outlets.Public.Folder)
	})
	return all
}

func tryFolder(folder string) error {
	const name = ".hpcanary-trial"
	if err := replace(folder, name, nil); err != nil {
		return err
	}
	return os.Remove(filepath.Join(folder, name))
}

package status

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/probes"
	"hpcanary/results"
)

func planOf(t *testing.T, check string) *probes.Plan {
	t.Helper()
	path := filepath.Join(t.TempDir(), "c.yaml")
	_ = os.WriteFile(path, []byte("state_dir: .\nchecks: {"+check+": {kind: tcp, targets: ['127.0.0.1:1']}}"), 0o600)
	plan, err := probes.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestACrashInReadingTheStoreCostsOnlyThePast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := New(nil, slog.New(slog.DiscardHandler)) // each use of its store panics
		w.Snapshot = func(time.Time) Snapshot { panic("BUG") }
		w.Apply(planOf(t, "port"))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go w.Run(ctx)
		w.AwaitHistory(ctx)
		w.Observe(results.Result{Check: "port", Finding: results.Finding{Status: results.Pass}, Start: time.Now()})
		time.Sleep(2 * time.Hour)
		if runs := w.history.current()["port"]; len(runs) != 1 {
			t.Errorf("got %+v", runs)
		}
		if _, err := w.Trial(); err == nil {
			t.Error("the trial's crash is not shown")
		}
	})
}

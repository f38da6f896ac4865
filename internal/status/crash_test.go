package status

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/store"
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
		s := New(new(store.Store), slog.New(slog.DiscardHandler)) // its store has no database, so each reading panics
		s.Snapshot = func(time.Time) engine.Snapshot { panic("BUG") }
		s.Apply(planOf(t, "port"))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go s.Run(ctx)
		s.AwaitHistory(ctx)
		s.Observe(results.Result{Check: "port", Finding: results.Finding{Status: results.Pass}, Start: time.Now()})
		time.Sleep(2 * time.Hour)
		if runs := s.runs.current()["port"]; len(runs) != 1 {
			t.Errorf("got %+v", runs)
		}
		if _, err := s.Trial(); err == nil {
			t.Error("the trial's crash is not shown")
		}
	})
}

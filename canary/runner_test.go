package canary

import (
	"log/slog"
	"sync/atomic"
	"testing"

	"hpcanary/config"
	"hpcanary/internal/store"
)

// newTestRunner returns a runner with a state folder of its own, which lasts as long as the test.
func newTestRunner(t *testing.T, settings *config.Cluster, cluster Transport, owner string) *Runner {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	state, err := store.Open(t.TempDir(), log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	return NewRunner(settings, cluster, state, owner, new(atomic.Int64), log)
}

package harness

import (
	"log/slog"
	"path/filepath"

	"hpcanary/internal/store"
)

// AgeImports makes the state folder forget when its results were imported, so that they are pruned by their own age.
func (p *Prober) AgeImports() {
	p.T.Helper()
	state, err := store.OpenExisting(filepath.Join(p.Dir, "state"), slog.New(slog.DiscardHandler))
	if err != nil {
		p.T.Fatal(err)
	}
	defer state.Close()
	state.Remember("imported-days", nil)
}

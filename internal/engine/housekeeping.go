package engine

import (
	"context"
	"errors"
	"time"

	"hpcanary/internal/lib/process"
)

// keepHouse prunes the old days and sums up the past ones, soon after the start and then each hour.
func (d *Daemon) keepHouse(ctx context.Context) {
	for pause := 5 * time.Second; process.Pause(ctx, pause); pause = time.Hour {
		pruneErr := d.prune(ctx)
		summaryErr := d.store.Summarise(ctx)
		if err := errors.Join(pruneErr, summaryErr); err != nil {
			d.log.Warn("some old results were not summed up or pruned, and stay as they are", "error", err)
		}
	}
}

func (d *Daemon) prune(ctx context.Context) error {
	keep := time.Duration(d.keepResults.Load())
	notBefore := d.pruneAfter.Load()
	mayPrune := notBefore == nil || time.Now().After(*notBefore)
	if keep <= 0 || !mayPrune {
		return nil
	}
	return d.store.Prune(ctx, d.clock.Now().Add(-keep))
}

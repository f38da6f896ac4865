package engine

import (
	"context"
	"errors"
	"time"

	"hpcanary/internal/lib/process"
)

// keepHouse sums up past days, and prunes the old ones, soon after the start and then each hour.
func (d *Daemon) keepHouse(ctx context.Context) {
	for pause := 5 * time.Second; process.Pause(ctx, pause); pause = time.Hour {
		var err error
		if keep, after := time.Duration(d.keepResults.Load()), d.pruneAfter.Load(); keep > 0 && (after == nil || time.Now().After(*after)) {
			err = d.store.Prune(ctx, d.clock.Now().Add(-keep))
		}
		err = errors.Join(err, d.store.Summarise(ctx))
		if err != nil {
			d.log.Warn("some old results were not summed up or pruned, and stay as they are", "error", err)
		}
	}
}

// watchControls finds a control that is dead while there is still time to mend it.
func (d *Daemon) watchControls(ctx context.Context) {
	for pause := time.Second; process.Pause(ctx, pause); pause = time.Minute {
		d.lookout.look(ctx)
	}
}

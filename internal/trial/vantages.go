package trial

import (
	"errors"
	"fmt"

	"hpcanary/internal/engine/peer"
	"hpcanary/internal/store"
)

// requirePeers refuses terms whose other vantages could not give evidence.
func (r Runner) requirePeers(state *store.Store) error {
	if r.Terms.Vantages != nil && !state.IsClaimed(store.Daemon) {
		return errors.New("the terms have several vantages, whose results only the daemon fetches; start hpcanary run first")
	}
	for _, vantage := range r.Terms.Vantages {
		for _, name := range r.Terms.ScheduledChecks(r.Plan.Config.Rules) {
			if _, differs := peer.RunsOtherwise(state, vantage, r.Plan.Check(name)); differs {
				const format = "the prober %s has other settings for %s, so its passes prove nothing; give both the same"
				return fmt.Errorf(format, vantage, name)
			}
		}
	}
	return nil
}

package engine

import (
	"time"

	"hpcanary/internal/engine/peer"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// Snapshot is how the checks and the prober stand at one moment.
type Snapshot struct {
	// States are in the order of the config.
	States []health.State
	// HasDaemon means that some process is running the checks on their schedules.
	HasDaemon bool
	// Controls are as the daemon last saw them.
	Controls []health.Control
	// Peers are the other probers. The States are this prober's own.
	Peers []peer.Status

	// Only a daemon's own snapshot has the rest.

	// Unable are the checks that it has asked its peers to take over.
	Unable []string
	// ControllerCalls counts our calls to each cluster's controller.
	ControllerCalls map[string]int64
	Overlay         store.Overlay
	// StoreFailure, if set, is why nothing could be stored since StoreFailingSince.
	StoreFailure      error
	StoreFailingSince time.Time
}

// StoreWorks reports whether results are being stored.
func (s Snapshot) StoreWorks() bool { return s.StoreFailure == nil }

// Snapshot gives the daemon's state from memory, so it works while the disk refuses writes. It starts no probe.
func (d *Daemon) Snapshot(now time.Time) Snapshot {
	overlay, _ := d.store.Overlay() // if it cannot be read, the last one stands
	d.loadAdhocRounds()
	unable := d.Unable()
	d.mu.Lock()
	defer d.mu.Unlock()
	snapshot := Snapshot{
		HasDaemon:       true,
		Peers:           d.peers.Peers(),
		Unable:          unable,
		Controls:        d.connectivity.latest(),
		ControllerCalls: map[string]int64{},
		Overlay:         overlay,
	}
	snapshot.StoreFailingSince, snapshot.StoreFailure = d.store.Failure()
	for _, name := range d.names {
		state := health.Present(now, d.states[name], d.adhoc[name])
		if state.Verdict.Start.IsZero() {
			state = health.Untested(name, "no result yet")
		}
		snapshot.States = append(snapshot.States, state.At(now))
	}
	for cluster, calls := range d.calls {
		snapshot.ControllerCalls[cluster] = calls.Load()
	}
	return snapshot
}

// StoredSnapshot gives the state as a process other than the daemon sees it: from each check's latest rounds in the store.
// State is nil if nothing has been recorded.
func StoredSnapshot(plan *probes.Plan, state *store.Store, now time.Time) (Snapshot, error) {
	if state == nil {
		return Snapshot{States: health.Current(plan.CheckNames(), nil, now), Peers: peer.Stored(plan, nil)}, nil
	}
	rounds, err := state.LatestRounds(plan.Config.Vantage)
	if err != nil {
		return Snapshot{}, err
	}
	snapshot := Snapshot{States: health.Current(plan.CheckNames(), rounds, now), HasDaemon: state.IsClaimed(store.Daemon)}
	snapshot.Peers = peer.Stored(plan, state)
	if snapshot.HasDaemon && len(plan.Config.Controls) > 0 {
		snapshot.Controls, _ = store.LoadMemo[[]health.Control](state, controlsMemo) // without the memo there are none
	}
	return snapshot, nil
}

package engine

import (
	"hpcanary/internal/health"
	"hpcanary/internal/store"
)

// Snapshot is how the checks and the prober stand at one moment.
type Snapshot struct {
	// States are in the order of the config.
	States []health.State
	// ControllerCalls counts our calls to each cluster's controller.
	ControllerCalls map[string]int64
	Controls        []health.Control
	Overlay         store.Overlay
	StoreWorks      bool
}

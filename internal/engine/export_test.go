package engine

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/engine/uplink"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// The tests are in a package of their own, since the simulations use packages that import this one.
// This file lets them replace the clock, the network and the cluster.

const AdhocMemo = adhocMemo

// Fakes are what a test's daemon has in the place of its machine.
type Fakes struct {
	Clock   clockwork.Clock
	Network uplink.Network
	// Poll is how often the daemon looks at the clock and the store.
	Poll time.Duration
	// Vantage is "v" if it is empty.
	Vantage string
}

// NewDaemonOn returns a daemon that claims no state folder.
func NewDaemonOn(fakes Fakes, state *store.Store, observer Observer, log *slog.Logger) (*Daemon, error) {
	machine := environment{clock: fakes.Clock, network: fakes.Network, poll: fakes.Poll}
	return newDaemon(machine, cmp.Or(fakes.Vantage, "v"), state, observer, log, func() {})
}

// UseCluster sends the jobs of the plan's first cluster to a fake. It must come before Apply.
func (d *Daemon) UseCluster(plan *probes.Plan, fake canary.Transport) {
	d.clusters = d.openClusters(plan)
	d.useCluster(d.clusters, plan.Config.Clusters[0], fake)
}

func (e *engine) useCluster(opened liveClusters, settings *config.Cluster, fake canary.Transport) {
	opened[settings.Name].canaries = canary.NewRunner(settings, fake, e.store, e.owner, new(atomic.Int64), e.log)
}

// FakeRun is a Once that has been opened and has not run yet.
type FakeRun struct{ opened *onceRun }

func (o Once) OpenOn(network uplink.Network, state *store.Store) FakeRun {
	opened := o.open(state, slog.Default())
	opened.uplink = uplink.New(network, state)
	return FakeRun{opened: opened}
}

// UseCluster sends the jobs of the plan's first cluster to a fake.
func (r FakeRun) UseCluster(fake canary.Transport) {
	r.opened.useCluster(r.opened.clusters, r.opened.Plan.Config.Clusters[0], fake)
}

func (r FakeRun) DialControlsWith(dial func(ctx context.Context, network, address string) (net.Conn, error)) {
	r.opened.connectivity.dial = dial
}

func (r FakeRun) TryControls(ctx context.Context) { r.opened.connectivity.tryControls(ctx) }

func (r FakeRun) Run(ctx context.Context) Outcome {
	defer r.opened.clusters.close()
	return r.opened.run(ctx)
}

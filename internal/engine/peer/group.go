package peer

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Engine is what a Group needs of its daemon.
type Engine interface {
	// OwnState is from the daemon's own last round.
	OwnState(check string) health.State
	// Unable is for a Standing.
	Unable() []string
	// HearState is told of a peer's new round.
	HearState(before, after health.State)
}

// Listener is told what has come from the peers, from many goroutines.
type Listener interface {
	// HearVerdict gets those that are newer than all before, in order.
	HearVerdict(results.Result)
	// HearHistory means that older ones have been stored, and HearNews that anything else has changed.
	HearHistory()
	HearNews()
}

// Group is a prober's side of its peers. Its exported fields must be set before the first Apply.
type Group struct {
	Listener Listener
	// Dial, if set, takes the place of the network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	engine Engine
	store  *store.Store
	log    *slog.Logger
	plan   atomic.Pointer[probes.Plan]
	config atomic.Pointer[Standing]
	recent recent
	// alerts is what the receivers have been told, in a form that only package alert knows.
	alerts atomic.Pointer[ownAlerts]

	// links is replaced and never changed. Only Apply and Close write it.
	links   atomic.Pointer[[]*link]
	pulling sync.WaitGroup
}

type ownAlerts struct {
	text json.RawMessage
	mark string
}

// New asks nobody before Apply.
func New(engine Engine, state *store.Store, log *slog.Logger) *Group {
	g := &Group{engine: engine, store: state, log: log}
	g.recent.epoch = rand.Text()
	g.recent.news = make(chan struct{})
	g.links.Store(new([]*link))
	g.alerts.Store(&ownAlerts{text: json.RawMessage("null")})
	state.OnNewJob(g.recent.wake)
	return g
}

// Apply starts to pull from the plan's peers, and stops pulling from any other.
func (g *Group) Apply(plan *probes.Plan) {
	g.Close()
	g.config.Store(new(configOf(plan)))
	g.plan.Store(plan)
	old := *g.links.Load()
	var links []*link
	for _, settings := range plan.Config.Peers() {
		g.recent.begin()
		next := newLink(g, plan, settings)
		if at := slices.IndexFunc(old, func(other *link) bool { return other.Peer == settings }); at >= 0 {
			next.follow(old[at])
		}
		links = append(links, next)
	}
	g.links.Store(&links)
	for _, one := range links {
		g.pulling.Go(one.run)
	}
	g.recent.wake()
}

// Close stops all pulling.
func (g *Group) Close() {
	for _, one := range *g.links.Load() {
		one.stop()
	}
	g.pulling.Wait()
}

// Record takes each of the daemon's own results.
func (g *Group) Record(result results.Result) {
	if isFed(result) {
		g.recent.add(result)
	}
}

// Announce has the peers that are waiting told at once of a change in the Standing.
func (g *Group) Announce() { g.recent.wake() }

// Peers says how each stands, by name.
func (g *Group) Peers() (peers []Status) {
	for _, one := range *g.links.Load() {
		peers = append(peers, one.status())
	}
	return peers
}

// AwaitContact waits until each peer has been caught up with, or has failed to answer.
func (g *Group) AwaitContact(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	for _, one := range *g.links.Load() {
		select {
		case <-one.tried:
		case <-one.ctx.Done():
		case <-ctx.Done():
		}
	}
}

// ShowAlerts sets what AlertsRoute serves. If isNews, the peers come for it at once.
func (g *Group) ShowAlerts(text json.RawMessage, isNews bool) {
	next := &ownAlerts{text: text, mark: g.alerts.Load().mark}
	if isNews {
		next.mark = rand.Text()
	}
	g.alerts.Store(next)
	if isNews {
		g.recent.wake()
	}
}

// Alerts is the answer to AlertsRoute.
func (g *Group) Alerts() json.RawMessage { return g.alerts.Load().text }

// AskForAlerts asks each peer that answers what it has delivered. It returns how they stand then, and which of them have answered.
func (g *Group) AskForAlerts(ctx context.Context) (peers []Status, hasAnswered []bool) {
	links := *g.links.Load()
	peers = make([]Status, len(links))
	hasAnswered = make([]bool, len(links))
	var all sync.WaitGroup
	for i, one := range links {
		all.Go(func() {
			hasAnswered[i] = one.pullAlerts(ctx) == nil
			peers[i] = one.status()
		})
	}
	all.Wait()
	return peers, hasAnswered
}

// Status is how a peer stands. Its times are by this host's clock. Its maps and slices must not be changed.
type Status struct {
	Name string `json:"name"`
	// HeardAt is zero if it has never answered. Error is why the last request failed, if it did.
	HeardAt time.Time `json:"heard_at,omitzero"`
	Error   string    `json:"error,omitempty"`
	IsGone  bool      `json:"gone"`
	// IsBehind means that some of its older results have yet to come.
	IsBehind bool `json:"behind,omitempty"`
	// OffsetSeconds is how far its clock is ahead, or zero if that is within health.ClockTolerance.
	OffsetSeconds float64 `json:"clock_offset_seconds"`
	// Differences say in words how its config or version differs from this prober's.
	Differences []string `json:"differences,omitempty"`

	// IsAwaited means that this process has only just begun to ask it, and has had no answer yet.
	IsAwaited bool                    `json:"-"`
	GoneAfter time.Duration           `json:"-"`
	Standing  *Standing               `json:"-"`
	States    map[string]health.State `json:"-"`
	// Alerts is its last answer to AlertsRoute, or nil.
	Alerts json.RawMessage `json:"-"`
}

// Offset is how far its clock is ahead.
func (s Status) Offset() time.Duration { return time.Duration(s.OffsetSeconds * float64(time.Second)) }

// Answers means that its last request worked.
func (s Status) Answers() bool { return s.Error == "" && !s.IsAwaited && !s.IsGone }

// State is its last round of a check. Its verdict has a zero Start if there is none.
func (s Status) State(check string) health.State { return s.States[check].Shifted(-s.Offset()) }

// Stored gives the peers as a daemon has left them in the store, for another process.
func Stored(plan *probes.Plan, state *store.Store) (peers []Status) {
	for _, settings := range plan.Config.Peers() {
		status := Status{Name: settings.Name, Error: "no daemon has asked it yet", Standing: &Standing{}}
		if state != nil {
			status = loadMemory(state, settings.Name).restore(state, settings.Name)
		}
		status.GoneAfter = settings.GoneAfter
		peers = append(peers, status)
	}
	return peers
}

// IsGone is as the daemon last stored it.
func IsGone(state *store.Store, name string) bool { return loadMemory(state, name).Status.IsGone }

// RunsOtherwise reports whether a peer was last heard to have other settings for the check.
func RunsOtherwise(state *store.Store, name string, check *probes.Check) (digest string, differs bool) {
	digest, hasCheck := loadMemory(state, name).Checks.Get(check.Name)
	return digest, hasCheck && digest != digestOfCheck(check)
}

// differencesFrom names what would make the two probers' figures or alerts unlike.
func (s *Standing) differencesFrom(own *Standing) (found []string) {
	const mostNamed = 5
	var checks []string
	for _, check := range slices.Concat(own.Checks, s.Checks) {
		isSame := slices.Contains(own.Checks, check) && slices.Contains(s.Checks, check)
		if !isSame && !slices.Contains(checks, check.Name) && len(checks) <= mostNamed {
			checks = append(checks, check.Name)
		}
	}
	if len(checks) > mostNamed {
		checks[mostNamed] = "others"
	}
	if s.Version != own.Version {
		found = append(found, "it runs version "+s.Version)
	}
	if checks != nil {
		found = append(found, "its config differs in "+strings.Join(checks, ", "))
	} else if s.Rules != own.Rules {
		found = append(found, "its rules for availability, or its time zone, differ")
	}
	if !slices.Equal(s.Receivers, own.Receivers) {
		found = append(found, "it has other receivers of alerts")
	}
	if !slices.Equal(s.Vantages, own.Vantages) {
		found = append(found, "it has other peers, so alerts and jobs may come twice")
	}
	return found
}

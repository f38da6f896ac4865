package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"hpcanary/internal/engine"
	"hpcanary/internal/output/alert"
	"hpcanary/internal/output/metrics"
	"hpcanary/internal/output/web"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// The faults of a prober's own. Their nodes are the names of probers.
const (
	peersCut faultKind = "two probers are cut off from each other"
	hookCut  faultKind = "the receiver cannot be reached"
)

// group is several real daemons over one world, with what lies between them.
type group struct {
	*world
	t       *testing.T
	probers []*prober

	mu     sync.Mutex
	alerts []groupAlert
}

type groupAlert struct {
	sentAlert
	Vantage, Prober string
}

func (m groupAlert) String() string {
	return fmt.Sprint(m.sentAlert, " ", m.Prober, " from ", m.Vantage, " as ", m.ID)
}

// prober is one of a group. It is also its daemon's log.
type prober struct {
	slog.Handler
	*hook
	group   *group
	name    string
	skew    time.Duration
	cluster *worldCluster
	plan    *probes.Plan
	store   *store.Store
	// server is nil while it is dead.
	server atomic.Pointer[pipes]
}

// hook is a prober's way to the webhook, which lies outside virtual time.
type hook struct {
	isCut  atomic.Bool
	bodies chan groupAlert
}

func serveHooks(t *testing.T) (url string, hooks map[string]*hook) {
	hooks = map[string]*hook{}
	for _, name := range []string{"a", "b", "c"} {
		hooks[name] = &hook{bodies: make(chan groupAlert, 1)}
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var message groupAlert
		_ = json.NewDecoder(request.Body).Decode(&message)
		if way := hooks[message.Vantage]; way.isCut.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			way.bodies <- message
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, hooks
}

func (*prober) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (p *prober) WithAttrs([]slog.Attr) slog.Handler             { return p }

func (p *prober) Handle(_ context.Context, record slog.Record) error {
	if os.Getenv("HPCANARY_GROUPS") != "" && testing.Verbose() {
		line := dayAndTime(time.Now()) + " " + p.name + " " + record.Message
		record.Attrs(func(attr slog.Attr) bool {
			line += " " + attr.Value.String()
			return true
		})
		p.group.t.Log(line)
	}
	if record.Message == "alert sent" {
		message := <-p.bodies
		message.at = time.Now()
		p.group.mu.Lock()
		defer p.group.mu.Unlock()
		p.group.alerts = append(p.group.alerts, message)
	}
	return nil
}

// plantInGroup gives the cluster a fault every two hours or so, and the probers about as many, half of them during one of those.
func plantInGroup(random *rand.Rand, names []string, length time.Duration) *world {
	w := &world{Period: results.Period{From: time.Now(), To: time.Now().Add(length)}}
	upTo := func(most time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(most))).Truncate(time.Millisecond)
	}
	plant := func(kind faultKind, nodes []string, from time.Time, lasts time.Duration) {
		w.faults = append(w.faults, planted{kind: kind, nodes: nodes, Period: results.Period{From: from, To: from.Add(lasts)}})
	}
	for at := w.From.Add(30 * time.Minute); at.Before(w.To.Add(-2 * time.Hour)); at = at.Add(90*time.Minute + upTo(30*time.Minute)) {
		lasts := 10*time.Minute + upTo(20*time.Minute)
		switch random.IntN(5) {
		case 0:
			plant(loginRefuses, worldLogins, at, lasts)
		case 1:
			plant(loginSilent, worldLogins, at, lasts)
		case 2:
			plant(controllerDead, nil, at, lasts)
		case 3:
			plant(loginRefuses, worldLogins[:1], at, lasts)
		}
		for range random.IntN(3) {
			order := random.Perm(len(names))
			one, other := names[order[0]], names[order[1]]
			from, lasts := at.Add(upTo(45*time.Minute)-15*time.Minute), time.Second+upTo(30*time.Minute)
			switch random.IntN(5) {
			case 0:
				plant(peersCut, []string{one + other, other + one}, from, lasts)
			case 1:
				plant(stopped, []string{one}, from, lasts)
			case 2:
				plant(linkCut, []string{one}, from, lasts)
			case 3:
				plant(hookCut, []string{one}, from, lasts)
			default: // its whole network
				plant(linkCut, []string{one}, from, lasts)
				plant(hookCut, []string{one}, from, lasts)
				for _, other := range names {
					plant(peersCut, []string{one + other, other + one}, from, lasts)
				}
			}
		}
	}
	return w
}

func (g *group) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *group) addProber(name string, names []string, hookURL string, way *hook) *prober {
	p := &prober{group: g, name: name, hook: way}
	own := &world{Period: g.Period, faults: slices.DeleteFunc(slices.Clone(g.faults), func(fault planted) bool {
		return fault.kind == linkCut && fault.nodes[0] != name
	})}
	p.cluster = &worldCluster{world: own, jobs: map[string]*worldJob{}, met: map[string][]time.Time{}}
	text := strings.Replace(fmt.Sprintf(weekConfig, hookURL), "vantage: v", "vantage: "+name, 1) + "peers:\n"
	for i, other := range names {
		text += fmt.Sprintf("  %s: {url: 'http://127.0.0.1:%d'}\n", other, i+1)
	}
	dir := g.t.TempDir()
	g.must(os.WriteFile(filepath.Join(dir, "c.yaml"), []byte(text), 0o600))
	var err error
	p.plan, err = probes.Read(filepath.Join(dir, "c.yaml"))
	g.must(err)
	own.replaceProbes(p.plan)
	p.store, err = store.Open(dir, slog.New(p))
	g.must(err)
	p.store.CommitOnlyEvery(6 * time.Hour)
	p.store.Remember(engine.AdhocMemo, []byte{})
	g.probers = append(g.probers, p)
	return p
}

// live runs the daemon through the world's time, but for the spells in which it is dead.
func (p *prober) live() {
	g := p.group
	var cuts sync.WaitGroup
	defer cuts.Wait()
	cuts.Go(func() {
		for _, cut := range g.periods(p.name, hookCut) {
			time.Sleep(time.Until(cut.From))
			p.isCut.Store(true)
			time.Sleep(time.Until(cut.To))
			p.isCut.Store(false)
		}
	})
	for _, pause := range append(g.periods(p.name, stopped), results.Period{From: g.To, To: g.To}) {
		p.serve(pause.From)
		g.must(p.store.Flush())
		time.Sleep(time.Until(pause.To))
	}
}

func (p *prober) serve(until time.Time) {
	log := slog.New(p)
	source := status.New(p.store, log)
	fakes := engine.Fakes{Clock: clockwork.NewRealClock(), Network: p.cluster.world, Poll: 10 * time.Second, Vantage: p.name}
	daemon, err := engine.NewDaemonOn(fakes, p.store, statusObserver{source}, log)
	p.group.must(err)
	defer daemon.Stop(true)
	daemon.UseCluster(p.plan, p.cluster)
	source.Snapshot = daemon.Snapshot
	source.Follow(daemon.Peers())

	network := newPipes()
	between := &http.Server{Handler: p}
	go func() { _ = between.Serve(network) }()
	defer between.Close()
	daemon.Peers().Dial = network.dial
	p.group.must(daemon.Apply(p.plan))
	source.Apply(p.plan)

	own := newPipes()
	defer web.Serve(own, source, metrics.NewMetrics(), log).Close()
	p.server.Store(own)
	defer p.server.Store(nil)
	ctx, stop := context.WithDeadline(p.group.t.Context(), until)
	defer stop()
	var outputs sync.WaitGroup
	outputs.Go(func() { source.Run(ctx) })
	outputs.Go(func() { alert.Run(ctx, source, p.store, log) })
	outputs.Wait()
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

var jsonTime = regexp.MustCompile(`"20\d\d-\d\d-\d\dT[0-9:.]+Z"`)

// ServeHTTP is the network between the prober and a peer. It dates all that the peer says by the peer's clock.
func (p *prober) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	other := p.group.probers[request.Host[len(request.Host)-1]-'1']
	awaitLink := func() {
		if p.group.hasNow(peersCut, p.name+other.name) {
			<-request.Context().Done()
			panic(http.ErrAbortHandler)
		}
	}
	awaitLink()
	server := other.server.Load()
	if server == nil {
		panic(http.ErrAbortHandler)
	}
	onward, _ := http.NewRequestWithContext(request.Context(), http.MethodGet, "http://localhost"+request.RequestURI, nil)
	response, err := (&http.Transport{DialContext: server.dial, DisableKeepAlives: true, DisableCompression: true}).RoundTrip(onward)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	awaitLink()
	if other.skew != p.skew {
		body = jsonTime.ReplaceAllFunc(body, func(text []byte) []byte {
			var moment time.Time
			_ = moment.UnmarshalJSON(text)
			text, _ = moment.Add(other.skew - p.skew).MarshalJSON()
			return text
		})
	}
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(body)
}

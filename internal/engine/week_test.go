package engine_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"

	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/output/alert"
	"hpcanary/internal/output/metrics"
	"hpcanary/internal/output/web"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// weekConfig has the checks that init writes, with its intervals.
const weekConfig = `state_dir: .
vantage: v
clusters: {c: {login: {host: login.invalid, user: canary}, batch: slurm}}
alerts: {hook: {kind: webhook, url: %q}}
checks:
  dns: {kind: dns, query: login.invalid, timeout: 20s}
  login: {kind: ssh, every: 30s}
  batch: {kind: job, every: 15m, needs: [login]}
  nodes: {kind: nodes, every: 5m, needs: [login]}
  controller: {kind: controller, every: 1m, needs: [login]}
  scratch: {kind: storage, path: /scratch/canary, mount: /scratch, every: 5m, needs: [login]}
  scratch-job: {kind: storage, path: /scratch/canary, mount: /scratch, from: compute, every: 1h, needs: [login]}
  fabric: {kind: fabric, size: 8MiB, every: 6h, needs: [login]}
`

// slower makes a week several times cheaper to simulate. Nine in ten are run so.
var slower = strings.NewReplacer("timeout: 20s", "timeout: 20s, every: 5m", "30s", "3m", "15m", "1h", "5m", "20m", "1m", "5m")

// sentAlert is a message as the webhook got it.
type sentAlert struct {
	ID, Event, Kind, Check string
	Severity               health.Severity
	Reason                 results.Reason
	Targets                []string
	Since, Until           time.Time
	at                     time.Time
}

func (m sentAlert) String() string {
	return fmt.Sprintf("%s: %s %s %s %s %s %v, since %s",
		dayAndTime(m.at), m.Event, m.Kind, m.Severity, m.Check, m.Reason, m.Targets, dayAndTime(m.Since))
}

// week runs the real engine, health, alerts, server and report over a world. It is also the daemon's log.
type week struct {
	slog.Handler
	*worldCluster
	t                *testing.T
	dir              string
	store            *store.Store
	plan             *probes.Plan
	hasInitIntervals bool
	// bodies come from a server outside virtual time, and get their times when the daemon logs that it has sent them.
	bodies <-chan sentAlert
	alerts []sentAlert
	sent   chan sentAlert
	// changes are the log's lines on verdicts.
	changes []string
}

func (*week) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (w *week) WithAttrs([]slog.Attr) slog.Handler             { return w }

func (w *week) Handle(_ context.Context, record slog.Record) error {
	if record.Level >= slog.LevelError {
		w.t.Errorf("the daemon logged: %s", record.Message)
	}
	if record.Message == "verdict" {
		line := dayAndTime(time.Now()) + ":    "
		record.Attrs(func(attr slog.Attr) bool {
			line += " " + attr.Value.String()
			return true
		})
		w.mu.Lock()
		w.changes = append(w.changes, line)
		w.mu.Unlock()
	}
	if record.Message == "alert sent" {
		message := <-w.bodies
		message.at = time.Now()
		w.alerts = append(w.alerts, message)
		w.sent <- message
	}
	return nil
}

type statusObserver struct{ *status.Status }

func (w statusObserver) Observe(result results.Result, _ bool) { w.Status.Observe(result) }
func (statusObserver) Forget(string)                           {}

// serve runs the daemon from one start to its stop, put together as hpcanary run does it.
func (w *week) serve(until time.Time) {
	log := slog.New(w)
	source := status.New(w.store, log)
	fakes := engine.Fakes{Clock: clockwork.NewRealClock(), Network: w.world, Poll: time.Minute}
	daemon, err := engine.NewDaemonOn(fakes, w.store, statusObserver{source}, log)
	w.must(err)
	defer daemon.Stop(true)
	daemon.UseCluster(w.plan, w.worldCluster)
	source.Snapshot = daemon.Snapshot
	w.must(daemon.Apply(w.plan))
	source.Apply(w.plan)

	pipes := newPipes()
	defer web.Serve(pipes, source, metrics.NewMetrics(), log).Close()
	ctx, stop := context.WithDeadline(w.t.Context(), until)
	defer stop()
	var outputs sync.WaitGroup
	defer outputs.Wait()
	outputs.Go(func() { source.Run(ctx) })
	outputs.Go(func() { alert.Run(ctx, source, w.store, log) })
	for {
		select {
		case message := <-w.sent:
			w.expectAgreement(pipes, message)
		case <-ctx.Done():
			return
		}
	}
}

func (w *week) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// expectAgreement holds an alert against the API, the page and the report of the same moment.
func (w *week) expectAgreement(pipes *pipes, message sentAlert) {
	const reportEvery = 8 // it reads the day's raw results
	if message.Kind != "incident" || message.Event != "opened" || time.Since(message.at) > 0 {
		return
	}
	routes := []string{"/api/v1/incidents?open=true"}
	if len(w.alerts)%reportEvery == 1 && message.Since.Before(message.at) { // a report ends just before now
		w.must(w.store.Flush())
		routes = append(routes, "/api/v1/report?from=1h")
	}
	for _, route := range routes {
		var document struct{ Incidents []health.Incident }
		w.must(json.Unmarshal([]byte(pipes.get(w.t, route)), &document))
		at := slices.IndexFunc(document.Incidents, func(incident health.Incident) bool { return incident.ID == message.ID })
		if at < 0 || !message.describes(document.Incidents[at]) {
			w.failAt(message.at, "%s does not agree with the alert %v: %+v", route, message, document.Incidents)
		}
	}
	if page := pipes.get(w.t, "/"); !strings.Contains(page, "incidents/"+message.ID) {
		w.failAt(message.at, "the page lacks the incident of the alert %v", message)
	}
}

func (m sentAlert) describes(incident health.Incident) bool {
	return incident.Severity == m.Severity && slices.Equal(incident.Targets, m.Targets)
}

// pipes is a listener that virtual time can wait on.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
}

func newPipes() *pipes        { return &pipes{conns: make(chan net.Conn), closed: make(chan struct{})} }
func (*pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p *pipes) Close() error {
	close(p.closed)
	return nil
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) get(t *testing.T, route string) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DialContext: p.dial, DisableKeepAlives: true, DisableCompression: true}}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost"+route, nil)
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", route, body)
	}
	return string(body)
}

func simulateWeek(t *testing.T, seed uint64, figures *weekFigures) {
	t.Helper()
	bodies := make(chan sentAlert, 1)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var message sentAlert
		_ = json.NewDecoder(request.Body).Decode(&message)
		bodies <- message
	}))
	defer hook.Close()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Duration(seed) * 7919 * time.Millisecond) // so that the checks' starts meet the hours differently
		cluster := &worldCluster{world: newWorld(seed, 7*24*time.Hour), jobs: map[string]*worldJob{}, met: map[string][]time.Time{}}
		w := &week{worldCluster: cluster, t: t, dir: t.TempDir(), bodies: bodies, sent: make(chan sentAlert, 100)}
		path := filepath.Join(w.dir, "c.yaml")
		text := fmt.Sprintf(weekConfig, hook.URL)
		w.hasInitIntervals = seed%10 == 0
		if !w.hasInitIntervals {
			text = slower.Replace(text)
		}
		w.must(os.WriteFile(path, []byte(text), 0o600))
		var err error
		w.plan, err = probes.Read(path)
		w.must(err)
		w.replaceProbes(w.plan)
		w.store, err = store.Open(w.dir, slog.New(w))
		w.must(err)
		defer w.store.Close()
		w.store.CommitOnlyEvery(6 * time.Hour)

		w.store.Remember(engine.AdhocMemo, []byte{})
		for i, period := range w.periods("", inWindow) {
			window := health.Window{ID: strconv.Itoa(i), Period: period, Declared: w.From}
			w.must(w.store.AddOverlay(store.Overlay{Windows: []health.Window{window}}))
		}
		for _, pause := range append(w.periods("", stopped), results.Period{From: w.To, To: w.To}) {
			w.serve(pause.From)
			w.must(w.store.Flush())
			time.Sleep(time.Until(pause.To))
		}
		w.judge(figures)
	})
}

// HPCANARY_WEEKS picks the week of one seed, as 17, or several, as 100+50.
func TestTheOperatorIsToldTheTruthInASimulatedWeek(t *testing.T) {
	first, count := uint64(0), uint64(2)
	if os.Getenv("HPCANARY_SLOW") != "" {
		count = 1000
	}
	if chosen := os.Getenv("HPCANARY_WEEKS"); chosen != "" {
		count = 1
		_, _ = fmt.Sscanf(chosen, "%d+%d", &first, &count) // the count may be left out
	}
	figures := new(weekFigures)
	usual := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(usual) })
	t.Cleanup(func() { t.Log(figures) })
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			simulateWeek(t, seed, figures)
		})
	}
}

package peer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/httpclient"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/probes"
)

const (
	// An answer is refused beyond either of these. A few bytes of JSON can decode to hundreds.
	mostAnswerBytes, mostAnswerObjects = 16 << 20, 200_000
	// leastPause is between the starts of two requests, however much news there is.
	leastPause = 100 * time.Millisecond
)

// link pulls from one peer, on a goroutine of its own.
type link struct {
	config.Peer
	group *Group
	plan  *probes.Plan
	ctx   context.Context
	stop  context.CancelFunc
	// tried is closed once it has been caught up with, or has failed.
	tried chan struct{}
	intake
	// asksForAlerts numbers them, so that a slow answer cannot replace that to a later one.
	asksForAlerts atomic.Int64

	// mu guards the rest.
	mu          sync.Mutex
	answeredAsk int64
	// client is made again after each failure, so that it takes up new authorities and drops a dead connection.
	client *http.Client
	latest Status
	// since is when this process began to ask it, and heardSince whether it has answered.
	since      time.Time
	heardSince bool
	// failingSince keeps a peer from being taken for gone because this process was paused.
	failingSince time.Time
}

func newLink(group *Group, plan *probes.Plan, settings config.Peer) *link {
	l := &link{Peer: settings, group: group, plan: plan, tried: make(chan struct{}), since: time.Now()}
	l.ctx, l.stop = context.WithCancel(context.Background())
	l.memory = loadMemory(group.store, l.Name)
	l.latest = l.memory.restore(group.store, l.Name)
	l.latest.Error = ""
	l.beginIntake()
	return l
}

// follow takes over from the link that a reload has ended.
func (l *link) follow(old *link) {
	l.since = old.since
	l.heardSince = old.heardSince
	l.failingSince = old.failingSince
	l.latest = old.status()
}

func (l *link) status() Status {
	const firstContact = 15 * time.Second
	l.mu.Lock()
	defer l.mu.Unlock()
	status := l.latest
	silentSince := l.since
	if l.heardSince {
		silentSince = status.HeardAt
	}
	status.GoneAfter = l.GoneAfter
	status.IsGone = status.Error != "" && time.Since(silentSince) >= l.GoneAfter && time.Since(l.failingSince) >= l.GoneAfter/4
	status.IsAwaited = !l.heardSince && time.Since(l.since) < min(l.GoneAfter, firstContact)
	return status
}

func (l *link) change(change func(*Status)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.latest)
}

func (l *link) run() {
	defer l.dropClient()
	defer l.saveMemory()
	noteTried := sync.OnceFunc(func() { close(l.tried) })
	wasGone := false
	for pause := time.Duration(0); process.Pause(l.ctx, pause); {
		began := time.Now()
		err := l.pullSafely()
		if l.ctx.Err() != nil {
			return
		}
		pause = leastPause - time.Since(began)
		if err != nil {
			pause = min(l.GoneAfter/10, 5*time.Second)
			l.dropClient()
		}
		hasChanged := l.noteOutcome(err)
		status := l.status()
		if hasChanged || status.IsGone != wasGone || time.Since(l.savedAt) > time.Minute {
			l.saveMemory()
		}
		if hasChanged || status.IsGone != wasGone {
			l.group.Listener.HearNews()
		}
		wasGone = status.IsGone
		if err != nil || !status.IsBehind {
			noteTried()
		}
	}
}

func (l *link) noteOutcome(err error) (hasChanged bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	hadFailed := l.latest.Error != ""
	if err != nil {
		l.latest.Error = plaintext.Line(err.Error(), 300)
		if !hadFailed {
			l.failingSince = time.Now()
			l.group.log.Warn("a peer does not answer", "peer", l.Name, "error", l.latest.Error)
		}
		return !hadFailed
	}
	hasChanged = hadFailed || !l.heardSince
	if hasChanged {
		l.group.log.Info("a peer answers", "peer", l.Name)
	}
	l.latest.Error = ""
	l.latest.HeardAt = time.Now()
	l.heardSince = true
	return hasChanged
}

// wait is short enough that the peer's passes come before their forerunners are overdue, and that its silence shows in time.
func (l *link) wait() time.Duration {
	wait := min(LongestWait, l.GoneAfter/4)
	for _, check := range l.plan.Checks {
		interval := check.Rule.Interval.Duration()
		wait = min(wait, max(interval/2, interval-health.ClockTolerance))
	}
	return wait
}

func (l *link) pullSafely() (err error) {
	defer fault.Catch(l.group.log, func(crash *fault.Error) { err = crash })
	wait := l.wait()
	if l.status().Error != "" {
		wait = 0
	}
	query := url.Values{"cursor": {l.memory.Cursor}, "mark": {l.mark}, "alerts_mark": {l.alertsMark}}
	query.Set("wait", fmt.Sprint(wait.Milliseconds()))
	asked := time.Now()
	text, err := l.get(l.ctx, FeedRoute, query, wait+max(l.GoneAfter/2, 5*time.Second))
	answered := time.Now()
	if err != nil {
		return err
	}
	var feed Feed
	switch {
	case json.Unmarshal(text, &feed) != nil || feed.Protocol == 0:
		return errors.New("its answer is not that of a prober; check its url")
	case feed.Protocol != protocol:
		return fmt.Errorf("it speaks protocol %d, and this prober speaks %d; upgrade the older", feed.Protocol, protocol)
	case feed.Vantage != l.Name:
		return fmt.Errorf("it calls itself %s; list it under that name, or set its vantage", plaintext.Quote(feed.Vantage))
	}
	l.measureClock(feed, asked, answered)
	if err := l.takeIn(feed); err != nil {
		return fmt.Errorf("its answer is refused: %w", err)
	}
	if feed.AlertsMark != l.alertsMark && l.pullAlerts(l.ctx) == nil {
		l.alertsMark = feed.AlertsMark
		l.group.Listener.HearNews()
	}
	return nil
}

func (l *link) pullAlerts(ctx context.Context) error {
	const patience = 4 * time.Second
	ask := l.asksForAlerts.Add(1)
	text, err := l.get(ctx, AlertsRoute, nil, patience)
	l.change(func(status *Status) {
		if err == nil && ask > l.answeredAsk {
			l.answeredAsk = ask
			status.Alerts = text
		}
	})
	return err
}

func (l *link) dropClient() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.client != nil {
		l.client.CloseIdleConnections()
		l.client = nil
	}
}

// openClient follows no redirect, so that the password goes nowhere else.
func (l *link) openClient() (*http.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.client != nil {
		return l.client, nil
	}
	settings, err := l.TLS()
	if err != nil {
		return nil, err
	}
	l.client = &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:                  func(request *http.Request) (*url.URL, error) { return httpclient.ProxyFor(request.URL) },
			DialContext:            l.group.Dial,
			TLSClientConfig:        settings,
			DisableCompression:     true,
			MaxResponseHeaderBytes: 64 << 10,
			IdleConnTimeout:        time.Minute,
		},
	}
	return l.client, nil
}

func (l *link) get(ctx context.Context, route string, query url.Values, limit time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	address, addressErr := l.ReadURL()
	client, clientErr := l.openClient()
	if err := cmp.Or(addressErr, clientErr); err != nil {
		return nil, err
	}
	address = address.JoinPath(route)
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err == nil {
		err = l.Authorise(request)
	}
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if wrapped, isWrapped := errors.AsType[*url.Error](err); isWrapped { // its text would repeat the URL, which may be a secret
		return nil, fault.Network(ctx, wrapped.Err, "", address.Host)
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, mostAnswerBytes+1))
	switch {
	case err != nil:
		return nil, fault.Network(ctx, err, "", address.Host)
	case response.StatusCode == http.StatusUnauthorized:
		return nil, errors.New("it refuses our user and password; give those that its config has under web")
	case response.StatusCode == http.StatusNotFound:
		return nil, errors.New("it has no route for peers; check its url, and upgrade it if it is of the first release")
	case response.StatusCode != http.StatusOK:
		return nil, errors.New("it answered " + response.Status)
	case len(text) > mostAnswerBytes || bytes.Count(text, []byte("{"))+bytes.Count(text, []byte(","))/10 > mostAnswerObjects:
		return nil, errors.New("its answer is larger than any prober's")
	}
	return text, nil
}

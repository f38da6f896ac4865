package harness

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Webhook is a server that records the requests that it gets.
type Webhook struct {
	URL string
	// Refuses makes it answer 502 and record nothing. The answer quotes the request's secrets, as a careless proxy might.
	Refuses atomic.Bool
	// Refused counts the requests that got that answer.
	Refused atomic.Int32
	// IgnoresProber leaves out of Events the alerts about the prober's own disk, which come only if its trouble lasts.
	IgnoresProber  bool
	t              testing.TB
	mu             sync.Mutex
	bodies         []string
	authorizations []string
}

// NewWebhook serves one on loopback until the test ends.
func NewWebhook(t testing.TB) *Webhook {
	t.Helper()
	hook := &Webhook{t: t}
	server := httptest.NewServer(http.HandlerFunc(hook.receive))
	t.Cleanup(server.Close)
	hook.URL = server.URL
	return hook
}

func (h *Webhook) receive(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.Method == http.MethodOptions { // doctor tries a receiver in this way, and it is no message
		return
	}
	authorization := r.Header.Get("Authorization")
	if h.Refuses.Load() {
		h.Refused.Add(1)
		http.Error(w, r.URL.Path+" "+authorization, http.StatusBadGateway)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.bodies = append(h.bodies, string(body))
	h.authorizations = append(h.authorizations, authorization)
}

// Bodies returns the body of each request so far.
func (h *Webhook) Bodies() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.bodies)
}

// Authorizations returns the Authorization header of each request so far.
func (h *Webhook) Authorizations() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.authorizations)
}

// Events sums up the alerts so far, as in "opened incident login, recovered incident login".
func (h *Webhook) Events() string {
	var events []string
	for _, body := range h.Bodies() {
		var alert struct{ Event, Kind, Check string }
		_ = json.Unmarshal([]byte(body), &alert) // a push is no alert, and leaves the fields empty
		if alert.Kind == "prober" && h.IgnoresProber {
			continue
		}
		events = append(events, strings.TrimSpace(alert.Event+" "+alert.Kind+" "+alert.Check))
	}
	return strings.Join(events, ", ")
}

// Await waits until Events is exactly as wanted. It fails as soon as another alert comes.
func (h *Webhook) Await(want string) {
	h.t.Helper()
	Eventually(h.t, "the webhook to get: "+want, func() bool {
		got := h.Events()
		if !strings.HasPrefix(want, got) {
			h.t.Fatalf("want the alerts %s; got %s", want, got)
		}
		return got == want
	})
}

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

// Webhook records what is posted to it, unless it has been told to refuse.
type Webhook struct {
	*httptest.Server
	Refuses        atomic.Bool
	Refused        atomic.Int32
	mu             sync.Mutex
	bodies, Tokens []string
}

func NewWebhook(t *testing.T) *Webhook {
	t.Helper()
	h := &Webhook{}
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodOptions {
			return
		}
		if h.Refuses.Load() {
			h.Refused.Add(1)
			http.Error(w, r.URL.Path+" "+r.Header.Get("Authorization"), http.StatusBadGateway)
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.bodies, h.Tokens = append(h.bodies, string(body)), append(h.Tokens, r.Header.Get("Authorization"))
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *Webhook) Bodies() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.bodies)
}

// Events sums up a webhook's messages as "opened incident login, ...".
func (h *Webhook) Events() string {
	var events []string
	for _, body := range h.Bodies() {
		var message struct{ Event, Kind, Check string }
		_ = json.Unmarshal([]byte(body), &message)
		events = append(events, strings.TrimSpace(message.Event+" "+message.Kind+" "+message.Check))
	}
	return strings.Join(events, ", ")
}

// Await fails as soon as the events can no longer become those that are wanted.
func (h *Webhook) Await(t *testing.T, want string) {
	t.Helper()
	Eventually(t, "the webhook to get: "+want, func() bool {
		got := h.Events()
		if !strings.HasPrefix(want, got) {
			t.Fatalf("want the alerts %s; got %s", want, got)
		}
		return got == want
	})
}

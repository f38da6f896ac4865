package web

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"hpcanary/config"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/status"
	"hpcanary/probes"
)

func TestACrashIsLoggedAndItsReplyDoesNotSeemWhole(t *testing.T) {
	logged := &plaintext.Tail{Limit: 1 << 16}
	s := &Server{log: slog.New(slog.NewTextHandler(logged, nil))}
	s.source = status.New(nil, s.log)
	s.source.Apply(&probes.Plan{Config: &config.Config{Outputs: &config.Outputs{}}})
	crashing := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat("hpcanary_check_up 1\n", 1000))
		panic("a flaw")
	})
	server := httptest.NewServer(s.guard(crashing))
	defer server.Close()
	response, err := server.Client().Get(server.URL)
	if err == nil {
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
	}
	if err == nil || !strings.Contains(logged.String(), "a flaw") {
		t.Errorf("got %v, and the log %q", err, logged)
	}
}

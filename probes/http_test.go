package probes

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
)

func observe(t *testing.T, keys string) results.Result {
	t.Helper()
	check := mustLoad(t, "checks: {c: {"+keys+"}}").Checks[0]
	ctx, cancel := context.WithTimeout(t.Context(), check.Timeout)
	defer cancel()
	tasks, err := check.Tasks(ctx, Round{})
	if err != nil {
		t.Fatal(err)
	}
	return tasks[0].Run(ctx).Result
}

func portal(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/moved":
		http.Redirect(w, r, "/", http.StatusFound)
	case "/loop":
		http.Redirect(w, r, "/loop", http.StatusFound)
	case "/broken":
		http.Error(w, "Welcome", http.StatusBadGateway)
	case "/stall":
		fmt.Fprint(w, "Welcome")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	case "/endless":
		for r.Context().Err() == nil {
			fmt.Fprint(w, strings.Repeat("x", 4096))
		}
	default:
		fmt.Fprint(w, "Welcome")
	}
}

func certificateOf(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func TestHTTP(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(portal))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := writeFile(t, "ca.pem", certificateOf(server))
	gives := func(path, keys, want string) results.Result {
		t.Helper()
		result := observe(t, fmt.Sprintf("kind: http, url: '%s%s?secret=1', %s", server.URL, path, keys))
		got := fmt.Sprint(result.Status, " ", result.Reason, " ", result.Phase)
		if strings.TrimSpace(got) != want || strings.Contains(result.Message, "secret") {
			t.Errorf("%s with %s: got %+v, want %s", path, keys, result.Finding, want)
		}
		return result
	}
	trusting := "ca: " + ca
	healthy := gives("/", trusting+", body: ^Wel", "pass")
	left, _ := healthy.Values.Get("expires_in")
	_, timed := healthy.Phases.Get("tls")
	difference := time.Until(server.Certificate().NotAfter) - time.Duration(left)*time.Second
	if !timed || difference.Abs() > time.Hour {
		t.Errorf("got %+v", healthy)
	}
	gives("/", "", "fail tls tls")
	gives("/", trusting+", expiry_warning: 36000d", "warn tls")
	gives("/", trusting+", body: Goodbye", "fail mismatch transfer")
	gives("/moved", trusting+", body: Welcome", "pass")
	gives("/moved", trusting+", status: 302", "pass")
	gives("/", trusting+", status: [302, 401]", "fail mismatch response")
	gives("/loop", trusting, "fail protocol response")
	gives("/broken", trusting+", body: Welcome, expiry_warning: 36000d", "fail mismatch response")
	gives("/stall", trusting+", timeout: 3s", "fail timeout transfer")
	gives("/endless", trusting+", body: Welcome", "fail mismatch transfer")
	server.Close()
	gives("/", trusting, "fail refused connect")
}

func TestARedirectToADeadHostNamesThatHost(t *testing.T) {
	dead := httptest.NewServer(nil)
	dead.Close()
	server := httptest.NewServer(http.RedirectHandler(dead.URL, http.StatusFound))
	defer server.Close()
	got := observe(t, "kind: http, url: "+server.URL)
	if got.Message != dead.Listener.Addr().String()+" refused the connection" {
		t.Errorf("got %+v", got.Finding)
	}
}

func TestAServerThatNeverEndsItsHandshakeIsHungUpOn(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	plan := mustLoad(t, "checks: {c: {kind: http, url: 'https://"+listener.Addr().String()+"'}}")
	tasks, _ := plan.Checks[0].Tasks(t.Context(), Round{})
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	go tasks[0].Run(ctx)
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	_, _ = conn.Read(make([]byte, 1))
	giveUp()
	if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
		t.Error("the connection is still open")
	}
}

func TestManyChecksMayNameOneLargeBundleOfAuthorities(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	ca := writeFile(t, "ca.pem", strings.Repeat("# a comment\n", 100_000)+certificateOf(server))
	mustLoad(t, "checks: {a: &a {kind: http, url: 'https://a.invalid', ca: "+ca+"}, b: *a}")
}

func TestAnAnswerThatOnlyOurClientRefusesIsNoFailure(t *testing.T) {
	for _, header := range []string{"200 OK\r\nTransfer-Encoding: identity", "302 Found\r\nLocation: /100%", "200 OK\r\nno colon"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "HTTP/1.1 ", header, "\r\n\r\n")
			_ = conn.Close()
		}))
		got := observe(t, "kind: http, url: "+server.URL)
		server.Close()
		if got.Status != results.Unknown || got.Reason != results.ReasonProtocol {
			t.Errorf("%q: got %+v", header, got.Finding)
		}
	}
}

func TestAProxyIsAskedForAFreshPageAndIsThePeer(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cache-Control") == "no-cache" { // without that, it has a copy
			http.Error(w, "the portal is down", http.StatusBadGateway)
		}
	}))
	defer proxy.Close()
	t.Setenv("http_proxy", proxy.URL)
	t.Setenv("no_proxy", "other.invalid")
	const keys = "kind: http, url: 'http://portal.invalid/'"
	if got := observe(t, keys); got.Status != results.Fail || !strings.Contains(got.Message, "502 Bad Gateway through the proxy") {
		t.Errorf("got %+v", got.Finding)
	}
	peers := mustLoad(t, "checks: {c: {"+keys+"}}").Peers()
	if len(peers) != 1 || peers[0].String() != proxy.Listener.Addr().String() {
		t.Errorf("the prober would test its own network against %v", peers)
	}
}

func TestAnHTTP2ConnectionEndsWithItsProbe(t *testing.T) {
	closed := make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(portal))
	server.EnableHTTP2 = true
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			close(closed)
		}
	}
	server.StartTLS()
	defer server.Close()
	got := observe(t, "kind: http, url: '"+server.URL+"/endless', ca: "+writeFile(t, "ca.pem", certificateOf(server)))
	if got.Status != results.Pass {
		t.Errorf("got %+v", got.Finding)
	}
	select {
	case <-closed:
	case <-time.After(30 * time.Second):
		t.Error("the connection is still open")
	}
}

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output/alert"
	"hpcanary/internal/output/deliver"
	"hpcanary/internal/output/metrics"
	"hpcanary/test/harness"
)

// senders make one attempt each on a server. They run in this process, so that a test need not wait out their patience.
func senders(server address.Endpoint) map[string]func(context.Context) error {
	all := map[string]func(context.Context) error{}
	file, _ := yamlfile.Parse("c.yaml", fmt.Appendf(nil, `alerts:
  mail: {kind: email, server: "%[1]s", from: a@site.test, to: b@site.test}
  mail-in-TLS: {kind: email, server: "%[1]s", from: a@site.test, to: b@site.test, tls: implicit}
  webhook: {kind: webhook, url: "https://%[1]s"}
  alertmanager: {kind: alertmanager, url: "http://%[1]s"}`, server))
	for _, receiver := range config.Read(file).Outputs.Receivers {
		all[receiver.Name] = func(ctx context.Context) error { _, err := alert.Rehearse(ctx, receiver); return err }
	}
	plain := config.Endpoint{URL: "http://" + server.String()}
	timed := config.TimedEndpoint{Every: time.Minute, Endpoint: plain}
	for _, one := range metrics.Rehearsals(&config.Outputs{Pushes: config.Pushes{Graphite: config.Graphite{Every: time.Minute, Address: server.String()}, VictoriaMetrics: timed, Heartbeat: timed}}) {
		all[one.Name] = one.Try
	}
	return all
}

// hostilePeer is a server that says its opening, and then the refrain without end.
type hostilePeer struct {
	opening, refrain string
	// isSlow means that it says a byte a second, if anything, and so must be given up on.
	isSlow bool
}

// flood is more than the sockets' buffers and any bound of ours together.
const flood = 64 << 20

func (r hostilePeer) speak(conn net.Conn, said *atomic.Int64) {
	_, err := io.WriteString(conn, r.opening)
	for refrain := r.refrain; err == nil && refrain != "" && said.Load() < flood; said.Add(int64(len(refrain))) {
		if r.isSlow {
			time.Sleep(time.Second)
		} else if len(refrain) < 32<<10 {
			refrain += refrain
		}
		_, err = io.WriteString(conn, refrain)
	}
}

func TestARudeReceiverCostsLittleAndIsHungUpOn(t *testing.T) {
	t.Parallel()
	for manner, server := range map[string]hostilePeer{
		"silent": {isSlow: true}, "a byte a second": {refrain: "2", isSlow: true},
		"one endless line": {refrain: "2"}, "an endless greeting": {refrain: "220-s3cret\r\n"}, "endless preliminaries": {refrain: "HTTP/1.1 100 Continue\r\n\r\n"},
		"rubbish": {refrain: "\x00\xffs3cret\x1b[31m\r\n"}, "a bad header": {opening: "HTTP/1.1 200 OK\r\nContent-Length: s3cret\r\n\r\n"},
	} {
		for sender := range senders(address.Endpoint{Host: "127.0.0.1", Port: 1}) {
			t.Run(manner+"/"+sender, func(t *testing.T) {
				err := sendTo(t, sender, server)
				if err == nil || len(err.Error()) > 1000 || (!strings.HasPrefix(sender, "mail") && strings.Contains(err.Error(), "s3cret")) {
					t.Errorf("want a short error that quotes no reply over HTTP, got %.2000v", err)
				}
			})
		}
	}
}

// sendTo gives the sender's error, once it has hung up.
func sendTo(t *testing.T, sender string, server hostilePeer) error {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	outcome := make(chan error, 1)
	go func() {
		outcome <- senders(address.Endpoint{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port})[sender](ctx)
	}()
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var said atomic.Int64
	go func() {
		server.speak(conn, &said)
		if said.Load() >= flood {
			giveUp()
		}
	}()
	if server.isSlow {
		giveUp()
	}
	sent := <-outcome
	_ = conn.SetReadDeadline(time.Now().Add(deliver.Timeout))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) || said.Load() >= flood {
		t.Errorf("it stayed on the line, and took %d bytes", said.Load())
	}
	return sent
}

func TestRudeVisitorsKeepNoScrapeOut(t *testing.T) {
	t.Parallel()
	daemon := harness.NewProber(t, "checks:"+harness.PortCheck("port", harness.Listen(t, ""))).StartDaemon()
	visit := func(opening string) net.Conn {
		conn, err := net.Dial("tcp", daemon.Address())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, opening)
		return conn
	}
	const healthy = "GET /-/healthy HTTP/1.1\r\nHost: localhost\r\n"
	for _, visitor := range []hostilePeer{{opening: "GET /", refrain: "a"}, {opening: healthy, refrain: "A: b\r\n"}, {refrain: "\x00\xff\r\n"}, {opening: healthy + "Content-Length: 999999999999\r\n\r\n", refrain: "a"}} {
		var said atomic.Int64
		visitor.speak(visit(""), &said)
		if said.Load() >= flood {
			t.Errorf("it took all of %+v", visitor)
		}
	}
	first := visit(healthy + "\r\n")
	for range 300 { // each stays for minutes, if it is let
		visit(healthy + "\r\n")
	}
	for range 100 {
		visit("G")
	}
	harness.Contains(t, request(t, &http.Client{Timeout: time.Minute}, "GET", "http://"+daemon.Address()+"/metrics", ""), "200 ", "hpcanary_build_info")
	_ = first.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.Copy(io.Discard, first); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the stalest connection is still open")
	}
}

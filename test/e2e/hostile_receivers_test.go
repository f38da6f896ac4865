package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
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
)

// hostilePeer is the far end of a connection. It says its opening, and then repeats its refrain without end.
type hostilePeer struct {
	opening string
	refrain string
	// isSlow means that it says at most a byte a second, so that only a deadline gets rid of it.
	isSlow bool
}

// flood is more bytes than the sockets' buffers and any limit of ours together.
const flood = 64 << 20

// speak goes on until the other end hangs up or has taken a flood. It counts the bytes of the refrain in said.
func (h hostilePeer) speak(conn net.Conn, said *atomic.Int64) {
	_, err := io.WriteString(conn, h.opening)
	refrain := h.refrain
	for err == nil && refrain != "" && said.Load() < flood {
		if h.isSlow {
			time.Sleep(time.Second)
		} else if len(refrain) < 32<<10 {
			refrain += refrain
		}
		_, err = io.WriteString(conn, refrain)
		said.Add(int64(len(refrain)))
	}
}

// staysConnected reads until the other end hangs up, and reports whether the limit passed first.
func staysConnected(conn net.Conn, limit time.Duration) bool {
	_ = conn.SetReadDeadline(time.Now().Add(limit))
	_, err := io.Copy(io.Discard, conn)
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// senders has each sort of alert and push by name. Each makes one attempt on that port of loopback.
// They run in this process, so that a test can cancel them and need not wait for their timeouts.
func senders(port int) map[string]func(context.Context) error {
	server := address.Endpoint{Host: "127.0.0.1", Port: port}.String()
	all := map[string]func(context.Context) error{}

	file, _ := yamlfile.Parse("c.yaml", fmt.Appendf(nil, `alerts:
  mail: {kind: email, server: "%[1]s", from: a@site.test, to: b@site.test}
  mail-in-TLS: {kind: email, server: "%[1]s", from: a@site.test, to: b@site.test, tls: implicit}
  webhook: {kind: webhook, url: "https://%[1]s"}
  alertmanager: {kind: alertmanager, url: "http://%[1]s"}`, server))
	for _, receiver := range config.Read(file).Outputs.Receivers {
		all[receiver.Name] = func(ctx context.Context) error {
			_, err := alert.Rehearse(ctx, receiver)
			return err
		}
	}

	overHTTP := config.TimedEndpoint{Every: time.Minute, Endpoint: config.Endpoint{URL: "http://" + server}}
	pushes := config.Pushes{
		Graphite:        config.Graphite{Every: time.Minute, Address: server},
		VictoriaMetrics: overHTTP,
		Heartbeat:       overHTTP,
	}
	for _, push := range metrics.Rehearsals(&config.Outputs{Pushes: pushes}) {
		all[push.Name] = push.Try
	}
	return all
}

// sendTo has a sender call a hostile server, requires that it hangs up, and returns its error.
func sendTo(t *testing.T, sender string, server hostilePeer) error {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	send := senders(listener.Addr().(*net.TCPAddr).Port)[sender]
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	outcome := make(chan error, 1)
	go func() { outcome <- send(ctx) }()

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
	sendErr := <-outcome
	stayed := staysConnected(conn, deliver.Timeout)
	if stayed || said.Load() >= flood {
		t.Errorf("it stayed on the line, and took %d bytes", said.Load())
	}
	return sendErr
}

func TestARudeReceiverCostsLittleAndIsHungUpOn(t *testing.T) {
	t.Parallel()
	servers := map[string]hostilePeer{
		"silent":                {isSlow: true},
		"a byte a second":       {refrain: "2", isSlow: true},
		"one endless line":      {refrain: "2"},
		"an endless greeting":   {refrain: "220-s3cret\r\n"},
		"endless preliminaries": {refrain: "HTTP/1.1 100 Continue\r\n\r\n"},
		"rubbish":               {refrain: "\x00\xffs3cret\x1b[31m\r\n"},
		"a bad header":          {opening: "HTTP/1.1 200 OK\r\nContent-Length: s3cret\r\n\r\n"},
	}
	for name, server := range servers {
		for sender := range senders(1) {
			t.Run(name+"/"+sender, func(t *testing.T) {
				err := sendTo(t, sender, server)
				if err == nil {
					t.Fatal("want an error")
				}
				mayQuoteReply := strings.HasPrefix(sender, "mail")
				quotesReply := strings.Contains(err.Error(), "s3cret")
				if len(err.Error()) > 1000 || (quotesReply && !mayQuoteReply) {
					t.Errorf("want a short error that quotes no reply over HTTP, got %.2000v", err)
				}
			})
		}
	}
}

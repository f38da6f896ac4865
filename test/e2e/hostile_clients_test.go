package e2e

import (
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"hpcanary/test/harness"
)

func TestRudeVisitorsKeepNoScrapeOut(t *testing.T) {
	t.Parallel()
	daemon := newPortProber(t).StartDaemon()
	connectAndSay := func(opening string) net.Conn {
		conn, err := net.Dial("tcp", daemon.Address())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, opening)
		return conn
	}

	// An endless request is cut off.
	const headers = "GET /-/healthy HTTP/1.1\r\nHost: localhost\r\n"
	for _, client := range []hostilePeer{
		{opening: "GET /", refrain: "a"},
		{opening: headers, refrain: "A: b\r\n"},
		{refrain: "\x00\xff\r\n"},
		{opening: headers + "Content-Length: 999999999999\r\n\r\n", refrain: "a"},
	} {
		var said atomic.Int64
		client.speak(connectAndSay(""), &said)
		if said.Load() >= flood {
			t.Errorf("it took all of %+v", client)
		}
	}

	// Idle connections would each stay for minutes, so the oldest must make room for a scrape.
	oldest := connectAndSay(headers + "\r\n")
	for range 300 {
		connectAndSay(headers + "\r\n")
	}
	for range 100 {
		connectAndSay("G")
	}
	scraper := &http.Client{Timeout: time.Minute}
	scraped := request(t, scraper, "GET", "http://"+daemon.Address()+"/metrics", "")
	harness.Contains(t, scraped, "200 ", "hpcanary_build_info")
	if staysConnected(oldest, time.Minute) {
		t.Error("the stalest connection is still open")
	}
}

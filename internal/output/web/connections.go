package web

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

// mostConnections bounds the file descriptors and the replies that visitors can hold.
const mostConnections = 64

// connectionLimiter makes room for a new connection by closing the one that has gone longest without beginning
// or ending a request. If the new one had to wait instead, idle or slow visitors could keep a scrape out.
type connectionLimiter struct {
	mu           sync.Mutex
	stalestFirst []net.Conn
}

// track is a server's ConnState. Each change of state moves the connection to the end of the list.
func (l *connectionLimiter) track(conn net.Conn, state http.ConnState) {
	if secured, isTLS := conn.(*tls.Conn); isTLS {
		conn = secured.NetConn() // closing the TLS layer would wait to say goodbye
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.Index(l.stalestFirst, conn)
	wasTracked := at >= 0
	if wasTracked {
		l.stalestFirst = slices.Delete(l.stalestFirst, at, at+1)
	}
	if state == http.StateNew || (wasTracked && state != http.StateClosed) {
		l.stalestFirst = append(l.stalestFirst, conn)
	}
	if len(l.stalestFirst) > mostConnections {
		_ = l.stalestFirst[0].Close() // it may have gone already
		l.stalestFirst = slices.Delete(l.stalestFirst, 0, 1)
	}
}

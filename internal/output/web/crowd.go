package web

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

// mostConnections bounds the descriptors and the replies that visitors can hold.
const mostConnections = 64

// crowd makes room for a new connection by closing the one that has gone longest without beginning
// or ending a request. Were the newcomer to wait instead, idle or slow visitors could keep a scrape out.
type crowd struct {
	mu           sync.Mutex
	stalestFirst []net.Conn
}

// note is a server's ConnState.
func (c *crowd) note(conn net.Conn, state http.ConnState) {
	if secured, is := conn.(*tls.Conn); is { // whose Close would wait to say goodbye
		conn = secured.NetConn()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.Index(c.stalestFirst, conn)
	if at >= 0 {
		c.stalestFirst = slices.Delete(c.stalestFirst, at, at+1)
	}
	if state == http.StateNew || (at >= 0 && state != http.StateClosed) {
		c.stalestFirst = append(c.stalestFirst, conn)
	}
	if len(c.stalestFirst) > mostConnections {
		_ = c.stalestFirst[0].Close() // it may have gone already
		c.stalestFirst = slices.Delete(c.stalestFirst, 0, 1)
	}
}

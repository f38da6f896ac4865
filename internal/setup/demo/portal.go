package demo

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

func (c *Cluster) startPortal() (address string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{ReadHeaderTimeout: 5 * time.Second, Handler: http.HandlerFunc(c.servePortal)}
	c.servers = append(c.servers, server)
	go server.Serve(listener) //nolint:errcheck // it ends only when it is closed
	return listener.Addr().String(), nil
}

func (c *Cluster) servePortal(w http.ResponseWriter, _ *http.Request) {
	if c.fault == portalDown {
		http.Error(w, "The portal has lost its database.", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "Welcome to the practice cluster.")
}

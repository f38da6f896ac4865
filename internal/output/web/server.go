// Package web serves the daemon's pages and its JSON, and writes the HTML reports. Every route only reads, and none starts a probe.
//
// A page has a file here that turns the status into plain texts and numbers, and a file in templates that lays them out.
package web

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"hpcanary/internal/engine/peer"
	"hpcanary/internal/health"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
)

// Server follows the config through reloads. Only whether it speaks TLS is fixed at its start.
type Server struct {
	source  *status.Status
	metrics Metrics
	log     *slog.Logger
	http    *http.Server
	guesses guessLimiter
	// reading holds a token while a request reads raw results. Only one may, so that visitors cannot starve the probes.
	reading  chan struct{}
	details  cache[status.Detail]
	dossiers cache[report.Dossier]
	targets  cache[report.TargetReport]
	publics  cache[Public]
	removed  cache[health.RunsByVantage]
}

// Metrics prints what /metrics serves.
type Metrics interface {
	Write(out io.Writer, view status.View)
}

// Serve takes the listener over, and returns at once.
func Serve(listener net.Listener, source *status.Status, metrics Metrics, log *slog.Logger) *Server {
	s := &Server{source: source, metrics: metrics, log: log, reading: make(chan struct{}, 1)}
	s.guesses = guessLimiter{log: log, guessers: map[netip.Prefix]*guesser{}}
	s.http = &http.Server{
		Handler:        s.guard(s.routes()),
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		MaxHeaderBytes: 32 << 10,
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   2 * time.Minute,
		IdleTimeout:    5 * time.Minute,
		ConnState:      new(connectionLimiter).track,
	}
	if source.Plan().Config.Outputs.Web.Cert != "" {
		listener = tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.certificate})
	}
	go func() {
		err := s.http.Serve(listener)
		if !errors.Is(err, http.ErrServerClosed) {
			log.Error("the server has stopped; probing goes on", "error", err)
		}
	}()
	return s
}

func (s *Server) routes() http.Handler {
	handlers := map[string]http.HandlerFunc{
		"/{$}":                    s.page(s.overviewPage),
		"/nodes":                  s.page(s.nodesPage),
		"/target":                 s.afterHistory(s.page(s.targetPage)),
		"/checks/{check}":         s.afterHistory(s.page(s.checkPage)),
		"/incidents":              s.afterHistory(s.page(s.incidentsPage)),
		"/incidents/{id}":         s.afterHistory(s.page(s.incidentPage)),
		"/api/v1/":                s.api(noSuchRoute),
		"/api/v1/status":          s.api(s.statusJSON),
		"/api/v1/history/{check}": s.api(s.historyJSON),
		"/api/v1/incidents":       s.afterHistory(s.api(s.incidentsJSON)),
		"/api/v1/incidents/{id}":  s.afterHistory(s.api(s.incidentJSON)),
		"/api/v1/report":          s.api(s.reportJSON),
		"/api/v1/targets":         s.api(s.targetsJSON),
		peer.FeedRoute:            s.peerFeed,
		peer.AlertsRoute:          s.peerAlerts,
		"/public/{$}":             s.afterHistory(s.publicPage),
		"/public/status.json":     s.afterHistory(s.publicJSON),
		"/metrics":                s.afterHistory(s.scrape),
		"/-/healthy":              s.healthy,
	}
	routes := http.NewServeMux()
	for route, handler := range handlers {
		routes.Handle("GET "+route, handler)
	}
	return routes
}

// Close drops every connection.
func (s *Server) Close() error { return s.http.Close() }

func (s *Server) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	certificate, err := s.source.Plan().Config.Outputs.Web.Certificate()
	if err != nil {
		s.log.Error("the page cannot be served", "error", err)
	}
	return certificate, err
}

// readInTurn calls read once no other request is reading raw results. It gives up after a minute of waiting.
func readInTurn[T any](ctx context.Context, s *Server, read func() (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
		return read()
	case <-ctx.Done():
		var none T
		return none, refuse(http.StatusServiceUnavailable, errors.New("other requests are reading the history; try again"))
	}
}

// afterHistory holds a request back until the daemon has read its history. Before that, an open incident would seem to be over.
func (s *Server) afterHistory(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		isRead := s.source.AwaitHistory(r.Context())
		if isRead {
			next(w, r)
		}
	}
}

func (s *Server) scrape(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	buffered := bufio.NewWriter(w)
	s.metrics.Write(buffered, s.source.View())
	_ = buffered.Flush() // a scraper that has gone needs no answer
}

func (s *Server) healthy(w http.ResponseWriter, _ *http.Request) {
	switch {
	case !s.source.Snapshot(time.Now()).StoreWorks():
		http.Error(w, "results cannot be stored", http.StatusServiceUnavailable)
	case s.source.IsAlertingBroken():
		http.Error(w, "alerts cannot be made", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

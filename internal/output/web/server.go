// Package web serves the daemon's routes. All only read, and no request starts a probe.
package web

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"hpcanary/internal/report"
	"hpcanary/internal/status"
)

// Server follows the config through reloads, but for whether it speaks TLS.
type Server struct {
	source  *status.Status
	metrics Metrics
	log     *slog.Logger
	http    *http.Server
	// turn is held while raw results are read, so that visitors cannot starve the probes.
	turn     chan struct{}
	details  cache[status.Detail]
	dossiers cache[report.Dossier]
	publics  cache[Public]
}

// Serve takes the listener over, and returns at once.
func Serve(listener net.Listener, source *status.Status, metrics Metrics, log *slog.Logger) *Server {
	s := &Server{source: source, metrics: metrics, log: log, turn: make(chan struct{}, 1)}
	routes := http.NewServeMux()
	for route, handler := range map[string]http.HandlerFunc{
		"/{$}":                    s.page(s.overview),
		"/nodes":                  s.page(s.nodes),
		"/checks/{check}":         s.page(s.check),
		"/incidents":              s.afterHistory(s.page(s.incidents)),
		"/incidents/{id}":         s.afterHistory(s.page(s.incident)),
		"/api/v1/":                s.api(noSuchRoute),
		"/api/v1/status":          s.api(s.status),
		"/api/v1/history/{check}": s.api(s.history),
		"/api/v1/incidents":       s.afterHistory(s.api(s.listIncidents)),
		"/api/v1/incidents/{id}":  s.afterHistory(s.api(s.showIncident)),
		"/api/v1/report":          s.api(s.report),
		"/public/{$}":             s.afterHistory(s.publicPage),
		"/public/status.json":     s.afterHistory(s.publicJSON),
		"/metrics":                s.afterHistory(s.scrape),
		"/-/healthy":              s.healthy,
	} {
		routes.Handle("GET "+route, handler)
	}
	s.http = &http.Server{
		Handler: s.guard(routes), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug), MaxHeaderBytes: 32 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: 5 * time.Minute, ConnState: new(crowd).note,
	}
	if source.Plan().Config.Outputs.Web.Cert != "" {
		listener = tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.certificate})
	}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the server has stopped; probing goes on", "error", err)
		}
	}()
	return s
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

// writer makes one reply. A refusal among its errors sets the status.
type writer func(out io.Writer, request *http.Request, view status.View) error

type refusal struct {
	code int
	error
}

func codeOf(err error) int {
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.code
	} else if err != nil {
		return http.StatusInternalServerError
	}
	return http.StatusOK
}

// reply sends a whole body, or else what explain makes of the error.
func reply(w http.ResponseWriter, r *http.Request, contentType string, write func(io.Writer) error, explain func(io.Writer, error) error) {
	var body bytes.Buffer
	err := write(&body)
	if err != nil {
		body.Reset()
		_ = explain(&body, err) // the status says it too
	}
	w.Header().Set("Content-Type", contentType+"; charset=utf-8")
	w.Header().Set("Vary", "Accept-Encoding")
	out := io.Writer(w)
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		zipper, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
		defer zipper.Close()
		w.Header().Set("Content-Encoding", "gzip")
		out = zipper
	}
	w.WriteHeader(codeOf(err))
	_, _ = body.WriteTo(out) // a visitor who has gone needs no answer
}

// inTurn runs work once no other is reading raw results.
func inTurn[T any](ctx context.Context, s *Server, work func() (T, error)) (none T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		return work()
	case <-ctx.Done():
		return none, refusal{http.StatusServiceUnavailable, errors.New("other requests are reading the history; try again")}
	}
}

// afterHistory holds a request back while the history is first read, since an incident would seem to be over.
func (s *Server) afterHistory(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.source.AwaitHistory(r.Context()) {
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
	if !s.source.Snapshot(time.Now()).StoreWorks {
		http.Error(w, "results cannot be stored", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// Metrics prints what /metrics serves.
type Metrics interface {
	Write(out io.Writer, view status.View)
}

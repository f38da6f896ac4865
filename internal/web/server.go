// Package web serves the daemon's routes. No request starts a probe.
package web

import (
	"bufio"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"hpcanary/internal/output"
)

// Source is what the routes show.
type Source struct {
	Scrape  func() output.Scrape
	Metrics *output.Metrics
	// Now is in the time zone to print in.
	Now func() time.Time
}

// NewServer returns a server that is not yet listening.
func NewServer(source Source, log *slog.Logger) *http.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		plainText(w, "")
		w.Header().Set("Refresh", "10")
		summary := output.Summary{States: source.Scrape().States, Now: source.Now(), Ages: true, Remark: "metrics: /metrics"}
		summary.Print(output.Screen{Out: w, Width: 110})
	})
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		plainText(w, "; version=0.0.4")
		buffered := bufio.NewWriter(w)
		source.Metrics.Write(buffered, source.Scrape())
		_ = buffered.Flush() // a scraper that has gone needs no answer
	})
	routes.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) {
		plainText(w, "")
		if !source.Scrape().StoreWorks {
			http.Error(w, "results cannot be stored", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return &http.Server{
		Handler: routes, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}
}

// plainText keeps a browser from taking a cluster's words for markup.
func plainText(w http.ResponseWriter, parameters string) {
	w.Header().Set("Content-Type", "text/plain"+parameters+"; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

package config

import (
	"testing"
	"time"

	"hpcanary/internal/lib/yamlfile"
)

// FuzzSettings only reads, and sends nothing.
func FuzzSettings(f *testing.F) {
	f.Add(`web: {url: "https://w.invalid/p/", cert: c, key: k, user: u, password_env: P}
public: {folder: f, open: true, also: {Portal: a}}
outputs:
  checkmk: {host: h}
  graphite: {address: g.invalid, prefix: a.b, every: 1s}
  heartbeat: {url_file: u}
  victoriametrics: {url: "http://v.invalid", token_file: t}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := yamlfile.Parse("c.yaml", []byte(text))
		if err != nil {
			return
		}
		pushes := readOutputs(file.Root, "127.0.0.1:9470", []*Check{{Name: "a"}}).Pushes
		if file.Err() != nil {
			return
		}
		intervals := []time.Duration{pushes.Checkmk.Every, pushes.Graphite.Every, pushes.VictoriaMetrics.Every, pushes.Heartbeat.Every}
		for _, every := range intervals {
			if every != 0 && every < time.Second {
				t.Errorf("it took the interval %s", every)
			}
		}
	})
}

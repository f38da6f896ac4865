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
outputs: {checkmk: {host: h}, graphite: {address: g.invalid, prefix: a.b, every: 1s}, heartbeat: {url_file: u}, victoriametrics: {url: "http://v.invalid", token_file: t}}
alerts:
  m: {kind: email, server: "m.invalid:465", from: "A <a@b.invalid>", to: [c@d.invalid], labels: {team: x}}
  h: {kind: alertmanager, url: ["http://a.invalid", "http://b.invalid"], checks: a}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := yamlfile.Parse("c.yaml", []byte(text))
		if err != nil {
			return
		}
		settings := readOutputs(file.Root, "127.0.0.1:9470", []labelledCheck{{"a", []Label{{"team", "x"}}}})
		if file.Err() != nil {
			return
		}
		for _, receiver := range settings.Receivers {
			if len(receiver.Checks) == 0 || (receiver.Place == "" && !receiver.Endpoint.HiddenURL.IsSet()) {
				t.Errorf("nothing could reach %+v", receiver)
			}
		}
		pushes := settings.Pushes
		for _, every := range []time.Duration{pushes.Checkmk.Every, pushes.Graphite.Every, pushes.VictoriaMetrics.Every, pushes.Heartbeat.Every} {
			if every != 0 && every < time.Second {
				t.Errorf("it took the interval %s", every)
			}
		}
	})
}

package probes

import (
	"os"
	"path/filepath"
	"testing"
)

func FuzzConfig(f *testing.F) {
	example, err := os.ReadFile("../examples/hpcanary.yaml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(example)
	f.Add([]byte("state_dir: s\nx-a: &a {kind: tcp, targets: 'h[1-2]:1', cron: '7 * * * 7', labels: {a: b}}\n" +
		"checks: {a: *a, b: {<<: *a, needs: a, limits: {connect: {warn_above: 1s}}}}\n" +
		"services: {s: {any_of: [a, b]}}\n" +
		"alerts: {m: {kind: email, server: m, from: a@b.c, to: d@e.f}}\noutputs: {graphite: {address: g}}"))
	path := filepath.Join(f.TempDir(), "c.yaml")
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		if plan, err := Read(path); err == nil {
			for _, check := range plan.Checks {
				if check.Timeout <= 0 || check.Schedule.TypicalInterval() <= 0 {
					t.Errorf("%s has the timeout %s, and runs %s", check.Name, check.Timeout, check.Schedule)
				}
			}
		}
	})
}

package config

import (
	"testing"
	"time"

	"hpcanary/internal/lib/yamlfile"
)

// FuzzRules wants all that a config may say to be fit for an export.
func FuzzRules(f *testing.F) {
	f.Add(`services: {s: {all_of: [a, b]}, t: {any_of: [s, a]}}
availability: {scheduled: up, unknown: down, notice: 24h, month_starts: "28 08:30", excused: [vendor], targets: {t: 99.5%}}
incident: {after: 3, settle: 0, flap_window: 1h, blind_after: 10m}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := yamlfile.Parse("c.yaml", []byte(text))
		if err != nil {
			return
		}
		read := readRules(file.Root, time.UTC, []string{"a", "b"})
		read.Checks = []CheckRule{ReadCheckRule(file.Root, DefaultCheckRule("a", time.Minute, true))}
		if err := read.Validate(); err != nil && file.Err() == nil {
			t.Errorf("an import would refuse %+v: %v", read, err)
		}
	})
}

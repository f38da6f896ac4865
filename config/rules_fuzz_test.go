package config

import (
	"testing"
	"time"

	"hpcanary/internal/lib/yamlfile"
)

// FuzzRules checks that any rules which a config may set can be exported and then imported.
func FuzzRules(f *testing.F) {
	f.Add(`services: {s: {all_of: [a, b]}, t: {any_of: [s, a]}}
availability: {scheduled: up, unknown: down, notice: 24h, month_starts: "28 08:30", excused: [vendor], targets: {t: 99.5%}}
incident: {after: 3, settle: 0, flap_window: 1h, blind_after: 10m}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := yamlfile.Parse("c.yaml", []byte(text))
		if err != nil {
			return
		}
		rules := readRules(file.Root, time.UTC, []string{"a", "b"})
		defaults := DefaultCheckRule("a", time.Minute, true)
		rules.Checks = []CheckRule{ReadCheckRule(file.Root, defaults)}
		if file.Err() != nil {
			return
		}
		if err := rules.Validate(); err != nil {
			t.Errorf("an import would refuse %+v: %v", rules, err)
		}
	})
}

package config

import (
	"regexp"
	"slices"

	"hpcanary/internal/lib/yamlfile"
)

// Label is a name and a value that the config gives to a check.
type Label struct{ Name, Value string }

// reservedLabels are those that alerts and metrics already carry.
var reservedLabels = []string{"alertname", "check", "cluster", "incident", "instance", "job", "kind", "vantage"}

// readLabels reads the key labels of a check or a receiver.
func readLabels(parent *yamlfile.Section) (labels []Label) {
	section := parent.Section("labels")
	for _, name := range section.Keys() {
		if !regexp.MustCompile(`^[a-z][a-z0-9_]*$`).MatchString(name) {
			section.Reject(name, "a label's name has only small letters, digits and '_', as in team")
		} else if slices.Contains(reservedLabels, name) {
			section.Reject(name, "hpcanary sets this label itself; choose another name")
		}
		value := yamlfile.Value(section, name, yamlfile.Name, "")
		labels = append(labels, Label{Name: name, Value: value})
	}
	return labels
}

// hasLabels reports whether the check has every one of them.
func (c *Check) hasLabels(labels []Label) bool {
	for _, label := range labels {
		if !slices.Contains(c.Labels, label) {
			return false
		}
	}
	return true
}

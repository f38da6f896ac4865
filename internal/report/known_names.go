package report

import (
	"fmt"
	"slices"

	"hpcanary/internal/lib/yamlfile"
)

// RequireKnown refuses the first name that is not among the known ones, and suggests another.
// Kind says what is named, as in "check".
func RequireKnown(kind string, names, known []string) error {
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("no %s is named %q; %s", kind, name, yamlfile.Suggest(name, known))
		}
	}
	return nil
}

// sortedNames joins lists of names, and has each name once.
func sortedNames(lists ...[]string) []string {
	names := slices.Concat(lists...)
	slices.Sort(names)
	return slices.Compact(names)
}

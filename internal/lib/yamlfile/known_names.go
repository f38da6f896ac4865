package yamlfile

import (
	"fmt"
	"slices"
)

// RequireKnown refuses the first name that is not among the known ones, and suggests another.
// Kind says what is named, as in "check".
func RequireKnown(kind string, names, known []string) error {
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("no %s is named %q; %s", kind, name, Suggest(name, known))
		}
	}
	return nil
}

// SortedNames joins lists of names, and has each name once.
func SortedNames(lists ...[]string) []string {
	names := slices.Concat(lists...)
	slices.Sort(names)
	return slices.Compact(names)
}

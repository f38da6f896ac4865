package trial

import (
	"errors"
	"slices"

	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
)

// Find returns the record of the named trial, or of the latest if names is empty. Only the first name counts.
// State is nil if nothing has been recorded.
func Find(state *store.Store, names []string) (record store.Trial, err error) {
	var trials []store.Trial
	if state != nil {
		trials, err = state.Trials()
	}
	if err != nil {
		return record, err
	}
	if len(trials) == 0 {
		return record, errors.New("there has been no trial; start one with hpcanary accept run --terms FILE")
	}
	var known []string
	for _, candidate := range slices.Backward(trials) {
		if len(names) == 0 || names[0] == candidate.Name {
			return candidate, nil
		}
		known = append(known, candidate.Name)
	}
	return record, yamlfile.RequireKnown("trial", names, known)
}

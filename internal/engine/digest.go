package engine

import (
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// digestKey names the memo that holds the digest of the settings under which a check last ran.
func digestKey(check string) string { return "digest/" + check }

// LastDigest returns the digest of the settings under which a check last ran. While a daemon runs, those are the daemon's.
// It is empty for a check that has never run.
func LastDigest(state *store.Store, check string) string {
	return string(state.Recall(digestKey(check)))
}

// hasChanged reports whether the check last ran with other settings.
func (e *engine) hasChanged(check *probes.Check) bool {
	before := e.store.Recall(digestKey(check.Name))
	return before != nil && string(before) != check.Digest
}

// forgetIfChanged drops a check's latest rounds if they ran with other settings, since they say nothing of the new ones.
func (e *engine) forgetIfChanged(check *probes.Check) (hasChanged bool) {
	hasChanged = e.hasChanged(check)
	if hasChanged {
		if err := e.store.ForgetLatestRounds(check.Name); err != nil {
			e.log.Warn("status may show a changed check's old result until its next round", "check", check.Name, "error", err)
		}
	}
	e.store.Remember(digestKey(check.Name), []byte(check.Digest))
	return hasChanged
}

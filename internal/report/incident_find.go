package report

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/store"
)

// FindIncident takes an incident's id, or a check's name for its latest incident, or nothing for
// the latest that is open, or else the latest of all. An open outage comes before all but an id.
func (h *History) FindIncident(wanted string) (health.Incident, error) {
	if incident, isFound := health.FindIncident(h.Incidents, wanted); isFound {
		return incident, nil
	}
	isOfCheck := func(incident health.Incident) bool { return wanted == "" || incident.Check == wanted }
	isOpenOutage := func(incident health.Incident) bool {
		return isOfCheck(incident) && incident.Standing == health.Open && incident.Severity == health.Down
	}
	isAnyOpen := func(incident health.Incident) bool { return wanted == "" && incident.Standing == health.Open }
	touchesCheck := func(incident health.Incident) bool { return incident.Touches(wanted) }
	for _, fits := range []func(health.Incident) bool{isOpenOutage, isAnyOpen, isOfCheck, touchesCheck} {
		for _, incident := range slices.Backward(h.Incidents) {
			if fits(incident) {
				return incident, nil
			}
		}
	}
	if len(h.Incidents) == 0 {
		return health.Incident{}, errors.New("there has been no incident; hpcanary status shows how the checks stand")
	}
	return health.Incident{}, fmt.Errorf("no incident has the id or the check %q; see hpcanary incident list", wanted)
}

// AddNote stores a note on an incident. The caller gives what a person says, and gets the note back as it was stored.
func (h *History) AddNote(incident health.Incident, note health.Note) (health.Note, error) {
	note.Check = incident.Check
	note.Vantage = h.Vantage
	note.Period = incident.Seen()
	note.About = incident.About()
	note.Written = h.Now.Truncate(time.Millisecond).UTC()
	return note, h.Store.AddOverlay(store.Overlay{Notes: []health.Note{note}})
}

package health

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// Record is all that incidents are derived from.
type Record struct {
	// Runs holds each check's runs, InOrder, as Observed gives them.
	Runs    map[string][]Run
	Windows []Window
	// Notes are those of this vantage, oldest first.
	Notes []Note
	Rules config.Rules
}

// Incidents derives all incidents as they stand now, oldest first. Failures in scheduled time open none.
//
// First come the incidents of checks that are down, and those that met one fault are joined.
// Then come the degraded incidents, for the targets' faults that the former do not account for.
func (r Record) Incidents(now time.Time) []Incident {
	all := r.joinDown(r.downIncidents(now))
	if !r.Rules.AreFirstEdition() {
		degraded := r.joinDegraded(r.degradedIncidents(all, now))
		all = append(all, degraded...)
	}
	slices.SortStableFunc(all, func(a, b Incident) int {
		return cmp.Or(a.FirstBad.Compare(b.FirstBad), strings.Compare(a.Check, b.Check))
	})
	uses := make(map[string]int, len(all))
	for i := range all {
		incident := &all[i]
		incident.ID = incident.Check + "-" + incident.FirstBad.UTC().Format(timeInID)
		uses[incident.ID]++
		if count := uses[incident.ID]; count > 1 {
			incident.ID += "-" + strconv.Itoa(count)
		}
		incident.Muted = incident.Standing != Closed && r.inMaintenance(incident.Check, now)
		incident.Notes = r.notesOn(*incident)
	}
	return all
}

// An incident's id is its check and the time of its first failure, with a number after them if that id is taken.
const timeInID = "20060102-150405"

var partsOfID = regexp.MustCompile(`^(.+)-(\d{8}-\d{6})(-\d+)?$`)

// FindIncident returns the incident with that id. If another incident has since taken
// that one over, it returns the other, so that the link in an alert keeps working.
func FindIncident(incidents []Incident, id string) (Incident, bool) {
	for _, incident := range incidents {
		if incident.ID == id {
			return incident, true
		}
	}
	parts := partsOfID.FindStringSubmatch(id)
	if parts == nil {
		return Incident{}, false
	}
	check := parts[1]
	began, _ := time.Parse(timeInID, parts[2]) // an error gives the zero time, which no incident holds
	for _, incident := range incidents {
		reach := results.Period{From: incident.FirstBad.Add(-onsetSpread), To: incident.Period().To}
		if incident.Touches(check) && reach.Holds(began) {
			return incident, true
		}
	}
	return Incident{}, false
}

// runsUpTo returns a check's runs, without those that are dated after now, provided that some run holds now.
// Such runs come from an import or from a clock that was set back, and must not close an incident.
func (r Record) runsUpTo(check string, now time.Time) []Run {
	runs := r.Runs[check]
	next := firstAfter(runs, now)
	if next > 0 && now.Before(runs[next-1].Until) {
		return runs[:next]
	}
	return runs
}

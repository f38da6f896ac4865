package health

import (
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// Note is one person's statement of who is responsible for an incident. Notes are only ever added.
type Note struct {
	Check   string `json:"check"`
	Vantage string `json:"vantage"`
	// Period is the incident as it stood when the note was written. An id may change with the rules, so the note goes by this.
	results.Period
	// About is zero in the first release's notes, which hold for all that was down in their period.
	About       About        `json:"about,omitzero"`
	Responsible config.Party `json:"responsible"`
	Why         string       `json:"why"`
	By          string       `json:"by"`
	Disputed    bool         `json:"disputed"`
	Written     time.Time    `json:"written"`
}

// About tells an incident apart from others that its check has at the same time.
type About struct {
	Severity Severity       `json:"severity"`
	Reason   results.Reason `json:"reason"`
	// Target is the first of a degraded incident's.
	Target string `json:"target,omitempty"`
}

// About returns what a note on the incident must keep, to find it again.
func (i Incident) About() About {
	about := About{Severity: i.Severity, Reason: i.Reason}
	if i.Severity == Degraded {
		about.Target = i.Members[0].Target
	}
	return about
}

// LatestNote returns the latest note, which is the one that counts.
func (i Incident) LatestNote() (Note, bool) {
	if len(i.Notes) == 0 {
		return Note{}, false
	}
	return i.Notes[len(i.Notes)-1], true
}

// notesOn never returns nil, so that JSON has a list.
func (r Record) notesOn(incident Incident) []Note {
	notes := []Note{}
	for _, note := range r.Notes {
		if note.isOn(incident) {
			notes = append(notes, note)
		}
	}
	return notes
}

func (n Note) isOn(incident Incident) bool {
	switch {
	case n.Check != incident.Check || n.Within(incident.Period()).Length() == 0:
		return false
	case n.About == incident.About():
		return true
	case n.About.Severity == Degraded || incident.Severity == Degraded:
		return false
	case n.About == About{}:
		return true
	}
	// The incident that it was written on may have become a part of this one, as can happen under other rules.
	return slices.ContainsFunc(incident.outages, func(outage Outage) bool { return anyHolds(outage.spans, n.From) })
}

package output

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// PrintIncidents lists the latest incidents and those that have not closed, or else all of them.
func PrintIncidents(screen Screen, incidents []health.Incident, zone *time.Location, now time.Time, all bool) {
	const most = 30
	if len(incidents) == 0 {
		fmt.Fprintln(screen.Out, "There are no such incidents.")
		return
	}
	var rows [][]string
	for i, incident := range incidents {
		isRecent := i >= len(incidents)-most
		if !all && !isRecent && incident.Standing == health.Closed {
			continue
		}
		state := string(incident.Standing)
		if incident.Standing == health.Open {
			state = strings.ToUpper(state)
		}
		began := FormatMinute(incident.FirstBad, zone)
		rows = append(rows, []string{incident.ID, began, FormatIncidentDuration(incident, now), state, IncidentInBrief(incident)})
	}
	screen.Table([]string{"INCIDENT", "BEGAN", "LASTED", "STATE", "CAUSE"}, rows)
	if len(rows) < len(incidents) {
		fmt.Fprintf(screen.Out, "... and %d earlier; see them with --from\n", len(incidents)-len(rows))
	}
}

// FormatIncidentDuration says how long an incident has lasted. One that is open has lasted until now.
// Any other lasted until its first good verdict or, without one, for as long as its failures are known to have held.
func FormatIncidentDuration(incident health.Incident, now time.Time) string {
	end := cmp.Or(incident.FirstGood, incident.Until)
	if incident.Standing == health.Open && now.After(incident.FirstBad) {
		end = now
	}
	return units.FormatWholeSeconds(end.Sub(incident.FirstBad))
}

// IncidentInBrief is the few words that stand beside an incident in a list of incidents.
func IncidentInBrief(incident health.Incident) string {
	var parts []string
	if incident.Severity == health.Degraded {
		parts = append(parts, "degraded"+plaintext.Cut(OnTargets(incident.Remaining()), 60))
	}
	parts = append(parts, incidentCause(incident))
	if incident.Flapping {
		parts = append(parts, "flapping")
	}
	if incident.Muted {
		parts = append(parts, "in maintenance")
	}
	if len(incident.Blocked) > 0 {
		parts = append(parts, plaintext.Plural(len(incident.Blocked), "more check"))
	}
	if note, hasNote := incident.LatestNote(); hasNote {
		parts = append(parts, responsibleParty(note))
	}
	return strings.Join(parts, "; ")
}

func incidentCause(incident health.Incident) string {
	return cmp.Or(DescribeCause(incident.Finding), "failed")
}

var statusByStanding = map[health.Standing]results.Status{
	health.Open:       results.Fail,
	health.Unseen:     results.Unknown,
	health.Recovering: results.Warn,
	health.Closed:     results.Pass,
}

// IncidentStatus is the status in whose colour an incident is shown.
func IncidentStatus(incident health.Incident) results.Status {
	if incident.Standing == health.Open && incident.Severity == health.Degraded {
		return results.Warn
	}
	return statusByStanding[incident.Standing]
}

// PrintDossier writes all that is known of one incident. It puts first what someone who has just been woken needs.
func PrintDossier(screen Screen, dossier report.Dossier, zone *time.Location) {
	subject := dossier.Check
	if dossier.Severity == health.Degraded {
		subject += " is degraded"
	}
	state := screen.paint(IncidentStatus(dossier.Incident), strings.ToUpper(string(dossier.Standing)))
	fmt.Fprintf(screen.Out, "%s  %s: %s  (%s)\n\n", state, subject, incidentCause(dossier.Incident), dossier.ID)
	IncidentFacts(dossier, DescribeScope(dossier)).Print(screen)
	fmt.Fprintln(screen.Out)
	IncidentTimes(dossier, zone).Print(screen)
}

// IncidentFacts say what went wrong, what else it touched, and what to do next. An empty scope is left out.
func IncidentFacts(dossier report.Dossier, scope string) (facts Facts) {
	var clues []string
	for _, clue := range dossier.Clues {
		clues = append(clues, clue.Text)
	}
	alsoDown, alsoDegraded := otherFailingChecks(dossier)
	stillUp := dossier.Working
	if dossier.Reason != results.ReasonSlowed { // targets that slow down together all pass
		stillUp = append([]string{foldTargets(dossier.Passed)}, stillUp...)
	}

	facts.AddQuote("Error", dossier.Error)
	facts.AddQuote("Latest", dossier.Latest.Message)
	facts.Add("Scope", scope)
	facts.Add("In common", clues...)
	facts.Add("Also down", JoinNames(alsoDown))
	if dossier.Severity == health.Degraded {
		facts.Add("Also in", JoinNames(slices.Concat(dossier.Blocked, alsoDegraded)))
	} else {
		facts.Add("Also in", JoinNames(alsoDegraded))
		facts.Add("Blocked", JoinNames(dossier.Blocked))
	}
	facts.Add("Cost", DescribeCost(dossier))
	facts.Add("Still up", JoinNames(withoutEmpty(stillUp)))
	facts.Add("Look at", WhatToLookAt(dossier.Check, cmp.Or(dossier.Latest, dossier.Finding)))
	facts.AddCommand("Repeat", dossier.Command)
	return facts
}

// otherFailingChecks names each with its reason, and with how long before or after this incident its trouble began.
func otherFailingChecks(dossier report.Dossier) (down, degraded []string) {
	for _, other := range dossier.Failing {
		reason := cmp.Or(string(other.Reason), "failed")
		lag := report.Lag(other.Since.Sub(dossier.FirstBad))
		text := fmt.Sprintf("%s (%s, %s)", other.Check, reason, lag)
		if other.Degraded {
			degraded = append(degraded, text)
		} else {
			down = append(down, text)
		}
	}
	return down, degraded
}

// IncidentTimes say when an incident began and ended, how long the check was down, and what people have noted about it.
func IncidentTimes(dossier report.Dossier, zone *time.Location) (facts Facts) {
	const layout = secondLayout + " MST"
	facts.Add("Last good", FormatTime(dossier.LastGood, zone, layout))
	facts.Add("First bad", FormatTime(dossier.FirstBad, zone, layout))
	facts.Add("Last bad", FormatTime(dossier.LastBad, zone, layout))
	facts.Add("First good", FormatTime(dossier.FirstGood, zone, layout))
	down := units.FormatWholeSeconds(dossier.Down.Duration())
	if dossier.Severity == health.Degraded {
		down = "not at all: the check was up"
	} else if dossier.Outages > 1 {
		down += fmt.Sprintf(", in %d outages", dossier.Outages)
	}
	if dossier.Flapping {
		down += "; flapping"
	}
	facts.Add("Down", down)
	if dossier.DegradedFor > 0 {
		facts.Add("Degraded", units.FormatWholeSeconds(dossier.DegradedFor.Duration()))
	}
	var notes []string
	for _, note := range dossier.Notes {
		notes = append(notes, DescribeNote(note, zone))
	}
	facts.Add("Notes", notes...)
	return facts
}

// DescribeScope says which targets failed in an incident, and of how many.
func DescribeScope(dossier report.Dossier) string {
	failed := len(dossier.Failed)
	passed := len(dossier.Passed)
	names := foldTargets(dossier.Failed)
	switch {
	case dossier.Pruned:
		return "not known: the raw results have been pruned"
	case failed == 0:
		return "the check as a whole"
	case passed == 0 && dossier.Severity == health.Degraded:
		return names
	case passed == 0 && failed > 1:
		return fmt.Sprintf("all %d targets that were tried: %s", failed, names)
	}
	return fmt.Sprintf("%d of %s: %s", failed, plaintext.Plural(failed+passed, "target"), names)
}

// DescribeNote writes a note about an incident on one line.
func DescribeNote(note health.Note, zone *time.Location) string {
	return Clock{zone: zone}.Note(note)
}

func responsibleParty(note health.Note) string {
	if note.Disputed {
		return string(note.Responsible) + ", disputed"
	}
	return string(note.Responsible)
}

// DescribeEffect says what a note does to the figures.
func DescribeEffect(note health.Note, rules config.Rules) string {
	switch {
	case note.About.Severity == health.Degraded:
		return "It adjusts no figure, since a check that is degraded is up."
	case note.Disputed:
		return "While it is disputed, its downtime counts in the adjusted figures too."
	case slices.Contains(rules.Excused, note.Responsible):
		return "The adjusted figures leave its downtime out. The raw ones do not change."
	}
	return "It adjusts no figure, since " + string(note.Responsible) + " is not among the config's excused."
}

package output

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// FormatIncidentDuration runs to the first good verdict, or for as long as the failures are known to have held.
func FormatIncidentDuration(incident health.Incident, now time.Time) string {
	end := cmp.Or(incident.FirstGood, incident.Until)
	if incident.Standing == health.Open && now.After(incident.FirstBad) {
		end = now
	}
	return units.FormatWholeSeconds(end.Sub(incident.FirstBad))
}

func IncidentInBrief(incident health.Incident) string {
	parts := []string{cmp.Or(CauseWords(incident.Finding), "failed")}
	if incident.Severity == health.Degraded {
		parts = []string{"degraded" + plaintext.Cut(OnTargets(incident.Remaining()), 60), parts[0]}
	}
	if incident.Flapping {
		parts = append(parts, "flapping")
	}
	if incident.Muted {
		parts = append(parts, "in maintenance")
	}
	if len(incident.Blocked) > 0 {
		parts = append(parts, plaintext.Plural(len(incident.Blocked), "more check"))
	}
	if note, noted := incident.Ruling(); noted {
		parts = append(parts, ruling(note))
	}
	return strings.Join(parts, "; ")
}

func ruling(note health.Note) string {
	if note.Disputed {
		return string(note.Responsible) + ", disputed"
	}
	return string(note.Responsible)
}

// PrintIncidents lists the latest and those that have not closed, unless all are asked for.
func PrintIncidents(screen Screen, incidents []health.Incident, zone *time.Location, now time.Time, all bool) {
	const most = 30
	if len(incidents) == 0 {
		fmt.Fprintln(screen.Out, "There are no such incidents.")
		return
	}
	var rows [][]string
	for i, incident := range incidents {
		if state := string(incident.Standing); all || i >= len(incidents)-most || incident.Standing != health.Closed {
			if incident.Standing == health.Open {
				state = strings.ToUpper(state)
			}
			rows = append(rows, []string{incident.ID, FormatTime(incident.FirstBad, zone, MinuteLayout), FormatIncidentDuration(incident, now), state, IncidentInBrief(incident)})
		}
	}
	screen.Table([]string{"INCIDENT", "BEGAN", "LASTED", "STATE", "CAUSE"}, rows)
	if len(rows) < len(incidents) {
		fmt.Fprintf(screen.Out, "... and %d earlier; see them with --from\n", len(incidents)-len(rows))
	}
}

func IncidentStatus(incident health.Incident) results.Status {
	if incident.Standing == health.Open && incident.Severity == health.Degraded {
		return results.Warn
	}
	return map[health.Standing]results.Status{
		health.Open: results.Fail, health.Unseen: results.Unknown, health.Recovering: results.Warn, health.Closed: results.Pass,
	}[incident.Standing]
}

// PrintDossier puts first what someone who has just been woken needs.
func PrintDossier(screen Screen, d report.Dossier, zone *time.Location) {
	what := d.Check
	if d.Severity == health.Degraded {
		what += " is degraded"
	}
	standing := screen.paint(IncidentStatus(d.Incident), strings.ToUpper(string(d.Standing)))
	fmt.Fprintf(screen.Out, "%s  %s: %s  (%s)\n\n", standing, what, cmp.Or(CauseWords(d.Finding), "failed"), d.ID)
	IncidentFacts(d, ScopeWords(d)).Print(screen)
	fmt.Fprintln(screen.Out)
	IncidentTimes(d, zone).Print(screen)
}

func IncidentFacts(d report.Dossier, scope string) (what Facts) {
	var clues, failing, degraded []string
	for _, found := range d.Clues {
		clues = append(clues, found.Text)
	}
	for _, other := range d.Failing {
		text := fmt.Sprintf("%s (%s, %s)", other.Check, cmp.Or(string(other.Reason), "failed"), report.Lag(other.Since.Sub(d.FirstBad)))
		if other.Degraded {
			degraded = append(degraded, text)
		} else {
			failing = append(failing, text)
		}
	}
	what.AddQuote("Error", d.Error)
	what.Add("Scope", scope)
	what.Add("In common", clues...)
	what.Add("Also down", ListOf(failing))
	if d.Severity == health.Degraded {
		what.Add("Also in", ListOf(slices.Concat(d.Blocked, degraded)))
	} else {
		what.Add("Also in", ListOf(degraded))
		what.Add("Blocked", ListOf(d.Blocked))
	}
	what.Add("Still up", ListOf(slices.DeleteFunc(append([]string{plaintext.Cut(hostlist.Fold(d.Passed), 400)}, d.Working...), func(name string) bool { return name == "" })))
	what.Add("Look at", LookAt(d.Check, d.Reason))
	what.AddCommand("Repeat", d.Command)
	return what
}

func IncidentTimes(d report.Dossier, zone *time.Location) (when Facts) {
	const layout = secondLayout + " MST"
	when.Add("Last good", FormatTime(d.LastGood, zone, layout))
	when.Add("First bad", FormatTime(d.FirstBad, zone, layout))
	when.Add("Last bad", FormatTime(d.LastBad, zone, layout))
	when.Add("First good", FormatTime(d.FirstGood, zone, layout))
	down := units.FormatWholeSeconds(d.Down.Duration())
	if d.Severity == health.Degraded {
		down = "not at all: the check was up"
	} else if d.Outages > 1 {
		down += fmt.Sprintf(", in %d outages", d.Outages)
	}
	if d.Flapping {
		down += "; flapping"
	}
	when.Add("Down", down)
	var notes []string
	for _, note := range d.Notes {
		notes = append(notes, DescribeNote(note, zone))
	}
	when.Add("Notes", notes...)
	return when
}

func ScopeWords(d report.Dossier) string {
	switch {
	case d.Pruned:
		return "not known: the raw results have been pruned"
	case len(d.Failed) == 0:
		return "the check as a whole"
	case d.Severity == health.Degraded && len(d.Passed) == 0:
		return plaintext.Cut(hostlist.Fold(d.Failed), 400)
	case len(d.Passed) == 0 && len(d.Failed) > 1:
		return fmt.Sprintf("all %d targets that were tried: %s", len(d.Failed), plaintext.Cut(hostlist.Fold(d.Failed), 400))
	}
	return fmt.Sprintf("%d of %s: %s", len(d.Failed), plaintext.Plural(len(d.Failed)+len(d.Passed), "target"), plaintext.Cut(hostlist.Fold(d.Failed), 400))
}

// DescribeNote is a note on one line.
func DescribeNote(note health.Note, zone *time.Location) string {
	return fmt.Sprintf("%s: %s (%s, %s)", ruling(note), note.Why, note.By, FormatTime(note.Written, zone, MinuteLayout))
}

// DescribeEffect says what a note does to the figures.
func DescribeEffect(note health.Note, by config.Rules) string {
	switch {
	case note.About.Severity == health.Degraded:
		return "It adjusts no figure, since a check that is degraded is up."
	case note.Disputed:
		return "While it is disputed, its downtime counts in the adjusted figures too."
	case slices.Contains(by.Excused, note.Responsible):
		return "The adjusted figures leave its downtime out. The raw ones do not change."
	}
	return "It adjusts no figure, since " + string(note.Responsible) + " is not among the config's excused."
}

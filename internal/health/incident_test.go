package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/config"
)

// incidentsIn names the checks a, b and so on, and has each need the one before it.
func incidentsIn(maintenance string, checks ...string) string {
	record := Record{Runs: map[string][]Run{}}
	for i, minutes := range checks {
		rule := config.DefaultCheckRule(string(rune('a'+i)), time.Minute, true)
		record.Runs[rule.Name] = runsOf(minutes)
		if i > 0 {
			rule.Needs = []string{string(rune('a' + i - 1))}
		}
		record.Rules.Checks = append(record.Rules.Checks, rule)
	}
	record.Windows = windowsOf(maintenance)
	now := minute(len(checks[0]) - 1).Add(time.Second)
	var found []string
	for _, incident := range record.Incidents(now) {
		text := fmt.Sprint(incident.Check, incident.FirstBad.Minute(), "-", incident.LastBad.Minute(), " ", incident.Standing)
		if incident.Flapping {
			text += " flapping"
		}
		found = append(found, strings.TrimSpace(text+" "+strings.Join(incident.Blocked, "")))
	}
	return strings.Join(found, "; ")
}

func TestIncidents(t *testing.T) {
	expect := func(want, maintenance string, checks ...string) {
		t.Helper()
		if got := incidentsIn(maintenance, checks...); got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
	expect("", "", "..x.......")
	expect("", "", "..x")
	expect("", "", "..x      ")
	expect("", "", "..?????bbb")
	expect("a2-3 open", "", "..xx")
	expect("a2-6 open", "", "..x???x")
	expect("a2-3 unseen", "", "..xx      ")
	expect("a2-3 recovering", "", "..xx..")
	expect("a2-3 closed", "", "..xx.......")
	expect("a2-6 closed", "", "..xx..x.......")
	expect("a0-1 closed; a9-10 open", "", "xx.......xx")
	expect("a14-28 recovering flapping", "", "x......x......x......x......x.......")

	expect("", "  MMMM", "..xxxx........")
	expect("a6-8 open", "  MMMM", "..xxxxxxx")
	expect("a0-7 open", "  MMMM", "xxxxxxxx")

	expect("a3-6 closed bc", "", "...xxxx.......", "..xxbbb.......", "...xxbbb......")
	expect("a3-6 closed b; b7-13 open", "", "...xxxx.......", "...bbbbxxxxxxx")
	expect("b0-2 closed; a8-13 open b", "", "........xxxxxx", "xxx......bbbb.")
}

func TestAnIncidentWhoseEndWasNotSeenClosesOnceMoreIsKnown(t *testing.T) {
	expect := func(want, maintenance, minutes string) {
		t.Helper()
		if got := incidentsIn(maintenance, minutes); got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
	const long = 25 * 60
	silence := strings.Repeat(" ", long)
	window := strings.Repeat("M", long)
	expect("a0-1 unseen", "", "xx"+silence+"?")
	expect("a0-1 unseen", "", "xx"+silence+"x")
	expect("a0-1 closed; a2-3 open", "", "xx"+silence+"xx")
	expect("a0-1 closed", "", "xx"+silence+"x.")
	expect("a0-2 closed", "  "+window, "xx"+strings.Repeat("x", long)+" ..")
}

func TestAnOutageIsBracketedByItsVerdicts(t *testing.T) {
	outages := Outages(runsOf("...?xx  x??.."))
	got := outages[0]
	edges := [...]int{got.LastGood.Minute(), got.FirstBad.Minute(), got.LastBad.Minute(), got.FirstGood.Minute()}
	if len(outages) != 1 || edges != [...]int{2, 4, 8, 11} {
		t.Errorf("got %+v", outages)
	}
}

func TestAnIdLeadsToTheIncidentThatTookItOver(t *testing.T) {
	outage := Outage{FirstBad: midnight, Until: midnight.Add(time.Hour)}
	incidents := []Incident{{ID: "login-20270309-000000", Check: "login", Blocked: []string{"scratch-job"}, Outage: outage}}
	for id, want := range map[string]bool{
		"login-20270309-000000":       true,
		"scratch-job-20270309-000010": true,
		"scratch-job-20270309-020000": false,
		"dns-20270309-000010":         false,
		"login":                       false,
	} {
		if _, isFound := FindIncident(incidents, id); isFound != want {
			t.Errorf("want %v for %s", want, id)
		}
	}
}

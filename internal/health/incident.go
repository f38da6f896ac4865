package health

import (
	"cmp"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// Standing is how an incident stands.
type Standing string

// An incident is Unseen while its check is neither failing nor up: silence closes none.
const (
	Open       Standing = "open"
	Unseen     Standing = "unseen"
	Recovering Standing = "recovering"
	Closed     Standing = "closed"
)

// flaps is how many runs of failures make a check flapping.
const flaps = 3

// Incident is one fault, with all the checks that it took down.
type Incident struct {
	ID       string   `json:"id"`
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Standing Standing `json:"state"`
	// Targets are those that were seen to fail or warn in it. There are none where a check fails as a whole.
	Targets []string      `json:"targets"`
	Cause   results.Cause `json:"cause,omitzero"`
	// Outage spans all of its Outages, and the Finding is the first failure's.
	Outage
	results.Finding
	Outages  int  `json:"outage_count"`
	Flapping bool `json:"flapping"`
	// Muted means that it has not closed, and that a window is in force, whatever its notice: nobody is to be paged.
	Muted bool `json:"in_maintenance"`
	// Blocked are the other checks that it blocked, or that met the same fault.
	Blocked []string `json:"blocked"`
	Notes   []Note   `json:"notes"`

	// Members say, of a degraded one, how each target stands.
	Members []Member `json:"-"`
	// outages are those that it is made of.
	outages []Outage
}

// Note is one person's word on who is responsible for an incident. Notes are only ever added.
type Note struct {
	Check   string `json:"check"`
	Vantage string `json:"vantage"`
	// Period is the incident as it stood then, by which the note finds it under any rules.
	results.Period
	// About is zero in the first release's notes, which hold for all that was down in their period.
	About       About        `json:"about,omitzero"`
	Responsible config.Party `json:"responsible"`
	Why         string       `json:"why"`
	By          string       `json:"by"`
	Disputed    bool         `json:"disputed"`
	Written     time.Time    `json:"written"`
}

// Ruling is the latest note, which is the one that counts.
func (i Incident) Ruling() (Note, bool) {
	if len(i.Notes) == 0 {
		return Note{}, false
	}
	return i.Notes[len(i.Notes)-1], true
}

// Period is the time in which its check was down.
func (i Incident) Period() results.Period {
	return results.Period{From: i.FirstBad, To: results.Later(i.Until, i.FirstBad.Add(time.Millisecond))}
}

// Seen runs from its first failure to just past its last, and so stays inside it whatever comes next.
func (i Incident) Seen() results.Period {
	return results.Period{From: i.FirstBad, To: i.LastBad.Add(time.Millisecond)}
}

// shadowOf is the time in which a check that needs another fails on account of its outage. That begins
// before the first failure was seen, since the fault did.
func shadowOf(outage Outage, rule config.CheckRule) results.Period {
	from := results.Later(outage.LastGood, outage.FirstBad.Add(-2*rule.Interval.Duration()))
	return results.Period{From: from, To: results.Later(outage.Until, outage.FirstBad.Add(time.Millisecond))}
}

// Shadow runs from the shadow of its first outage to the end of its last.
func (i Incident) Shadow(rule config.CheckRule) results.Period { return shadowOf(i.Outage, rule) }

// Charges gives the times in which the downtime of its own check, and that of the checks which it took down, is its doing.
func (i Incident) Charges(by config.Rules) (own, others []results.Period) {
	rule := by.Of(i.Check)
	if by.AreFirstEdition() {
		return []results.Period{i.Period()}, []results.Period{i.Shadow(rule)}
	}
	for _, outage := range i.outages {
		own = append(own, outage.spans...)
		others = append(others, shadowOf(outage, rule))
	}
	return own, others
}

// About tells an incident from others of its check at the same time.
type About struct {
	Severity Severity       `json:"severity"`
	Reason   results.Reason `json:"reason"`
	Target   string         `json:"target,omitempty"`
}

// About is for a note on it.
func (i Incident) About() About {
	about := About{Severity: i.Severity, Reason: i.Reason}
	if i.Severity == Degraded {
		about.Target = i.Members[0].Target
	}
	return about
}

// Touches reports whether the check is its own, or one that it took down.
func (i Incident) Touches(check string) bool {
	return i.Check == check || slices.Contains(i.Blocked, check)
}

// Record is all that incidents are derived from.
type Record struct {
	// Runs are InOrder, by check, as Observed gives them.
	Runs    map[string][]Run
	Windows []Window
	// Notes are of this vantage, oldest first.
	Notes []Note
	Rules config.Rules
}

// Incidents derives them all, oldest first. Failures in scheduled time open none.
func (r Record) Incidents(now time.Time) []Incident {
	all := r.shareCauses(r.downIncidents(now))
	if !r.Rules.AreFirstEdition() {
		all = append(all, r.degradedIncidents(all, now)...)
	}
	slices.SortStableFunc(all, func(a, b Incident) int {
		return cmp.Or(a.FirstBad.Compare(b.FirstBad), strings.Compare(a.Check, b.Check))
	})
	taken := make(map[string]int, len(all))
	for i := range all {
		incident := &all[i]
		incident.ID = incident.Check + "-" + incident.FirstBad.UTC().Format(timeInID)
		taken[incident.ID]++
		if count := taken[incident.ID]; count > 1 {
			incident.ID += "-" + strconv.Itoa(count)
		}
		incident.Muted = incident.Standing != Closed && inMaintenance(r.Windows, incident.Check, now)
		incident.Notes = r.notesOn(*incident)
	}
	return all
}

const timeInID = "20060102-150405"

var partsOfID = regexp.MustCompile(`^(.+)-(\d{8}-\d{6})(-\d+)?$`)

// Find also takes the id of an incident that another has since taken over, so that an alert's link keeps working.
func Find(incidents []Incident, id string) (Incident, bool) {
	at := slices.IndexFunc(incidents, func(incident Incident) bool { return incident.ID == id })
	if parts := partsOfID.FindStringSubmatch(id); at < 0 && parts != nil {
		began, _ := time.Parse(timeInID, parts[2]) // no incident holds the zero time
		at = slices.IndexFunc(incidents, func(incident Incident) bool {
			return incident.Touches(parts[1]) && results.Period{From: incident.FirstBad.Add(-gathering), To: incident.Period().To}.Holds(began)
		})
	}
	if at < 0 {
		return Incident{}, false
	}
	return incidents[at], true
}

func (r Record) notesOn(incident Incident) []Note {
	notes := []Note{}
	for _, note := range r.Notes {
		if note.Check == incident.Check && note.Within(incident.Period()).Length() > 0 && incident.isNotedBy(note) {
			notes = append(notes, note)
		}
	}
	return notes
}

// isNotedBy also takes a note whose own incident has become a part of this one, as under other rules.
func (i Incident) isNotedBy(note Note) bool {
	switch {
	case note.About == i.About():
		return true
	case i.Severity == Degraded || note.About.Severity == Degraded:
		return false
	case note.About == About{}:
		return true
	}
	return slices.ContainsFunc(i.outages, func(outage Outage) bool {
		return slices.ContainsFunc(outage.spans, func(span results.Period) bool { return span.Holds(note.From) })
	})
}

// upTo drops what is dated after now, if anything holds now: an import or a clock that was set back must not close an incident.
func upTo(runs []Run, now time.Time) []Run {
	next := sort.Search(len(runs), func(i int) bool { return runs[i].From.After(now) })
	if next > 0 && now.Before(runs[next-1].Until) {
		return runs[:next]
	}
	return runs
}

// During gives the runs, which are InOrder, that held or began in the period.
func During(runs []Run, period results.Period) []Run {
	first, _ := slices.BinarySearchFunc(runs, period.From, func(run Run, at time.Time) int { return run.From.Compare(at) })
	if first > 0 && runs[first-1].Until.After(period.From) {
		first--
	}
	end, _ := slices.BinarySearchFunc(runs, period.To, func(run Run, at time.Time) int { return run.From.Compare(at) })
	return runs[first:max(end, first)]
}

// series is the outages of one check that have one cause, or of one of its targets.
type series struct {
	check    string
	severity Severity
	cause    results.Cause
	outages  []Outage
	// opens reports whether an outage is enough for an incident.
	opens func(Outage) bool
	// areAlike reports whether two outages may be one fault that comes and goes.
	areAlike func(earlier, later Outage) bool
	// lastRecovery is that of any outage, even one that has been left out.
	lastRecovery time.Time
}

// incidents decides on each outage from those before it alone, so that what has been announced stays true.
func (s series) incidents(rule config.CheckRule, now time.Time) (incidents []Incident) {
	for i, outage := range s.outages {
		isFlap := s.isFlap(i, rule)
		if at := s.relapseOf(outage, incidents, rule); at >= 0 {
			incidents[at].absorb(outage, isFlap)
		} else if isFlap || s.opens(outage) {
			incidents = append(incidents, Incident{
				Check: s.check, Severity: s.severity, Cause: s.cause, Targets: append([]string{}, outage.targets...),
				Outage: outage, Finding: outage.Finding, Outages: 1, Flapping: isFlap, Blocked: []string{}, outages: []Outage{outage},
			})
		}
	}
	for i := range incidents {
		incident := &incidents[i]
		incident.Standing = incident.standingAt(now, rule)
		if incident.Standing == Unseen && (i < len(incidents)-1 || s.lastRecovery.After(incident.LastBad)) {
			incident.Standing = Closed // its end fell in a long blindness or window, and will never be seen
		}
	}
	return incidents
}

func (s series) isFlap(at int, rule config.CheckRule) bool {
	outage, count := s.outages[at], 1
	for _, earlier := range slices.Backward(s.outages[:at]) {
		if count == flaps || outage.FirstBad.Sub(earlier.FirstBad) > rule.FlapWindow.Duration() {
			break
		}
		if s.areAlike(earlier, outage) {
			count++
		}
	}
	return count == flaps
}

// relapseOf finds the incident that had yet to close when the outage began, or gives -1.
func (s series) relapseOf(outage Outage, incidents []Incident, rule config.CheckRule) int {
	const mostInterleaved = 16
	for at := len(incidents) - 1; at >= max(len(incidents)-mostInterleaved, 0); at-- {
		incident := incidents[at]
		if !s.areAlike(incident.outages[0], outage) {
			continue
		}
		if !incident.FirstGood.IsZero() && outage.FirstBad.Before(incident.closesAt(rule)) {
			return at
		}
		break
	}
	return -1
}

// seenFor leaves out the time for which a failure of just now would still hold.
func (o Outage) seenFor(now time.Time) time.Duration {
	if o.FirstGood.IsZero() && (results.Period{From: o.LastBad, To: o.Until}).Holds(now) {
		return o.Held - o.Until.Sub(now)
	}
	return o.Held
}

func (i *Incident) absorb(outage Outage, isFlap bool) {
	i.LastBad = outage.LastBad
	i.FirstGood = outage.FirstGood
	i.Until = outage.Until
	i.Failures = i.Failures + outage.Failures
	i.Held = i.Held + outage.Held
	i.Outages = i.Outages + 1
	i.Flapping = i.Flapping || isFlap
	i.Targets = sortedSet(append(i.Targets, outage.targets...))
	i.outages = append(i.outages, outage)
}

func (i Incident) closesAt(rule config.CheckRule) time.Time {
	if i.Flapping {
		return i.FirstGood.Add(max(rule.FlapWindow, rule.Settle).Duration())
	}
	return i.FirstGood.Add(rule.Settle.Duration())
}

func (i Incident) standingAt(now time.Time, rule config.CheckRule) Standing {
	switch {
	case i.FirstGood.IsZero() && now.Before(i.Until):
		return Open
	case i.FirstGood.IsZero():
		return Unseen
	case (results.Period{From: i.FirstGood, To: i.closesAt(rule)}).Holds(now):
		return Recovering
	}
	return Closed
}

// Package report turns what was recorded into availability figures and accounts of incidents.
package report

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// RulesFrom is where a report's rules came from.
type RulesFrom string

// The defaults serve for an export that has no rules, and the terms for a trial.
const (
	FromConfig   RulesFrom = "config"
	FromImport   RulesFrom = "import"
	FromDefaults RulesFrom = "defaults"
	FromTerms    RulesFrom = "terms"
)

// Source says whose results to read, and by which rules.
type Source struct {
	// Store is nil if nothing has been recorded.
	Store     *store.Store
	Vantage   string
	Rules     config.Rules
	RulesFrom RulesFrom
	// Checks are all that there are, in the order in which to show them.
	Checks []string
	Now    time.Time
}

// History are the history of some checks, with all that is derived from it.
type History struct {
	Source
	Record    health.Record
	Incidents []health.Incident
	// Stoppages, a Union, are times whose downtime the adjusted figures leave out for every check.
	Stoppages []results.Period
	period    results.Period
	accounts  map[string]store.Account
	overlay   store.Overlay
	// charged are the Record's runs with the time that an outage blocked as down.
	charged func() map[string][]health.Run
}

// Open reads what the named checks and services rest on, or everything if none is named. Timings are of the period.
func (s Source) Open(names []string, period results.Period) (*History, error) {
	period = results.Period{From: period.From.Truncate(time.Millisecond), To: period.To.Truncate(time.Millisecond)}
	b := &History{Source: s, period: period, accounts: map[string]store.Account{}}
	if s.Store == nil {
		b.derive(store.Overlay{})
		return b, nil
	}
	err := b.readAccounts(s.restOn(names))
	var overlay store.Overlay
	if err == nil {
		overlay, err = s.Store.Overlay()
	}
	b.derive(overlay)
	return b, err
}

// Over gives books of runs that are at hand, without any timings.
func (s Source) Over(runs map[string][]health.Run, overlay store.Overlay) *History {
	b := &History{Source: s, accounts: map[string]store.Account{}}
	for _, check := range s.Checks {
		b.accounts[check] = store.Account{Runs: runs[check]}
	}
	b.derive(overlay)
	return b
}

func (b *History) derive(overlay store.Overlay) {
	b.overlay = overlay
	b.overlay.Windows = overlay.WindowsOf(b.Vantage)
	b.Record = health.Record{Runs: map[string][]health.Run{}, Windows: b.overlay.Windows, Rules: b.Rules}
	b.Record.Notes = slices.DeleteFunc(slices.Clone(overlay.Notes), func(note health.Note) bool { return note.Vantage != b.Vantage })
	for check, account := range b.accounts {
		b.Record.Runs[check] = account.Runs
	}
	b.Record.Runs = b.Record.Observed()
	b.Incidents = b.Record.Incidents(b.Now)
	b.charged = sync.OnceValue(b.Record.Charged)
}

func (s Source) restOn(names []string) []string {
	if len(names) == 0 {
		return s.Checks
	}
	wanted := s.Rules.RestOn(names)
	if !s.Rules.AreFirstEdition() {
		wanted = s.Rules.RestOn(append(wanted, s.Rules.Neighbours(wanted)...))
	}
	return slices.DeleteFunc(slices.Clone(s.Checks), func(check string) bool { return !slices.Contains(wanted, check) })
}

func (b *History) readAccounts(checks []string) error {
	const readers = 2
	accounts := make([]store.Account, len(checks))
	failures := make([]error, len(checks))
	var all sync.WaitGroup
	for reader := range readers {
		all.Go(func() {
			defer fault.Catch(slog.Default(), func(crash *fault.Error) { failures[reader] = crash })
			for i := reader; i < len(checks); i += readers {
				accounts[i], failures[i] = b.Store.Account(checks[i], b.Vantage, b.period)
			}
		})
	}
	all.Wait()
	for i, check := range checks {
		b.accounts[check] = accounts[i]
	}
	return errors.Join(failures...)
}

// During lists the incidents that reach into the period. One that has not closed reaches until now.
func (b *History) During(period results.Period) []health.Incident {
	found := make([]health.Incident, 0, len(b.Incidents))
	for _, incident := range b.Incidents {
		lasted := incident.Period()
		if incident.Standing != health.Closed && slices.ContainsFunc(b.Rules.Checks, func(rule config.CheckRule) bool { return rule.Name == incident.Check }) {
			lasted.To = results.Later(lasted.To, b.Now)
		}
		if lasted.Within(period).Length() > 0 {
			found = append(found, incident)
		}
	}
	return found
}

// Select narrows During to those that have not closed, if asked, and to those that touch any checks that are named.
func (b *History) Select(period results.Period, checks []string, onlyOpen bool) []health.Incident {
	return slices.DeleteFunc(b.During(period), func(incident health.Incident) bool {
		return (onlyOpen && incident.Standing == health.Closed) || (len(checks) > 0 && !slices.ContainsFunc(checks, incident.Touches))
	})
}

// Names are those of the services, and then of the checks.
func (s Source) Names() (names []string) {
	for _, service := range s.Rules.Services {
		names = append(names, service.Name)
	}
	return append(names, s.Checks...)
}

// EveryCheck adds to the Checks those that have only a history, at any vantage, and sorts them.
func (s Source) EveryCheck() (checks []string, err error) {
	if s.Store != nil {
		checks, err = s.Store.Checks()
	}
	return slices.Compact(slices.Sorted(slices.Values(append(checks, s.Checks...)))), err
}

// Reach is how far back the results go that figures from that moment on rest on: to the
// start of an incident that was under way, and to the last count of nodes.
func (s Source) Reach(from time.Time) (time.Time, error) {
	books, err := s.Open(nil, results.Period{})
	reach := from
	for _, incident := range slices.Backward(books.Incidents) {
		if rule := s.Rules.Of(incident.Check); incident.FirstBad.Before(from) && incident.Until.Add(max(rule.FlapWindow, rule.Settle).Duration()).After(reach) {
			reach = results.Earlier(reach, incident.Shadow(rule).From.Add(-rule.FlapWindow.Duration()))
		}
	}
	for _, account := range books.accounts {
		for _, run := range slices.Backward(account.Runs) {
			if run.Nodes.Total > 0 && run.From.Before(from) {
				reach = results.Earlier(reach, results.Earlier(run.Last, from))
				break
			}
		}
	}
	return reach, err
}

// InForce lists the maintenance of this moment.
func (b *History) InForce() []health.Window { return health.InForce(b.overlay.Windows, b.Now) }

// Runs are a check's, in order, as its figures count them.
func (b *History) Runs(check string) []health.Run { return b.charged()[check] }

// Unclosed lists the incidents that have not closed, oldest first.
func (b *History) Unclosed() (incidents []health.Incident) {
	for _, incident := range b.Incidents {
		if incident.Standing != health.Closed {
			incidents = append(incidents, incident)
		}
	}
	return incidents
}

// Trend is a check's times, day by day.
func (b *History) Trend(check string) []store.DayTimes { return b.accounts[check].Trend }

// Scheduled is a check's scheduled time.
func (b *History) Scheduled(check string) []results.Period {
	return health.Scheduled(b.overlay.Windows, check, b.Rules.Notice.Duration())
}

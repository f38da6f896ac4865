// Package report turns what was recorded into availability figures and accounts of incidents.
package report

import (
	"errors"
	"slices"
	"sync"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/rules"
	"hpcanary/internal/store"
)

// Source says whose results to read, and by which rules.
type Source struct {
	// Store is nil if nothing has been recorded.
	Store   *store.Store
	Vantage string
	Rules   rules.Rules
	// RulesFrom names where they came from.
	RulesFrom string
	// Checks are all that there are, in the order in which to show them.
	Checks []string
	Now    time.Time
}

// Books are the history of some checks, with all that is derived from it.
type Books struct {
	Source
	Incidents []health.Incident
	// Stoppages, a Union, are times whose downtime the adjusted figures leave out for every check.
	Stoppages []health.Period
	period    health.Period
	accounts  map[string]store.Account
	overlay   store.Overlay
}

// Open reads what the named checks and services rest on, or everything if none is named. Timings are of the period.
func (s Source) Open(names []string, period health.Period) (*Books, error) {
	period = health.Period{From: period.From.Truncate(time.Millisecond), To: period.To.Truncate(time.Millisecond)}
	b := &Books{Source: s, period: period, accounts: map[string]store.Account{}}
	if s.Store == nil {
		return b, nil
	}
	err := b.readAccounts(s.restOn(names))
	if err == nil {
		b.overlay, err = s.Store.Overlay()
		b.overlay.Windows = b.overlay.WindowsOf(s.Vantage)
	}
	record := health.Record{Runs: map[string][]health.Run{}, Windows: b.overlay.Windows, Rules: s.Rules}
	record.Notes = slices.DeleteFunc(b.overlay.Notes, func(note health.Note) bool { return note.Vantage != s.Vantage })
	for check, account := range b.accounts {
		record.Runs[check] = account.Runs
	}
	b.Incidents = record.Incidents(s.Now)
	return b, err
}

func (s Source) restOn(names []string) []string {
	if len(names) == 0 {
		return s.Checks
	}
	wanted := s.Rules.RestOn(names)
	return slices.DeleteFunc(slices.Clone(s.Checks), func(check string) bool { return !slices.Contains(wanted, check) })
}

func (b *Books) readAccounts(checks []string) error {
	const readers = 2
	accounts, failures := make([]store.Account, len(checks)), make([]error, len(checks))
	var all sync.WaitGroup
	for reader := range readers {
		all.Go(func() {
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
func (b *Books) During(period health.Period) []health.Incident {
	found := make([]health.Incident, 0, len(b.Incidents))
	for _, incident := range b.Incidents {
		lasted := incident.Period()
		if incident.Standing != health.Closed && slices.ContainsFunc(b.Rules.Checks, func(rule rules.Check) bool { return rule.Name == incident.Check }) {
			lasted.To = health.Later(lasted.To, b.Now)
		}
		if lasted.Within(period).Length() > 0 {
			found = append(found, incident)
		}
	}
	return found
}

// Reach is how far back the results go that figures from that moment on rest on: to the
// start of an incident that was under way, and to the last count of nodes.
func (s Source) Reach(from time.Time) (time.Time, error) {
	books, err := s.Open(nil, health.Period{})
	reach := from
	for _, incident := range slices.Backward(books.Incidents) {
		if rule := s.Rules.Of(incident.Check); incident.FirstBad.Before(from) && incident.Until.Add(max(rule.FlapWindow, rule.Settle).Duration()).After(reach) {
			reach = health.Earlier(reach, incident.Shadow(rule).From.Add(-rule.FlapWindow.Duration()))
		}
	}
	for _, account := range books.accounts {
		for _, run := range slices.Backward(account.Runs) {
			if run.Nodes.Total > 0 && run.From.Before(from) {
				reach = health.Earlier(reach, health.Earlier(run.Last, from))
				break
			}
		}
	}
	return reach, err
}

// InForce lists the maintenance of this moment.
func (b *Books) InForce() []health.Window { return health.InForce(b.overlay.Windows, b.Now) }

// Runs are a check's, in order.
func (b *Books) Runs(check string) []health.Run { return b.accounts[check].Runs }

// Scheduled is a check's scheduled time.
func (b *Books) Scheduled(check string) []health.Period {
	return health.Scheduled(b.overlay.Windows, check, b.Rules.Notice.Duration())
}

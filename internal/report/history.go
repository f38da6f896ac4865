package report

import (
	"errors"
	"log/slog"
	"slices"
	"sync"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// History is the past of some checks, with the incidents that are derived from it.
type History struct {
	Source
	Record    health.Record
	Incidents []health.Incident
	// Joint is zero unless several vantages are joined.
	Joint health.Joint
	// Stoppages are the times in which a trial's clock stood still, as a Union.
	// The adjusted figures leave out every check's downtime in them.
	Stoppages []results.Period

	// period is that of the figures. The runs and incidents are of all time.
	period   results.Period
	accounts map[string]store.Account
	// byVantage has the runs that were joined.
	byVantage health.RunsByVantage
	alone     map[string]*History
	// jobAccounts are by cluster, and of the period.
	jobAccounts map[string]jobAccount
	overlay     store.Overlay
	// charged gives the Record's runs, with the time that an outage blocked as down.
	charged func() map[string][]health.Run
}

// Open reads the history that the named checks and services rest on, or all of it if none is named.
// The period is the one that a Report will cover.
func (s Source) Open(names []string, period results.Period) (*History, error) {
	history := &History{Source: s, period: inWholeMilliseconds(period), accounts: map[string]store.Account{}}
	if s.Store == nil {
		history.derive(store.Overlay{})
		return history, nil
	}
	checks := s.checksBehind(names)
	err := history.readAccounts(checks)
	var overlay store.Overlay
	if err == nil {
		overlay, err = s.Store.Overlay()
	}
	history.derive(overlay)
	if err == nil {
		err = history.readJobAccounts(checks)
	}
	return history, err
}

// Over makes a history of runs that are already in memory, by vantage and check. It reads nothing, and so has no timings.
func (s Source) Over(runs health.RunsByVantage, overlay store.Overlay) *History {
	history := &History{Source: s, accounts: map[string]store.Account{}}
	accounts := map[string]map[string]store.Account{}
	for _, vantage := range s.Vantages() {
		accounts[vantage] = make(map[string]store.Account, len(s.Checks))
		for _, check := range s.Checks {
			accounts[vantage][check] = store.Account{Runs: runs[vantage][check]}
		}
	}
	history.setAccounts(accounts, s.Checks)
	history.derive(overlay)
	return history
}

func (h *History) setAccounts(byVantage map[string]map[string]store.Account, checks []string) {
	if h.Joined == nil {
		h.accounts = byVantage[h.Vantage]
	} else {
		h.join(byVantage, checks)
	}
}

func (h *History) readAccounts(checks []string) (err error) {
	accounts := map[string]map[string]store.Account{}
	for _, vantage := range h.Vantages() {
		var readErr error
		accounts[vantage], readErr = h.readAccountsAt(vantage, checks)
		err = errors.Join(err, readErr)
	}
	h.setAccounts(accounts, checks)
	return err
}

// readAccountsAt reads two checks at a time. A crash in a reader comes back as an error.
func (h *History) readAccountsAt(vantage string, checks []string) (map[string]store.Account, error) {
	const readers = 2
	accounts := make([]store.Account, len(checks))
	failures := make([]error, len(checks))
	var all sync.WaitGroup
	for reader := range readers {
		all.Go(func() {
			defer fault.Catch(slog.Default(), func(crash *fault.Error) { failures[reader] = crash })
			for i := reader; i < len(checks); i += readers {
				accounts[i], failures[i] = h.Store.Account(checks[i], vantage, h.period)
			}
		})
	}
	all.Wait()
	byCheck := map[string]store.Account{}
	for i, check := range checks {
		byCheck[check] = accounts[i]
	}
	return byCheck, errors.Join(failures...)
}

// derive makes the record and the incidents, from the accounts and from this vantage's part of the overlay.
func (h *History) derive(overlay store.Overlay) {
	h.overlay = overlay
	h.overlay.Windows = h.windowsIn(overlay)
	isOfOtherVantage := func(note health.Note) bool { return !slices.Contains(h.annotators(), note.Vantage) }
	h.Record = health.Record{
		Runs:    map[string][]health.Run{},
		Windows: h.overlay.Windows,
		Notes:   slices.DeleteFunc(slices.Clone(overlay.Notes), isOfOtherVantage),
		Rules:   h.Rules,
	}
	for check, account := range h.accounts {
		h.Record.Runs[check] = account.Runs
	}
	h.Record.Runs = h.Record.Observed()
	h.Incidents = h.Record.Incidents(h.Now)
	h.charged = sync.OnceValue(h.Record.Charged)
}

// During lists the incidents that reach into the period. One that has not closed lasts until now, unless its check has left the config.
func (h *History) During(period results.Period) []health.Incident {
	found := make([]health.Incident, 0, len(h.Incidents))
	for _, incident := range h.Incidents {
		lasted := incident.Period()
		if incident.Standing != health.Closed && h.hasRuleFor(incident.Check) {
			lasted.To = results.Later(lasted.To, h.Now)
		}
		if lasted.Within(period).Length() > 0 {
			found = append(found, incident)
		}
	}
	return found
}

func (h *History) hasRuleFor(check string) bool {
	return slices.ContainsFunc(h.Rules.Checks, func(rule config.CheckRule) bool { return rule.Name == check })
}

// Select is During, narrowed to the incidents that touch any checks that are named. OnlyOpen leaves out those that have closed.
func (h *History) Select(period results.Period, checks []string, onlyOpen bool) []health.Incident {
	return slices.DeleteFunc(h.During(period), func(incident health.Incident) bool {
		isOfOtherChecks := len(checks) > 0 && !slices.ContainsFunc(checks, incident.Touches)
		return isOfOtherChecks || (onlyOpen && incident.Standing == health.Closed)
	})
}

// Unclosed lists the incidents that have not closed, oldest first.
func (h *History) Unclosed() (incidents []health.Incident) {
	for _, incident := range h.Incidents {
		if incident.Standing != health.Closed {
			incidents = append(incidents, incident)
		}
	}
	return incidents
}

// InForce lists the maintenance windows that hold now.
func (h *History) InForce() []health.Window { return health.InForce(h.overlay.Windows, h.Now) }

// Runs returns a check's runs, in order, as its figures count them.
func (h *History) Runs(check string) []health.Run { return h.charged()[check] }

// Trend returns how long a check took, day by day.
func (h *History) Trend(check string) []store.DayTimes { return h.accounts[check].Trend }

// Scheduled returns a check's scheduled time.
func (h *History) Scheduled(check string) []results.Period {
	return health.Scheduled(h.overlay.Windows, check, h.Rules.Notice.Duration())
}

// tallyOf adds up some runs of a check over a period, with that check's scheduled time laid over them.
func (h *History) tallyOf(check string, runs []health.Run, period results.Period) health.Tally {
	return health.NewTimeline(runs, h.Scheduled(check), period).Tally(period)
}

package report

import (
	"slices"
	"time"

	"hpcanary/config"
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
	Store   *store.Store
	Vantage string
	// Joined, if set, are the vantages whose verdicts are joined, sorted. All else, such as a target's results, is Vantage's.
	Joined    []string
	Rules     config.Rules
	RulesFrom RulesFrom
	// Checks are all that there are, in the order in which to show them.
	Checks []string
	Now    time.Time
}

// Names lists the services, and then the checks.
func (s Source) Names() (names []string) {
	for _, service := range s.Rules.Services {
		names = append(names, service.Name)
	}
	return append(names, s.Checks...)
}

// Only returns the source with no checks but the named ones, and the members of the named services.
func (s Source) Only(names []string) Source {
	for _, service := range slices.Backward(s.Rules.Services) {
		if slices.Contains(names, service.Name) {
			names = slices.Concat(names, service.Members)
		}
	}
	s.Checks = slices.DeleteFunc(slices.Clone(s.Checks), func(check string) bool { return !slices.Contains(names, check) })
	return s
}

// clustersOf names the clusters of some checks, sorted.
func (s Source) clustersOf(checks []string) (clusters []string) {
	for _, check := range checks {
		if cluster := s.Rules.Of(check).Cluster; cluster != "" {
			clusters = append(clusters, cluster)
		}
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

// EveryCheck lists the source's checks, and any others that have results at any vantage, sorted.
func (s Source) EveryCheck() (checks []string, err error) {
	if s.Store != nil {
		checks, err = s.Store.Checks()
	}
	checks = append(checks, s.Checks...)
	slices.Sort(checks)
	return slices.Compact(checks), err
}

// checksBehind lists the checks that must be read for the figures of the named checks and services, or all if none is named.
// These are their members, what those need, and the checks that could share an incident with any of them.
func (s Source) checksBehind(names []string) []string {
	if len(names) == 0 {
		return s.Checks
	}
	wanted := s.Rules.UnderlyingChecks(names)
	recorded := s.recordedClusters(wanted)
	for _, check := range s.Checks { // a node that fails any of them may have failed a user's job
		if slices.Contains(recorded, s.Rules.Of(check).Cluster) {
			wanted = append(wanted, check)
		}
	}
	if !s.Rules.AreFirstEdition() {
		neighbours := s.Rules.Neighbours(wanted)
		wanted = s.Rules.UnderlyingChecks(append(wanted, neighbours...))
	}
	return slices.DeleteFunc(slices.Clone(s.Checks), func(check string) bool { return !slices.Contains(wanted, check) })
}

// ExportStart returns how far back an export must go, to give the same figures from a moment on.
// That is to the start of any incident that was under way, and to the last count of nodes.
func (s Source) ExportStart(from time.Time) (time.Time, error) {
	history, err := s.Open(nil, results.Period{})
	reach := from
	for _, incident := range slices.Backward(history.Incidents) {
		rule := s.Rules.Of(incident.Check)
		closesBy := incident.Until.Add(max(rule.FlapWindow, rule.Settle).Duration())
		if incident.FirstBad.Before(from) && closesBy.After(reach) {
			firstFlap := incident.Shadow(rule).From.Add(-rule.FlapWindow.Duration())
			reach = results.Earlier(reach, firstFlap)
		}
	}
	for _, account := range history.accounts {
		for _, run := range slices.Backward(account.Runs) {
			if run.Nodes.Total > 0 && run.From.Before(from) {
				reach = results.Earlier(reach, run.Last)
				break
			}
		}
	}
	return reach, err
}

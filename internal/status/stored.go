package status

import (
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/rotation"
	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// FromStore makes a view for a process that is not the daemon. State is nil if nothing has been recorded.
//
// So that it costs little on a long history, its History has the runs only of those shown checks that
// have a fault, and of the checks that they depend on. It has no Alarms, and nothing about the daemon's outputs.
func FromStore(plan *probes.Plan, state *store.Store, shown []string) (View, error) {
	now := time.Now()
	snapshot, err := engine.StoredSnapshot(plan, state, now)
	if err != nil {
		return View{}, err
	}
	view := newView(plan, snapshot, now)
	source := sourceOf(plan, state, now)
	faulty := append(view.withFaults(shown), view.withFaultsAtPeers()...)
	if len(faulty) == 0 {
		source.Checks = nil // or else Open would take no names for all of them
	}
	view.History, err = source.Open(faulty, results.Period{})
	view.joinStates()
	view.PathFaults = view.findPathFaults()
	return view, err
}

// withFaults keeps the checks that are down, are blocked, or have a fault on some target.
func (v View) withFaults(checks []string) (faulty []string) {
	for _, check := range checks {
		state := v.State(check)
		if health.Blocks(state.Verdict.Finding) || len(state.Faults()) > 0 {
			faulty = append(faulty, check)
		}
	}
	return faulty
}

// withFaultsAtPeers lists the checks that have to be joined from their histories: those that do not pass at some vantage.
func (v View) withFaultsAtPeers() (faulty []string) {
	for _, check := range v.Plan.CheckNames() {
		isNotWell := func(one Sighting) bool { return one.IsCurrent && one.Verdict.Status != results.Pass }
		if slices.ContainsFunc(v.SightingsOf(check), isNotWell) {
			faulty = append(faulty, check)
		}
	}
	return faulty
}

// IncidentsBehind lists the open incidents that explain the faults of those checks, oldest first.
func (v View) IncidentsBehind(checks []string) (incidents []health.Incident) {
	involved := v.History.Rules.UnderlyingChecks(v.withFaults(checks))
	for _, incident := range v.History.Incidents {
		if incident.Standing == health.Open && slices.ContainsFunc(involved, incident.Touches) {
			incidents = append(incidents, incident)
		}
	}
	return incidents
}

// Coverage says how much of the machine each check has tested. It leaves out the checks that know of no nodes.
func (v View) Coverage(checks []string) (summaries []canary.CoverageSummary) {
	if v.History.Store == nil {
		return nil
	}
	for _, check := range checks {
		coverage := canary.LoadCoverage(v.History.Store, check)
		if summary, isKnown := coverage.Summarise(check); isKnown {
			summary.Cover = v.CoverOf(check)
			summaries = append(summaries, summary)
		}
	}
	return summaries
}

// CoverOf says how far a check has got round its nodes. It is nil for a check that has no cover time, or knows of no nodes yet.
func (v View) CoverOf(name string) *results.Cover {
	check := v.Plan.Check(name)
	if check == nil || check.Cover == 0 || v.History.Store == nil {
		return nil
	}
	return rotation.CoverOf(v.History.Store, name, check.Cover, v.Now)
}

// LevelsOf gives what is usual for each of a check's rates and times.
func (v View) LevelsOf(check *probes.Check) []baseline.Level {
	return engine.LoadBaseline(v.History.Store, check, v.Plan.Config.Vantage).Levels()
}

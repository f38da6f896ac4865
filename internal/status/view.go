package status

import (
	"slices"
	"strings"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// View is everything at one moment. Its States are those of the Plan's checks, in order.
type View struct {
	engine.Snapshot
	Plan *probes.Plan
	// Now is in the config's zone.
	Now time.Time
	// History has runs and incidents, and no timings.
	History *report.History
	// states are the States by check, and own are this prober's, which differ only if it has peers.
	states, own map[string]health.State

	// Only the daemon's own view has the rest.

	// Started is when the daemon started. Generated, if set, is when the demo's made-up history ends.
	Started, Generated time.Time
	// Alarms are by check.
	Alarms     map[string]health.Alarm
	PathFaults []PathFault
	// IsReading means that the stored history is still being read, so History has only what this process has seen.
	IsReading    bool
	ReloadWorked bool
	Deliveries   []Delivery
	// CallRates are calls a minute to each cluster's controller.
	CallRates map[string]float64
}

// newView is where every view begins, whether its snapshot is from the running engine or from the store. The caller adds the History.
func newView(plan *probes.Plan, snapshot engine.Snapshot, now time.Time) View {
	view := View{Snapshot: snapshot, Plan: plan, Now: now.In(plan.Config.Timezone)}
	view.setStates(snapshot.States)
	view.own = view.states
	return view
}

func (v *View) setStates(states []health.State) {
	v.states = make(map[string]health.State, len(states))
	for _, state := range v.Plan.BlameElements(states) {
		v.states[state.Verdict.Check] = state
	}
	v.States = v.StatesOf(v.Plan.CheckNames()) // during a reload, the engine's checks may not yet be the plan's
}

// sourceOf says whose runs a view's History holds, and by which rules its incidents are found.
func sourceOf(plan *probes.Plan, state *store.Store, now time.Time) report.Source {
	return report.Source{
		Store:     state,
		Vantage:   plan.Config.Vantage,
		Joined:    plan.Config.Vantages(),
		Rules:     plan.Config.Rules,
		RulesFrom: report.FromConfig,
		Checks:    plan.CheckNames(),
		Now:       now,
	}
}

// State is that of one check. A check that has no result is untested.
func (v View) State(check string) health.State {
	if state, known := v.states[check]; known {
		return state
	}
	return health.Untested(check, "no result yet")
}

// StatesOf keeps the order of the names.
func (v View) StatesOf(checks []string) []health.State {
	states := make([]health.State, len(checks))
	for i, check := range checks {
		states[i] = v.State(check)
	}
	return states
}

// Unclosed lists the incidents that have not ended, the latest first.
func (v View) Unclosed() []health.Incident {
	incidents := v.History.Unclosed()
	slices.Reverse(incidents)
	return incidents
}

// LastDays is the period from a midnight until now. Today counts as one of the days.
func (v View) LastDays(days int) results.Period {
	year, month, day := v.Now.Date()
	return results.Period{From: time.Date(year, month, day-days+1, 0, 0, 0, 0, v.Now.Location()), To: v.Now}
}

// Upcoming lists the maintenance that is in force or still to come.
func (v View) Upcoming() []health.Window {
	return slices.DeleteFunc(slices.Clone(v.History.Record.Windows), func(window health.Window) bool {
		return window.Actual().Length() == 0 || !window.Actual().To.After(v.Now)
	})
}

// ClusterOf is empty for a check that has none.
func (v View) ClusterOf(name string) string {
	if check := v.Plan.Check(name); check != nil && check.Cluster != nil {
		return check.Cluster.Name
	}
	return ""
}

// ProberTroubles says in words what is wrong with the prober itself.
func (v View) ProberTroubles() (troubles []string) {
	if !v.StoreWorks() {
		troubles = append(troubles, "results cannot be stored, so no job is submitted: "+v.StoreFailure.Error())
	}
	if v.IsReading {
		troubles = append(troubles, "it is still reading its history, so the past is incomplete and alerts wait")
	}
	if !v.ReloadWorked {
		troubles = append(troubles, "the last reload was refused, and an older config is running")
	}
	for _, control := range v.Controls {
		if control.Status == results.Fail {
			troubles = append(troubles, "the control "+control.Target+" does not answer")
		}
	}
	for _, other := range v.Peers {
		if other.IsGone {
			troubles = append(troubles, "its peer "+other.Name+" does not answer")
		} else if other.Differences != nil {
			troubles = append(troubles, "its peer "+other.Name+" is not like it: "+strings.Join(other.Differences, "; "))
		}
	}
	for _, fault := range v.PathFaults {
		troubles = append(troubles, "only "+fault.Vantage+" has trouble with "+fault.Checks[0]+", so its path to the cluster has a fault")
	}
	for _, delivery := range v.Deliveries {
		if delivery.Error != "" {
			troubles = append(troubles, delivery.Name+" fails: "+delivery.Error)
		}
	}
	return troubles
}

// IsStuck reports whether there are results and all are overdue, as when the process lives and its rounds do not.
func (v View) IsStuck() bool {
	hasStale := false
	for check, state := range v.own {
		switch {
		case len(v.Peers) > 0 && v.Plan.Check(check) != nil && v.Plan.Check(check).IsForOneProber(): // it may be standing by
		case state.Verdict.Reason == results.ReasonStale:
			hasStale = true
		case !state.Verdict.Start.IsZero():
			return false
		}
	}
	return hasStale
}

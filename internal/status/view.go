package status

import (
	"slices"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Snapshot is the engine's part of a view.
type Snapshot = engine.Snapshot

// View is everything at one moment. Its States are those of the Plan's checks, in order.
type View struct {
	Snapshot
	Plan *probes.Plan
	// Now is in the config's zone.
	Now time.Time
	// History has runs and incidents, and no timings.
	History *report.History
	// states are the States by check.
	states map[string]health.State

	// Only the daemon's own view has the rest.

	// Started is when the daemon started. Generated, if set, is when the demo's made-up history ends.
	Started, Generated time.Time
	// Alarms are by check.
	Alarms map[string]health.Alarm
	// IsReading means that the stored history is still being read, so History has only what this process has seen.
	IsReading    bool
	ReloadWorked bool
	Deliveries   []Delivery
	// CallRates are calls a minute to each cluster's controller.
	CallRates map[string]float64
}

// newView is where every view begins, whether its snapshot is from the running engine or from the store. The caller adds the History.
func newView(plan *probes.Plan, snapshot Snapshot, now time.Time) View {
	view := View{Snapshot: snapshot, Plan: plan, Now: now.In(plan.Config.Timezone), states: map[string]health.State{}}
	for _, state := range plan.BlameElements(snapshot.States) {
		view.states[state.Verdict.Check] = state
	}
	view.States = view.StatesOf(plan.CheckNames()) // during a reload, the engine's checks may not yet be the plan's
	return view
}

// sourceOf says whose runs a view's History holds, and by which rules its incidents are found.
func sourceOf(plan *probes.Plan, state *store.Store, now time.Time) report.Source {
	return report.Source{
		Store:     state,
		Vantage:   plan.Config.Vantage,
		Rules:     plan.Config.Rules,
		RulesFrom: report.FromConfig,
		Checks:    plan.CheckNames(),
		Now:       now,
	}
}

// State is that of one check.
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

// Unclosed are the incidents that have not ended, the latest first.
func (v View) Unclosed() []health.Incident {
	incidents := v.History.Unclosed()
	slices.Reverse(incidents)
	return incidents
}

// Topic is a question with the checks that speak to it. One without a Question is simply all of those checks.
type Topic struct {
	Cluster  string          `json:"cluster"`
	Question health.Question `json:"question"`
	Checks   []string        `json:"checks"`
	health.Answer
}

// Topics gives every question, for each cluster.
func (v View) Topics() (topics []Topic) {
	for _, cluster := range v.Plan.Config.Clusters {
		var evidence []health.Evidence
		for _, check := range v.Plan.Checks {
			if check.Cluster == cluster {
				evidence = append(evidence, v.evidenceOf(check))
			}
		}
		for _, question := range health.Questions() {
			checks := []string{}
			for _, one := range evidence {
				if slices.Contains(one.Answers, question) {
					checks = append(checks, one.Verdict.Check)
				}
			}
			topics = append(topics, Topic{cluster.Name, question, checks, question.Answer(evidence)})
		}
	}
	return topics
}

func (v View) evidenceOf(check *probes.Check) health.Evidence {
	evidence := health.Evidence{State: v.State(check.Name), Answers: check.Answers, Tests: check.Rule.Tests, Uses: check.Uses()}
	if evidence.Verdict.Reason != results.ReasonBlocked {
		return evidence
	}
	for _, name := range v.History.Rules.Needed(check.Name) {
		if state := v.State(name); state.Verdict.Status == results.Fail {
			evidence.Blocker = &state
		}
	}
	return evidence
}

// TopicOf answers for some checks as they are.
func (v View) TopicOf(checks ...string) Topic {
	var evidence []health.Evidence
	for _, name := range checks {
		evidence = append(evidence, v.evidenceOf(v.Plan.Check(name)))
	}
	return Topic{Checks: checks, Answer: health.Question("").Answer(evidence)}
}

// Timeline needs a topic that has checks. It is up when all of them are.
func (v View) Timeline(topic Topic, period results.Period) health.Timeline {
	members := make([]health.Timeline, len(topic.Checks))
	for i, check := range topic.Checks {
		runs := slices.Clone(health.During(v.History.Runs(check), period))
		for at := range runs {
			reading := topic.Question.Reading(runs[at].Finding)
			if reading != runs[at].Finding {
				runs[at].Finding = reading
				runs[at].Troubles = nil
			}
		}
		members[i] = health.NewTimeline(runs, v.History.Scheduled(check), period)
	}
	return health.CombineTimelines(members, false)
}

// LastDays runs from a midnight until now.
func (v View) LastDays(days int) results.Period {
	year, month, day := v.Now.Date()
	return results.Period{From: time.Date(year, month, day-days+1, 0, 0, 0, 0, v.Now.Location()), To: v.Now}
}

// Upcoming is the maintenance that is in force or still to come.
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

// Troubles are the prober's own, in words.
func (v View) Troubles() (troubles []string) {
	if !v.StoreWorks {
		troubles = append(troubles, "results cannot be stored, so no job is submitted")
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
	for _, delivery := range v.Deliveries {
		if delivery.Error != "" {
			troubles = append(troubles, delivery.Name+" fails: "+delivery.Error)
		}
	}
	return troubles
}

// IsStuck reports whether there are results and all are overdue, as when the process lives and its rounds do not.
func (v View) IsStuck() bool {
	isStale := func(state health.State) bool { return state.Verdict.Reason == results.ReasonStale }
	return slices.ContainsFunc(v.States, isStale) && !slices.ContainsFunc(v.States, func(state health.State) bool { return !isStale(state) && !state.Verdict.Start.IsZero() })
}

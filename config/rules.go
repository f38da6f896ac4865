package config

import (
	"cmp"
	"slices"
	"time"

	"hpcanary/results"
)

// Treatment is what a kind of time counts as in availability.
type Treatment string

// The treatments. Time that is excluded is left out of the ratio.
const (
	CountAsUp       Treatment = "up"
	CountAsDown     Treatment = "down"
	CountAsExcluded Treatment = "excluded"
)

// Party is who may be held responsible for an incident.
type Party string

// Parties returns every Party.
func Parties() []Party { return []Party{"site", "vendor", "outside"} }

// Seconds is a length of time in the form in which JSON holds it.
type Seconds float64

func secondsOf(length time.Duration) Seconds { return Seconds(length.Seconds()) }

// Duration is exact to the millisecond.
func (s Seconds) Duration() time.Duration {
	return time.Duration(float64(s) * float64(time.Second)).Round(time.Millisecond)
}

// Rules turn recorded verdicts into figures and incidents. An export carries them, so that anyone can compute the same again.
// For that reason they are complete: no default is left to the version that reads them.
type Rules struct {
	// Edition is zero in the first release's rules. See AreFirstEdition.
	Edition   int       `json:"edition,omitempty"`
	Timezone  string    `json:"timezone"`
	Scheduled Treatment `json:"scheduled"`
	Unknown   Treatment `json:"unknown"`
	// Notice is how long in advance a maintenance window must be declared, for its time to count as scheduled.
	Notice Seconds `json:"notice_seconds"`
	// A reporting month begins on the day MonthDay, when the local clock shows MonthMinute minutes past midnight.
	MonthDay    int `json:"month_day"`
	MonthMinute int `json:"month_minute"`
	// Excused are the parties whose downtime the adjusted figures leave out.
	Excused []Party `json:"excused"`
	// ExcusedReasons are the reasons of failures that the adjusted figures leave out too. Only a trial's terms set any.
	ExcusedReasons []results.Reason     `json:"excused_reasons,omitempty"`
	Targets        []AvailabilityTarget `json:"targets"`
	Bounds         []Bound              `json:"bounds,omitempty"`
	Services       []Service            `json:"services"`
	Checks         []CheckRule          `json:"checks"`
}

// AvailabilityTarget is the availability that a check or service must reach.
type AvailabilityTarget struct {
	Of      string  `json:"of"`
	AtLeast float64 `json:"at_least"`
}

// Service is up when all of its members are up, or with Any set, when at least one is.
// A member is a check, or a service that is listed before this one.
type Service struct {
	Name    string   `json:"service"`
	Any     bool     `json:"any"`
	Members []string `json:"members"`
}

// maxRuleSeconds bounds every length of time in the rules.
const maxRuleSeconds Seconds = 366 * 86400

// CheckRule says when a check's failures are an incident.
type CheckRule struct {
	Name     string   `json:"check"`
	Cluster  string   `json:"cluster,omitempty"`
	Needs    []string `json:"needs,omitempty"`
	Interval Seconds  `json:"interval_seconds"`
	// After is how many failures in a row open an incident.
	After int `json:"after"`
	// Settle is how long the check must then stay up to close it.
	Settle Seconds `json:"settle_seconds"`
	// FlapWindow is the time within which a third run of failures, however short, counts as flapping.
	FlapWindow Seconds `json:"flap_window_seconds"`
	// Tests is the part of the cluster that the check exists to test. It is zero for a check that is not in the config.
	Tests results.Cause `json:"tests,omitzero"`
	// Shares means that the check can meet the same faults as other checks.
	Shares bool `json:"shares,omitempty"`
	// Samples means that each round sees only a few of the check's targets.
	Samples bool `json:"samples,omitempty"`

	// The rest only says when to alert. No figure rests on it, so an export leaves it out.

	// BlindAfter is how long the check must be unknown before that is alerted.
	BlindAfter Seconds `json:"-"`
	// OwnFaultAfter is the shorter time that is enough while the prober is seen to be at fault itself.
	OwnFaultAfter Seconds `json:"-"`
	// LooksAt are the causes for which the check runs at once when another check meets them.
	LooksAt []results.Cause `json:"-"`
}

// currentEdition goes up whenever a change makes the same verdicts give other figures.
const currentEdition = 2

// AreFirstEdition is true of rules that the first release wrote into an export, a trial or a bundle, and whose figures must
// come out as they did then: blocked time is unknown, a degraded check opens no incident, and failures in a row
// are one incident whatever their reasons.
func (r Rules) AreFirstEdition() bool { return r.Edition == 0 }

// DefaultRules computes availability as ARGO, the grid's monitoring service, does.
func DefaultRules() Rules {
	return Rules{
		Edition:   currentEdition,
		Timezone:  "UTC",
		Scheduled: CountAsDown,
		Unknown:   CountAsExcluded,
		MonthDay:  1,
		Excused:   []Party{"outside"},
		Targets:   []AvailabilityTarget{},
		Services:  []Service{},
		Checks:    []CheckRule{},
	}
}

// DefaultCheckRule waits for a second failure before it opens an incident, but only if confirmsSoon says that one would come soon.
func DefaultCheckRule(name string, interval time.Duration, confirmsSoon bool) CheckRule {
	interval = min(interval, maxRuleSeconds.Duration())
	check := CheckRule{
		Name:          name,
		Interval:      secondsOf(interval),
		After:         1,
		Settle:        secondsOf(min(5*interval, 5*time.Minute)),
		FlapWindow:    secondsOf(min(30*interval, 2*time.Hour)),
		BlindAfter:    secondsOf(max(2*interval, 10*time.Minute)),
		OwnFaultAfter: secondsOf(min(3*interval, 30*time.Second)),
	}
	if confirmsSoon {
		check.After = 2
	}
	return check
}

// Of returns a check's rule. A check that has left the config, or was only imported, gets the default for one that runs each minute.
func (r Rules) Of(check string) CheckRule {
	at := slices.IndexFunc(r.Checks, func(other CheckRule) bool { return other.Name == check })
	if at >= 0 {
		return r.Checks[at]
	}
	return DefaultCheckRule(check, time.Minute, true)
}

// KeepLedger reports whether one of the checks writes into a cluster's ledger, as those of its nodes and its records do.
func (r Rules) KeepLedger(cluster string, checks []string) bool {
	return slices.ContainsFunc(checks, func(name string) bool {
		tests := r.Of(name).Tests
		return tests.Of == cluster && (tests.Part == results.PartRecords || tests.Part == results.PartQueues)
	})
}

// Needed lists all that a check needs, directly or through others.
func (r Rules) Needed(check string) []string {
	found := []string{check}
	for i := 0; i < len(found); i++ {
		for _, name := range r.Of(found[i]).Needs {
			if !slices.Contains(found, name) {
				found = append(found, name)
			}
		}
	}
	return found[1:]
}

// UnderlyingChecks takes names of checks and services. It returns the checks that they are made of, with all that those need, sorted.
func (r Rules) UnderlyingChecks(names []string) []string {
	checks := slices.Clone(names)
	for _, service := range slices.Backward(r.Services) {
		if slices.Contains(checks, service.Name) {
			checks = slices.DeleteFunc(checks, func(name string) bool { return name == service.Name })
			checks = append(checks, service.Members...)
		}
	}
	for _, name := range checks {
		checks = append(checks, r.Needed(name)...)
	}
	if len(checks) == 0 {
		return nil
	}
	slices.Sort(checks)
	return slices.Compact(checks)
}

// Neighbours returns the other checks that can meet the same fault as one of these, and whose incidents may therefore absorb theirs.
func (r Rules) Neighbours(checks []string) (neighbours []string) {
	if !slices.ContainsFunc(checks, func(name string) bool { return r.Of(name).Shares }) {
		return nil
	}
	for _, check := range r.Checks {
		if check.Shares && !slices.Contains(checks, check.Name) {
			neighbours = append(neighbours, check.Name)
		}
	}
	return neighbours
}

// Sorted returns the rules in an order that does not depend on the config's.
// Use them only to compare rules, because a service may now come before its members.
func (r Rules) Sorted() Rules {
	r.Checks = slices.SortedFunc(slices.Values(r.Checks), func(a, b CheckRule) int { return cmp.Compare(a.Name, b.Name) })
	r.Targets = slices.SortedFunc(slices.Values(r.Targets), func(a, b AvailabilityTarget) int { return cmp.Compare(a.Of, b.Of) })
	r.Services = slices.SortedFunc(slices.Values(r.Services), func(a, b Service) int { return cmp.Compare(a.Name, b.Name) })
	return r
}

// IsARGO reports whether the formulae are ARGO's.
func (r Rules) IsARGO() bool { return r.Scheduled == CountAsDown && r.Unknown == CountAsExcluded }

// Zone returns UTC if the time zone is not known, which Validate would have refused.
func (r Rules) Zone() *time.Location {
	zone, err := time.LoadLocation(r.Timezone)
	if err != nil {
		return time.UTC
	}
	return zone
}

// Month returns the reporting month that begins in that calendar month.
func (r Rules) Month(year int, month time.Month) (from, to time.Time) {
	zone := r.Zone()
	from = time.Date(year, month, r.MonthDay, 0, r.MonthMinute, 0, 0, zone)
	to = time.Date(year, month+1, r.MonthDay, 0, r.MonthMinute, 0, 0, zone)
	return from, to
}

// MonthOf returns the reporting month that holds the moment.
func (r Rules) MonthOf(moment time.Time) (from, to time.Time) {
	year, month, _ := moment.In(r.Zone()).Date()
	from, to = r.Month(year, month)
	if moment.Before(from) {
		return r.Month(year, month-1)
	}
	return from, to
}

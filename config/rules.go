package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"hpcanary/results"
)

// This file holds what turns recorded verdicts into figures and incidents. An export
// carries them, so that anyone can compute the same again.

// Treatment is what a kind of time counts as in availability.
type Treatment string

// Excluded time is left out of the ratio.
const (
	CountAsUp       Treatment = "up"
	CountAsDown     Treatment = "down"
	CountAsExcluded Treatment = "excluded"
)

// Party is who may be held responsible for an incident.
type Party string

// Parties lists them all.
func Parties() []Party { return []Party{"site", "vendor", "outside"} }

// Seconds is a length of time as JSON has it.
type Seconds float64

// Duration is exact to the millisecond.
func (s Seconds) Duration() time.Duration {
	return time.Duration(float64(s) * float64(time.Second)).Round(time.Millisecond)
}

// Rules are complete: no default is left to the version that reads them.
type Rules struct {
	// Edition is zero in the first release's rules. See AreFirstEdition.
	Edition   int       `json:"edition,omitempty"`
	Timezone  string    `json:"timezone"`
	Scheduled Treatment `json:"scheduled"`
	Unknown   Treatment `json:"unknown"`
	// Notice is how long before its start a window must be declared, for its time to be scheduled.
	Notice Seconds `json:"notice_seconds"`
	// A month begins on MonthDay, MonthMinute minutes after midnight by the clock.
	MonthDay    int `json:"month_day"`
	MonthMinute int `json:"month_minute"`
	// Excused are those whose downtime the adjusted figures leave out.
	Excused []Party `json:"excused"`
	// ExcusedReasons are failures that they leave out too. Only a trial's terms set any.
	ExcusedReasons []results.Reason     `json:"excused_reasons,omitempty"`
	Targets        []AvailabilityTarget `json:"targets"`
	Services       []Service            `json:"services"`
	Checks         []CheckRule          `json:"checks"`
}

// AvailabilityTarget is the availability that a check or service must reach.
type AvailabilityTarget struct {
	Of      string  `json:"of"`
	AtLeast float64 `json:"at_least"`
}

// Service is up when all of its members are, or any. A member is a check, or a service that is listed before it.
type Service struct {
	Name    string   `json:"service"`
	Any     bool     `json:"any"`
	Members []string `json:"members"`
}

// longest bounds every length of time in the rules.
const longest Seconds = 366 * 86400

// CheckRule says when a check's failures are an incident.
type CheckRule struct {
	Name     string   `json:"check"`
	Needs    []string `json:"needs,omitempty"`
	Interval Seconds  `json:"interval_seconds"`
	// After is how many failures in a row open one, and Settle how long it must then be up to close it.
	After  int     `json:"after"`
	Settle Seconds `json:"settle_seconds"`
	// FlapWindow is the time within which a third run of failures, however short, is flapping.
	FlapWindow Seconds `json:"flap_window_seconds"`
	// Tests is the part that it is there to test, and is zero for a check that is not in the config.
	Tests results.Cause `json:"tests,omitzero"`
	// Shares means that it can meet the faults of other checks, and Samples that each round sees only a few of its targets.
	Shares  bool `json:"shares,omitempty"`
	Samples bool `json:"samples,omitempty"`

	// The rest only says when to alert, and no figure rests on it. BlindAfter is how long
	// the check must be unknown, and OwnFaultAfter how long it must be seen to be unknown by the prober's own fault.
	BlindAfter    Seconds `json:"-"`
	OwnFaultAfter Seconds `json:"-"`
	// LooksAt are the causes for which it runs at once when another check meets them.
	LooksAt []results.Cause `json:"-"`
}

// edition goes up whenever the same verdicts come to give other figures.
const edition = 2

// AreFirstEdition is true of rules that the first release wrote into an export, a trial or a bundle, and whose figures must
// come out as they did then: blocked time is unknown, a degraded check opens no incident, and failures in a row
// are one incident whatever their reasons.
func (r Rules) AreFirstEdition() bool { return r.Edition == 0 }

// DefaultRules is ARGO's.
func DefaultRules() Rules {
	return Rules{
		Edition: edition, Timezone: "UTC", Scheduled: CountAsDown, Unknown: CountAsExcluded, MonthDay: 1, Excused: []Party{"outside"},
		Targets: []AvailabilityTarget{}, Services: []Service{}, Checks: []CheckRule{},
	}
}

// DefaultCheckRule asks for a second failure only where one would come soon.
func DefaultCheckRule(name string, interval time.Duration, confirmsSoon bool) CheckRule {
	interval = min(interval, longest.Duration())
	check := CheckRule{
		Name: name, Interval: Seconds(interval.Seconds()), After: 1,
		Settle: Seconds(min(5*interval, 5*time.Minute).Seconds()), FlapWindow: Seconds(min(30*interval, 2*time.Hour).Seconds()),
		BlindAfter:    Seconds(max(2*interval, 10*time.Minute).Seconds()),
		OwnFaultAfter: Seconds(min(3*interval, 30*time.Second).Seconds()),
	}
	if confirmsSoon {
		check.After = 2
	}
	return check
}

// Of takes a check that has left the config, or was only imported, to run each minute.
func (r Rules) Of(check string) CheckRule {
	if at := slices.IndexFunc(r.Checks, func(other CheckRule) bool { return other.Name == check }); at >= 0 {
		return r.Checks[at]
	}
	return DefaultCheckRule(check, time.Minute, true)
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

// RestOn lists the checks that some checks and services are made of, with all that those need.
func (r Rules) RestOn(names []string) []string {
	checks := slices.Clone(names)
	for _, service := range slices.Backward(r.Services) {
		if slices.Contains(checks, service.Name) {
			checks = append(slices.DeleteFunc(checks, func(name string) bool { return name == service.Name }), service.Members...)
		}
	}
	for _, name := range checks {
		checks = append(checks, r.Needed(name)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(checks)))
}

// Neighbours lists the other checks whose incidents may take in those of some checks, since they can meet the same fault.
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

// Sorted gives the rules in an order that does not depend on a config's. They are for comparing only.
func (r Rules) Sorted() Rules {
	r.Checks = slices.SortedFunc(slices.Values(r.Checks), func(a, b CheckRule) int { return cmp.Compare(a.Name, b.Name) })
	r.Targets = slices.SortedFunc(slices.Values(r.Targets), func(a, b AvailabilityTarget) int { return cmp.Compare(a.Of, b.Of) })
	r.Services = slices.SortedFunc(slices.Values(r.Services), func(a, b Service) int { return cmp.Compare(a.Name, b.Name) })
	return r
}

// IsARGO reports whether the formulae are ARGO's.
func (r Rules) IsARGO() bool { return r.Scheduled == CountAsDown && r.Unknown == CountAsExcluded }

// Zone is UTC for rules that have not passed Validate.
func (r Rules) Zone() *time.Location {
	if zone, err := time.LoadLocation(r.Timezone); err == nil {
		return zone
	}
	return time.UTC
}

// Month returns the reporting month that begins in that calendar month.
func (r Rules) Month(year int, month time.Month) (from, to time.Time) {
	zone := r.Zone()
	return time.Date(year, month, r.MonthDay, 0, r.MonthMinute, 0, 0, zone), time.Date(year, month+1, r.MonthDay, 0, r.MonthMinute, 0, 0, zone)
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

const lastCommonDay, minutesInDay = 28, 24 * 60

// Validate is for rules that did not come from a config.
func (r Rules) Validate() error {
	outside := func(lengths ...Seconds) bool { return slices.Min(lengths) < 0 || slices.Max(lengths) > longest }
	treatments := []Treatment{CountAsUp, CountAsDown, CountAsExcluded}
	_, err := time.LoadLocation(r.Timezone)
	switch {
	case r.Edition != 0 && r.Edition != edition:
		return fmt.Errorf("the rules are of edition %d, which this hpcanary does not know; use a newer one", r.Edition)
	case err != nil || r.Timezone == "Local":
		return fmt.Errorf("%q is not a time zone", r.Timezone)
	case !slices.Contains(treatments, r.Scheduled) || !slices.Contains(treatments, r.Unknown):
		return errors.New("scheduled and unknown must each be up, down or excluded")
	case r.MonthDay < 1 || r.MonthDay > lastCommonDay || r.MonthMinute < 0 || r.MonthMinute >= minutesInDay || outside(r.Notice):
		return errors.New("month_day, month_minute or notice_seconds is out of range")
	case slices.ContainsFunc(r.Excused, func(party Party) bool { return !slices.Contains(Parties(), party) }):
		return errors.New("excused may hold only site, vendor and outside")
	case slices.ContainsFunc(r.Targets, func(target AvailabilityTarget) bool { return target.AtLeast <= 0 || target.AtLeast > 1 }):
		return errors.New("a target must be above 0 and at most 1")
	case !r.hasServicesInOrder():
		return errors.New("a service needs members, which are checks or services that are listed before it")
	case slices.ContainsFunc(r.Checks, func(check CheckRule) bool {
		return check.After < 1 || outside(check.Interval, check.Settle, check.FlapWindow)
	}):
		return errors.New("a check's rule is out of range")
	}
	return nil
}

func (r Rules) hasServicesInOrder() bool {
	later := map[string]bool{}
	for _, service := range slices.Backward(r.Services) {
		later[service.Name] = true
		if len(service.Members) == 0 || slices.ContainsFunc(service.Members, func(name string) bool { return later[name] }) {
			return false
		}
	}
	return true
}

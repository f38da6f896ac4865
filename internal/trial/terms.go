// Package trial is acceptance testing. It reads a contract's Terms, runs the checks and the workload that they name (Runner),
// holds the terms against what was recorded (Judge), and packs the evidence so that the other party can do the same
// (WriteBundle and Verify).
package trial

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Action is what an outage does to a trial.
type Action string

// An outage that extends a trial or restarts it does not count against availability.
const (
	Count   Action = "count"
	Extend  Action = "extend"
	Restart Action = "restart"
)

// Terms are a contract. They can be read without a config.
type Terms struct {
	// Text is the file that they were read from.
	Name, Text string
	Duration   time.Duration
	// OnOutage applies to outages of more than LongerThan, and may stretch the trial up to MaxDuration.
	OnOutage                Action
	LongerThan, MaxDuration time.Duration
	// MaxRestarts is nil if only MaxDuration bounds them.
	MaxRestarts *float64
	// Vantages, if set, are the probers whose verdicts are joined for Availability, sorted.
	Vantages []string
	// MaxNodes is how many the workload may ask for at once.
	MaxNodes     int
	Availability []Availability
	Workload     []Workload
	Values       []Value
	Coverage     *Coverage

	// scheduled says how maintenance counts, and notice how early it must be declared. They are empty and negative if not stated.
	scheduled config.Treatment
	notice    time.Duration
	// Downtime is excused if it is put on one of the parties, or has one of the reasons.
	parties []config.Party
	reasons []results.Reason
	file    *yamlfile.File
	// bounds are the other clauses of what Availability names.
	bounds     []config.Bound
	signatures []store.TermsSignature
	// sharedChecks have widths that are shares of their queueSizes.
	sharedChecks []string
	queueSizes   map[string]int
}

// Availability is the clauses on one check or service. Those that are not stated are nil.
type Availability struct {
	Of                  string
	AtLeast, MaxUnknown *float64
	LongestOutage       *time.Duration
	section             *yamlfile.Section
}

// Workload is one shape of a check's job: one width and one length.
type Workload struct {
	Check string
	// Nodes is 0 for a share of a queue that has yet to be counted.
	Nodes int
	share float64
	// For is zero for a job that takes as long as the check's own.
	For time.Duration
	// AtLeast is the share of its jobs that must pass.
	AtLeast float64
	MinRuns int
	// MaxUnknown is the share of the trial in which its jobs may have been out of reach.
	MaxUnknown float64
	section    *yamlfile.Section
}

// Shape is its name among those of its check, as in 8-nodes-2h. Results are stored with it.
func (w Workload) Shape() string {
	if w.For == 0 {
		return w.Width() + "-nodes"
	}
	return w.Width() + "-nodes-" + formatLength(w.For)
}

// hasWidth reports whether a Shape is that of jobs of so many nodes.
func hasWidth(shape string, nodes int) bool { return strings.HasPrefix(shape, strconv.Itoa(nodes)+"-") }

// formatLength writes a length exactly, in its largest whole unit.
func formatLength(length time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case length%day == 0:
		return fmt.Sprintf("%dd", int64(length/day))
	case length%time.Hour == 0:
		return fmt.Sprintf("%dh", int64(length/time.Hour))
	case length%time.Minute == 0:
		return fmt.Sprintf("%dm", int64(length/time.Minute))
	}
	return fmt.Sprint(length.Seconds(), "s")
}

// Value is the clauses on something that a check measures. Those that are not stated are nil.
type Value struct {
	Check, Name string
	Dimension   units.Dimension
	// Nodes, if set, takes only the workload's jobs of that width.
	Nodes                                   int
	AtLeast, AtMost, Variation, WithinPeers *float64
	MinRuns                                 int
	section                                 *yamlfile.Section
}

// Coverage asks that a share of the nodes have passed in one of the Checks. Without Nodes, it is about all of the batch system's.
type Coverage struct {
	Checks, Nodes []string
	AtLeast       float64
	MinRuns       int
	section       *yamlfile.Section
}

// sortedOnce returns a sorted copy that has each item once.
func sortedOnce[T cmp.Ordered](items []T) []T {
	sorted := slices.Sorted(slices.Values(items))
	return slices.Compact(sorted)
}

func (t *Terms) workloadChecks() (checks []string) {
	for _, load := range t.Workload {
		checks = append(checks, load.Check)
	}
	return sortedOnce(checks)
}

func (t *Terms) isInWorkload(check string) bool {
	return slices.ContainsFunc(t.Workload, func(load Workload) bool { return load.Check == check })
}

// measuredChecks are those that a clause on values or on coverage names.
func (t *Terms) measuredChecks() (checks []string) {
	for _, value := range t.Values {
		checks = append(checks, value.Check)
	}
	if t.Coverage != nil {
		checks = append(checks, t.Coverage.Checks...)
	}
	return checks
}

// Subjects are the checks and services whose availability is judged.
func (t *Terms) Subjects() (names []string) {
	for _, one := range t.Availability {
		names = append(names, one.Of)
	}
	return names
}

// ScheduledChecks lists the checks that must run on their schedules during the trial, with those that they need.
func (t *Terms) ScheduledChecks(rules config.Rules) []string {
	measuredOnSchedule := slices.DeleteFunc(t.measuredChecks(), t.isInWorkload)
	return rules.UnderlyingChecks(append(t.Subjects(), measuredOnSchedule...))
}

// Checks lists all that the trial's evidence comes from.
func (t *Terms) Checks(rules config.Rules) []string {
	return sortedOnce(append(t.ScheduledChecks(rules), t.workloadChecks()...))
}

// ApplyTo turns a site's rules into those of a trial under these terms. Nothing is excused unless the terms say so.
func (t *Terms) ApplyTo(site config.Rules) config.Rules {
	site.Scheduled = cmp.Or(t.scheduled, config.CountAsDown)
	site.Unknown = config.CountAsExcluded
	site.Targets = []config.AvailabilityTarget{}
	site.Bounds = t.bounds
	site.Excused = append([]config.Party{}, t.parties...)
	site.ExcusedReasons = t.reasons
	if t.notice >= 0 {
		site.Notice = config.Seconds(t.notice.Seconds())
	}
	return site
}

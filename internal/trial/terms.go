// Package trial holds a contract's terms against what was recorded, and packs the evidence for the other party.
package trial

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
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
	Name, Text string
	Duration   time.Duration
	// OnOutage applies to outages of more than LongerThan, and may stretch the trial up to MaxDuration.
	OnOutage                Action
	LongerThan, MaxDuration time.Duration
	// MaxNodes is how many the workload may ask for at once.
	MaxNodes     int
	Availability []Availability
	Workload     []Workload
	Values       []Value
	Coverage     *Coverage

	scheduled config.Treatment
	notice    time.Duration
	parties   []config.Party
	reasons   []results.Reason
	file      *yamlfile.File
}

// Availability is the clauses on a check or service. Those that are not stated are nil.
type Availability struct {
	Of                  string
	AtLeast, MaxUnknown *float64
	LongestOutage       *time.Duration
	section             *yamlfile.Section
}

// Workload is one width and length of a check's job. Zero stands for the check's own.
type Workload struct {
	Check   string
	Nodes   int
	For     time.Duration
	AtLeast float64
	MinRuns int
	// MaxUnknown is the share of the trial in which its jobs may have been out of reach.
	MaxUnknown float64
	section    *yamlfile.Section
}

// Shape is its name among those of its check.
func (w Workload) Shape() string {
	if w.For == 0 {
		return fmt.Sprint(w.Nodes, "-nodes")
	}
	return fmt.Sprint(w.Nodes, "-nodes-", exactly(w.For))
}

// exactly writes a length in its largest whole unit.
func exactly(length time.Duration) string {
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute} {
		if length%unit == 0 {
			return fmt.Sprint(int64(length/unit), "dhm"[i:i+1])
		}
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

// Coverage asks that nodes have passed in one of the Checks. Without Nodes, they are the batch system's.
type Coverage struct {
	Checks, Nodes []string
	AtLeast       float64
	MinRuns       int
	section       *yamlfile.Section
}

// ReadTerms lists every problem as NAME:LINE.
func ReadTerms(name string, text []byte) (*Terms, error) {
	file, err := yamlfile.Parse(name, text)
	if err != nil {
		return nil, err
	}
	root := file.Root
	root.Require("name", "hawk-acceptance")
	root.Require("duration", "30d")
	t := &Terms{
		file: file, Text: file.Text, Name: yamlfile.Value(root, "name", yamlfile.Name, ""), Duration: yamlfile.Value(root, "duration", parseLength, longestTrial),
		scheduled: yamlfile.Value(root, "scheduled", yamlfile.OneOf(config.CountAsDown, config.CountAsExcluded), ""), notice: yamlfile.Value(root, "notice", parseLength, -1),
	}
	exclude := root.Section("exclude")
	t.parties = yamlfile.List(exclude, "responsible", yamlfile.OneOf(config.Parties()...))
	t.reasons = yamlfile.List(exclude, "reasons", yamlfile.OneOf(results.Reasons()...))
	exclude.Finish()
	t.readAvailability(root.Section("availability"))
	t.readOnOutage(root)
	for _, section := range root.Sections("workload", "check") {
		t.readWorkload(section)
	}
	widest := 0
	for _, load := range t.Workload {
		widest = max(widest, load.Nodes)
	}
	t.MaxNodes = yamlfile.Value(root, "max_nodes", yamlfile.Int(1, 1<<30), 2*widest)
	if t.MaxNodes < widest {
		root.Reject("max_nodes", fmt.Sprintf("the workload has a job of %d nodes, which could never run; raise it", widest))
	}
	for _, section := range root.Sections("values", "check") {
		t.readValue(section)
	}
	if section := root.Section("coverage"); root.Has("coverage") {
		t.readCoverage(section)
	}
	if len(t.Availability)+len(t.Workload)+len(t.Values) == 0 && t.Coverage == nil {
		root.Reject("", "there is no clause, so the trial could not fail; add one, as in availability: {login: {at_least: 99.5%}}")
	}
	root.Finish()
	return t, file.Err()
}

const longestTrial = 366 * 24 * time.Hour

func parseLength(text string) (time.Duration, error) {
	length, err := units.ParseDuration(text)
	if err == nil && (length < time.Second || length > longestTrial) {
		err = fmt.Errorf("%q is not a time from 1s to a year", text)
	}
	return length.Truncate(time.Millisecond), err
}

func parseShare(text string) (float64, error) {
	share, err := units.Parse(text, units.Ratio)
	if err != nil || share < 0 || share > 1 {
		return 0, fmt.Errorf("%q is not a share from 0%% to 100%%", text)
	}
	return share, nil
}

func parseTarget(text string) (float64, error) {
	share, err := parseShare(text)
	if err == nil && share == 0 {
		err = fmt.Errorf("%q could never be missed; raise it", text)
	}
	return share, err
}

func stated[T float64 | time.Duration](section *yamlfile.Section, key string, parse yamlfile.Parser[T]) *T {
	if value := yamlfile.Value(section, key, parse, 0); section.Has(key) {
		return &value
	}
	return nil
}

var parseRuns = yamlfile.Int(1, 1_000_000)

func (t *Terms) readAvailability(all *yamlfile.Section) {
	for _, name := range all.Keys() {
		section := all.Section(name)
		one := Availability{name, stated(section, "at_least", parseTarget), stated(section, "max_unknown", parseShare), stated(section, "longest_outage", parseLength), section}
		if len(section.Keys()) == 0 {
			section.Reject("", "it states nothing; add at_least, max_unknown or longest_outage")
		}
		section.Finish()
		t.Availability = append(t.Availability, one)
	}
}

func (t *Terms) readOnOutage(root *yamlfile.Section) {
	t.OnOutage = Count
	t.MaxDuration = t.Duration
	for i, section := range root.Sections("on_outage", "action") {
		section.Require("action", "extend")
		t.OnOutage = yamlfile.Value(section, "action", yamlfile.OneOf(Count, Extend, Restart), Count)
		if t.OnOutage != Count {
			t.LongerThan = yamlfile.Value(section, "longer_than", parseLength, 0)
			t.MaxDuration = yamlfile.Value(section, "max_duration", parseLength, 2*t.Duration)
		}
		section.Finish()
		switch {
		case i > 0:
			section.Reject("", "there can be only one action; remove the others")
		case t.MaxDuration < t.Duration:
			section.Reject("max_duration", "it is shorter than the duration; raise it")
		case t.OnOutage != Count && len(t.Availability) == 0:
			section.Reject("", "it acts on the outages of what availability names, which is nothing; add a clause there")
		}
	}
}

func (t *Terms) readWorkload(section *yamlfile.Section) {
	const mostShapes = 200
	section.Require("check", "soak")
	section.Require("nodes", "[1, 8]")
	load := Workload{
		Check: yamlfile.Value(section, "check", yamlfile.Name, ""), section: section, MaxUnknown: yamlfile.Value(section, "max_unknown", parseShare, 0.05),
		AtLeast: yamlfile.Value(section, "at_least", parseTarget, 1), MinRuns: yamlfile.Value(section, "min_runs", parseRuns, 1),
	}
	widths := yamlfile.NonEmptyList(section, "nodes", yamlfile.Int(1, agent.MaxNodes))
	lengths := yamlfile.NonEmptyList(section, "for", parseLength)
	section.Finish()
	if lengths == nil {
		lengths = []time.Duration{0}
	}
	if len(t.Workload)+len(widths)*len(lengths) > mostShapes {
		section.Reject("", fmt.Sprintf("the workload has more than %d widths and lengths; choose fewer", mostShapes))
		return
	}
	for _, load.For = range slices.Compact(slices.Sorted(slices.Values(lengths))) {
		if load.For > payload.MaxSoak || load.For.Seconds()*float64(load.MinRuns) >= t.MaxDuration.Seconds() {
			section.Reject("for", fmt.Sprintf("%d runs of %s, one after another, do not fit in the trial; shorten them, or lower min_runs", load.MinRuns, exactly(load.For)))
		}
		for _, load.Nodes = range slices.Compact(slices.Sorted(slices.Values(widths))) {
			if slices.ContainsFunc(t.Workload, func(other Workload) bool { return other.Check == load.Check && other.Shape() == load.Shape() }) {
				section.Reject("", "an earlier line has "+load.Check+" at "+load.Shape()+" too; keep one of the two")
			}
			t.Workload = append(t.Workload, load)
		}
	}
}

func (t *Terms) readValue(section *yamlfile.Section) {
	section.Require("check", "hpl")
	section.Require("value", "gflops")
	value := Value{
		Check: yamlfile.Value(section, "check", yamlfile.Name, ""), Name: yamlfile.Value(section, "value", yamlfile.Name, ""), section: section,
		Nodes: yamlfile.Value(section, "nodes", yamlfile.Int(1, agent.MaxNodes), 0), MinRuns: yamlfile.Value(section, "min_runs", parseRuns, 1),
		Variation: stated(section, "variation", parseShare), WithinPeers: stated(section, "within_peers", parseShare),
	}
	bound := func(text string) (float64, error) {
		value.Dimension = units.DimensionOf(text)
		return units.Parse(text, value.Dimension)
	}
	value.AtLeast = stated(section, "at_least", bound)
	ofFloor := value.Dimension
	value.AtMost = stated(section, "at_most", bound)
	section.Finish()
	switch {
	case cmp.Or(value.AtLeast, value.AtMost, value.Variation, value.WithinPeers) == nil:
		section.Reject("", "it states nothing; add at_least, at_most, variation or within_peers")
	case value.AtLeast != nil && *value.AtLeast != 0 && ofFloor != value.Dimension:
		section.Reject("at_least", "it is in another unit than at_most; write it as in "+units.Format(1, value.Dimension))
	case value.AtLeast != nil && value.AtMost != nil && *value.AtLeast > *value.AtMost:
		section.Reject("at_most", "it is below at_least, so nothing could pass; swap the two")
	case value.Nodes > 0 && !slices.ContainsFunc(t.Workload, func(load Workload) bool { return load.Check == value.Check && load.Nodes == value.Nodes }):
		section.Reject("nodes", "the workload has no job of "+value.Check+" that is this wide; add one, or remove this")
	}
	t.Values = append(t.Values, value)
}

func (t *Terms) readCoverage(section *yamlfile.Section) {
	t.Coverage = &Coverage{
		Checks: yamlfile.NonEmptyList(section, "checks", yamlfile.Name), Nodes: slices.Concat(yamlfile.NonEmptyList(section, "nodes", hostlist.Expand)...),
		AtLeast: yamlfile.Value(section, "at_least", parseTarget, 1), MinRuns: yamlfile.Value(section, "min_runs", parseRuns, 1), section: section,
	}
	section.Finish()
	if t.Coverage.Checks == nil {
		t.Coverage.Checks = t.loaded()
	}
	if len(t.Coverage.Checks) == 0 {
		section.Reject("", "there is no workload to cover the nodes; add one, or name checks")
	}
}

// loaded lists the checks of the workload.
func (t *Terms) loaded() (checks []string) {
	for _, load := range t.Workload {
		checks = append(checks, load.Check)
	}
	return slices.Compact(slices.Sorted(slices.Values(checks)))
}

// Subjects are the checks and services whose availability is judged.
func (t *Terms) Subjects() (names []string) {
	for _, one := range t.Availability {
		names = append(names, one.Of)
	}
	return names
}

// Named lists the checks that must run on their schedules, with those that they need.
func (t *Terms) Named(by config.Rules) []string {
	names, measured := t.Subjects(), []string{}
	for _, value := range t.Values {
		measured = append(measured, value.Check)
	}
	if t.Coverage != nil {
		measured = append(measured, t.Coverage.Checks...)
	}
	return by.RestOn(append(names, slices.DeleteFunc(measured, func(check string) bool { return slices.Contains(t.loaded(), check) })...))
}

// Over returns the rules of a trial under these terms. Nothing is excused unless they say so.
func (t *Terms) Over(site config.Rules) config.Rules {
	site.Scheduled = cmp.Or(t.scheduled, config.CountAsDown)
	site.Unknown = config.CountAsExcluded
	site.Targets = []config.AvailabilityTarget{}
	site.Excused = append([]config.Party{}, t.parties...)
	site.ExcusedReasons = t.reasons
	if t.notice >= 0 {
		site.Notice = config.Seconds(t.notice.Seconds())
	}
	return site
}

// changes lists the lines that one text lacks of the other.
func changes(before, after string) (lines []string) {
	old := strings.Split(before, "\n")
	now := strings.Split(after, "\n")
	for _, side := range []struct {
		sign       string
		have, lack []string
	}{{"- ", old, now}, {"+ ", now, old}} {
		for _, line := range side.have {
			if strings.TrimSpace(line) != "" && !slices.Contains(side.lack, line) {
				lines = append(lines, side.sign+strings.TrimSpace(line))
			}
		}
	}
	return lines
}

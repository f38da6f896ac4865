package trial

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

const longestTrial = 366 * 24 * time.Hour

// ReadTerms reads a contract. Its error lists every problem as NAME:LINE.
func ReadTerms(name string, text []byte) (*Terms, error) { return readTerms(name, text, nil) }

func readTerms(name string, text []byte, queueSizes map[string]int) (*Terms, error) {
	file, err := yamlfile.Parse(name, text)
	if err != nil {
		return nil, err
	}
	root := file.Root
	root.Require("name", "hawk-acceptance")
	root.Require("duration", "30d")
	t := &Terms{
		file:       file,
		queueSizes: queueSizes,
		Text:       file.Text,
		Name:       yamlfile.Value(root, "name", yamlfile.Name, ""),
		Duration:   yamlfile.Value(root, "duration", parseLength, longestTrial),
		scheduled:  yamlfile.Value(root, "scheduled", yamlfile.OneOf(config.CountAsDown, config.CountAsExcluded), ""),
		notice:     yamlfile.Value(root, "notice", parseLength, -1),
	}
	if vantages := yamlfile.NonEmptyList(root, "vantages", yamlfile.Name); vantages != nil {
		t.Vantages = sortedOnce(vantages)
	}
	exclude := root.Section("exclude")
	t.parties = yamlfile.List(exclude, "responsible", yamlfile.OneOf(config.Parties()...))
	t.reasons = yamlfile.List(exclude, "reasons", yamlfile.OneOf(results.Reasons()...))
	exclude.Finish()
	t.readAvailability(root.Section("availability"))
	t.readOnOutage(root)
	for _, bound := range t.bounds {
		if bound.Figure == config.MinMTBF && bound.Limit > t.MaxDuration.Seconds() {
			root.Section("availability").Reject(bound.Of, "its min_mtbf is longer than the trial, which could never prove it")
		}
	}
	for _, section := range root.Sections("workload", "check") {
		t.readWorkload(section)
	}
	t.readMaxNodes(root)
	for _, section := range root.Sections("values", "check") {
		t.readValue(section)
	}
	coverage := root.Section("coverage")
	if root.Has("coverage") {
		t.readCoverage(coverage)
	}
	if len(t.Availability)+len(t.Workload)+len(t.Values) == 0 && t.Coverage == nil && file.Err() == nil {
		root.Reject("", "there is no clause, so the trial could not fail; add one, as in availability: {login: {at_least: 99.5%}}")
	}
	root.Finish()
	return t, file.Err()
}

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

// parseTarget takes a share that must be reached.
func parseTarget(text string) (float64, error) {
	share, err := parseShare(text)
	if err == nil && share == 0 {
		err = fmt.Errorf("%q could never be missed; raise it", text)
	}
	return share, err
}

var parseRuns = yamlfile.Int(1, 1_000_000)

func parseRestarts(text string) (float64, error) {
	count, err := yamlfile.Int(0, 1000)(text)
	return float64(count), err
}

// optional reads a key, and is nil if the section does not have it.
func optional[T float64 | time.Duration](section *yamlfile.Section, key string, parse yamlfile.Parser[T]) *T {
	value := yamlfile.Value(section, key, parse, 0)
	if !section.Has(key) {
		return nil
	}
	return &value
}

func (t *Terms) readAvailability(all *yamlfile.Section) {
	for _, name := range all.Keys() {
		section := all.Section(name)
		one := Availability{
			Of:            name,
			AtLeast:       optional(section, "at_least", parseTarget),
			MaxUnknown:    optional(section, "max_unknown", parseShare),
			LongestOutage: optional(section, "longest_outage", parseLength),
			section:       section,
		}
		t.bounds = append(t.bounds, config.ReadBounds(section, name)...)
		if len(section.Keys()) == 0 {
			section.Reject("", "it states nothing; add a clause such as at_least, max_unknown or longest_outage")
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
		if t.OnOutage == Restart {
			t.MaxRestarts = optional(section, "max_restarts", parseRestarts)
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

// readWorkload adds a Workload for each pair of a width and a length in the section.
func (t *Terms) readWorkload(section *yamlfile.Section) {
	const mostShapes = 200
	section.Require("check", "soak")
	section.Require("nodes", "[1, 8]")
	load := Workload{
		Check:      yamlfile.Value(section, "check", yamlfile.Name, ""),
		MaxUnknown: yamlfile.Value(section, "max_unknown", parseShare, 0.05),
		AtLeast:    yamlfile.Value(section, "at_least", parseTarget, 1),
		MinRuns:    yamlfile.Value(section, "min_runs", parseRuns, 1),
		section:    section,
	}
	widths := yamlfile.NonEmptyList(section, "nodes", parseWidth)
	lengths := yamlfile.NonEmptyList(section, "for", parseLength)
	section.Finish()
	if lengths == nil {
		lengths = []time.Duration{0}
	}
	if len(t.Workload)+len(widths)*len(lengths) > mostShapes {
		section.Reject("", fmt.Sprintf("the workload has more than %d widths and lengths; choose fewer", mostShapes))
		return
	}
	for _, length := range sortedOnce(lengths) {
		allRunsSeconds := length.Seconds() * float64(load.MinRuns)
		if length > payload.MaxSoak || allRunsSeconds >= t.MaxDuration.Seconds() {
			const tooLong = "%d runs of %s, one after another, do not fit in the trial; shorten them, or lower min_runs"
			section.Reject("for", fmt.Sprintf(tooLong, load.MinRuns, formatLength(length)))
		}
		load.For = length
		t.addWidths(load, widths)
	}
}

// addWidths adds each once, the narrowest first. A share may come to a width that is there already.
func (t *Terms) addWidths(load Workload, widths []width) {
	var loads []Workload
	for _, one := range widths {
		load.Nodes = t.nodesOf(one, load.Check)
		load.share = one.share
		loads = append(loads, load)
	}
	slices.SortStableFunc(loads, func(a, b Workload) int { return a.Nodes - b.Nodes })
	earlier := len(t.Workload)
	for _, load := range loads {
		at := slices.IndexFunc(t.Workload, func(other Workload) bool { return other.Check == load.Check && other.Shape() == load.Shape() })
		if at < 0 {
			t.Workload = append(t.Workload, load)
		} else if at < earlier {
			load.section.Reject("", "an earlier line has "+load.Check+" at "+load.Shape()+" too; keep one of the two")
		}
	}
}

func (t *Terms) readMaxNodes(root *yamlfile.Section) {
	widest := 0
	for _, load := range t.Workload {
		widest = max(widest, load.Nodes)
	}
	t.MaxNodes = yamlfile.Value(root, "max_nodes", yamlfile.Int(1, 1<<30), 2*widest)
	if t.MaxNodes < widest {
		root.Reject("max_nodes", fmt.Sprintf("the workload has a job of %d nodes, which could never run; raise it", widest))
	}
}

func (t *Terms) readValue(section *yamlfile.Section) {
	section.Require("check", "hpl")
	section.Require("value", "gflops")
	value := Value{
		Check:       yamlfile.Value(section, "check", yamlfile.Name, ""),
		Name:        yamlfile.Value(section, "value", yamlfile.Name, ""),
		MinRuns:     yamlfile.Value(section, "min_runs", parseRuns, 1),
		Variation:   optional(section, "variation", parseShare),
		WithinPeers: optional(section, "within_peers", parseShare),
		section:     section,
	}
	value.Nodes = t.nodesOf(yamlfile.Value(section, "nodes", parseWidth, width{}), value.Check)
	// The unit of a bound says what the value's dimension is.
	parseBound := func(text string) (float64, error) {
		value.Dimension = units.DimensionOf(text)
		return units.Parse(text, value.Dimension)
	}
	value.AtLeast = optional(section, "at_least", parseBound)
	floorDimension := value.Dimension
	value.AtMost = optional(section, "at_most", parseBound)
	section.Finish()
	isOfThatWidth := func(load Workload) bool { return load.Check == value.Check && load.Nodes == value.Nodes }
	switch {
	case cmp.Or(value.AtLeast, value.AtMost, value.Variation, value.WithinPeers) == nil:
		section.Reject("", "it states nothing; add at_least, at_most, variation or within_peers")
	case value.AtLeast != nil && *value.AtLeast != 0 && floorDimension != value.Dimension:
		section.Reject("at_least", "it is in another unit than at_most; write it as in "+units.Format(1, value.Dimension))
	case value.AtLeast != nil && value.AtMost != nil && *value.AtLeast > *value.AtMost:
		section.Reject("at_most", "it is below at_least, so nothing could pass; swap the two")
	case value.Nodes > 0 && !slices.ContainsFunc(t.Workload, isOfThatWidth):
		section.Reject("nodes", "the workload has no job of "+value.Check+" that is this wide; add one, or remove this")
	}
	t.Values = append(t.Values, value)
}

func (t *Terms) readCoverage(section *yamlfile.Section) {
	checks := yamlfile.NonEmptyList(section, "checks", yamlfile.Name)
	hostLists := yamlfile.NonEmptyList(section, "nodes", hostlist.Expand)
	t.Coverage = &Coverage{
		Checks:  checks,
		Nodes:   slices.Concat(hostLists...),
		AtLeast: yamlfile.Value(section, "at_least", parseTarget, 1),
		MinRuns: yamlfile.Value(section, "min_runs", parseRuns, 1),
		section: section,
	}
	section.Finish()
	if t.Coverage.Checks == nil {
		t.Coverage.Checks = t.workloadChecks()
	}
	if len(t.Coverage.Checks) == 0 {
		section.Reject("", "there is no workload to cover the nodes; add one, or name checks")
	}
}

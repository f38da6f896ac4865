package trial

import (
	"fmt"
	"slices"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/probes"
	"hpcanary/results"
)

// Bind holds the terms against a config. Its error lists everything in them that the config cannot serve.
func (t *Terms) Bind(plan *probes.Plan) error {
	checks := plan.CheckNames()
	subjects := slices.Clone(checks)
	for _, service := range plan.Config.Rules.Services {
		subjects = append(subjects, service.Name)
	}
	for _, one := range t.Availability {
		rejectUnknown(one.section, one.Of, subjects)
	}
	isStranger := func(vantage string) bool { return !slices.Contains(plan.Config.Vantages(), vantage) }
	if t.Vantages != nil && (slices.ContainsFunc(t.Vantages, isStranger) || !slices.Contains(t.Vantages, plan.Config.Vantage)) {
		t.file.Root.Reject("vantages", "it must name this prober, "+plan.Config.Vantage+", and beside it only the config's peers")
	}
	plan.Config.Rules.RejectBounds(t.bounds, t.file.Root.Section("availability"))
	for _, load := range t.Workload {
		rejectUnknown(load.section, load.Check, checks)
		if check := plan.Check(load.Check); check != nil {
			load.bind(check)
		}
	}
	for _, value := range t.Values {
		rejectUnknown(value.section, value.Check, checks)
		if check := plan.Check(value.Check); check != nil {
			value.bind(check)
		}
	}
	if t.Coverage != nil {
		for _, name := range t.Coverage.Checks {
			rejectUnknown(t.Coverage.section, name, checks)
			if check := plan.Check(name); check != nil && !check.InJob {
				t.Coverage.section.Reject("checks", name+" does not run on compute nodes; name checks that do")
			}
		}
	}
	return t.file.Err()
}

func rejectUnknown(section *yamlfile.Section, name string, known []string) {
	if !slices.Contains(known, name) {
		section.Reject("", fmt.Sprintf("the config has no check %q; %s", name, yamlfile.Suggest(name, known)))
	}
}

func (w Workload) bind(check *probes.Check) {
	if check.Shaped == nil {
		w.section.Reject("check", w.Check+" does not run in a job; name one of the kind soak, job or fabric, or with from: compute")
		return
	}
	if w.share > 0 && check.Usage.Via != "" {
		w.section.Reject("nodes", "a compute element does not list its nodes, so there is no share of them; give a number")
	}
	if w.Nodes == 0 { // it is bound again once the nodes have been counted
		return
	}
	if _, err := check.Shaped("", w.Nodes, w.For); err != nil {
		w.section.Reject("", err.Error())
	}
}

func (v Value) bind(check *probes.Check) {
	dimension, isKnown := check.Measures(v.Name)
	if dimension == results.Nodes { // a bound on nodes is written as a plain number
		dimension = units.Count
	}
	hasBound := v.AtLeast != nil || v.AtMost != nil
	switch {
	case !isKnown:
		const notMeasured = "%s does not measure %q; see the values and phases that hpcanary probe %[1]s shows"
		v.section.Reject("value", fmt.Sprintf(notMeasured, v.Check, v.Name))
	case hasBound && dimension != probes.AnyDimension && dimension != v.Dimension:
		v.section.Reject("value", "its bound is in another unit than "+v.Name+"; write it as in "+units.Format(1, dimension))
	}
}

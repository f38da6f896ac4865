package trial

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// Bind holds the terms against a config, and lists all that it could not serve.
func (t *Terms) Bind(plan *probes.Plan) error {
	var names []string
	for _, check := range plan.Checks {
		names = append(names, check.Name)
	}
	find := func(section *yamlfile.Section, name string, known []string) *probes.Check {
		if !slices.Contains(known, name) {
			section.Reject("", fmt.Sprintf("the config has no check %q; %s", name, yamlfile.Suggest(name, known)))
		}
		return plan.Check(name)
	}
	subjects := slices.Clone(names)
	for _, service := range plan.Config.Rules.Services {
		subjects = append(subjects, service.Name)
	}
	for _, one := range t.Availability {
		find(one.section, one.Of, subjects)
	}
	for _, load := range t.Workload {
		if check := find(load.section, load.Check, names); check != nil && check.Shaped == nil {
			load.section.Reject("check", load.Check+" does not run in a job; name one of the kind soak, job or fabric, or with from: compute")
		} else if check != nil {
			if _, err := check.Shaped("", load.Nodes, load.For); err != nil {
				load.section.Reject("", err.Error())
			}
		}
	}
	for _, value := range t.Values {
		if check := find(value.section, value.Check, names); check != nil {
			value.bind(check)
		}
	}
	if t.Coverage != nil {
		for _, name := range t.Coverage.Checks {
			if check := find(t.Coverage.section, name, names); check != nil && !check.InJob {
				t.Coverage.section.Reject("checks", name+" does not run on compute nodes; name checks that do")
			}
		}
	}
	return t.file.Err()
}

func (v Value) bind(check *probes.Check) {
	switch dimension, known := check.Measures(v.Name); {
	case !known:
		v.section.Reject("value", fmt.Sprintf("%s does not measure %q; see the values and phases that hpcanary probe %[1]s shows", v.Check, v.Name))
	case dimension != probes.AnyDimension && dimension != v.Dimension && (v.AtLeast != nil || v.AtMost != nil):
		v.section.Reject("value", "its bound is in another unit than "+v.Name+"; write it as in "+units.Format(1, dimension))
	}
}

// Freeze adds a revision to the record if the terms, the checks that they rest on, the rules or the version
// are not those of its last. It returns what changed.
func (t *Terms) Freeze(record *store.Trial, plan *probes.Plan, now time.Time) (changed []string) {
	next := store.Revision{At: now.UTC(), Terms: t.Text, Version: version.String(), Rules: t.Over(plan.Config.Rules)}
	used := t.Checks(next.Rules)
	next.Rules.Checks = slices.DeleteFunc(slices.Clone(next.Rules.Checks), func(rule config.CheckRule) bool { return !slices.Contains(used, rule.Name) })
	for _, name := range used {
		next.Checks = append(next.Checks, store.FrozenCheck{Check: name, Digest: plan.Check(name).Digest, Tests: plan.Check(name).Subject})
	}
	settings, _ := json.Marshal(next.Rules.Sorted()) // it holds only strings and numbers
	next.TermsDigest = fmt.Sprintf("%x", sha256.Sum256([]byte(t.Text)))
	next.ConfigDigest = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(settings, next.Checks)))
	if len(record.Revisions) == 0 {
		record.Revisions = []store.Revision{next}
		return nil
	}
	last := record.Current()
	if last.Terms != next.Terms {
		changed = append([]string{"the terms changed"}, changes(last.Terms, next.Terms)...)
	}
	if last.Rules.Edition == next.Rules.Edition {
		changed = append(changed, changedChecks(last.Checks, next.Checks)...)
	} else { // nor are their digests made alike
		changed = append(changed, "the figures follow a newer edition of the rules, and the checks' settings were frozen anew")
	}
	if last.ConfigDigest != next.ConfigDigest && changed == nil {
		changed = []string{"the config's rules or services changed"}
	}
	if last.Version != next.Version {
		changed = append(changed, "hpcanary "+last.Version+" gave way to "+next.Version)
	}
	next.Changes = changed
	if changed != nil {
		record.Revisions = append(record.Revisions, next)
	}
	return changed
}

// Checks lists all that the trial's evidence comes from.
func (t *Terms) Checks(by config.Rules) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(t.Named(by), t.loaded()...))))
}

func changedChecks(before, now []store.FrozenCheck) (changed []string) {
	for _, check := range now {
		at := slices.IndexFunc(before, func(old store.FrozenCheck) bool { return old.Check == check.Check })
		if at >= 0 && before[at].Digest != check.Digest {
			changed = append(changed, "the settings of "+check.Check+" changed")
		}
	}
	return changed
}

package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// readRules takes the config's availability and services.
func readRules(root *yamlfile.Section, zone *time.Location, checks []string) Rules {
	rules := DefaultRules()
	rules.Timezone = zone.String()
	known := rules.readServices(root.Section("services"), checks)
	section := root.Section("availability")
	treatment := yamlfile.OneOf(CountAsDown, CountAsExcluded, CountAsUp)
	rules.Scheduled = yamlfile.Value(section, "scheduled", treatment, rules.Scheduled)
	rules.Unknown = yamlfile.Value(section, "unknown", treatment, rules.Unknown)
	rules.Notice = yamlfile.Value(section, "notice", parseLength, 0)
	start := yamlfile.Value(section, "month_starts", parseMonthStart, time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC))
	rules.MonthDay = start.Day()
	rules.MonthMinute = start.Hour()*60 + start.Minute()
	if excused := yamlfile.List(section, "excused", yamlfile.OneOf(Parties()...)); section.Has("excused") {
		rules.Excused = append([]Party{}, excused...)
	}
	targets := section.Section("targets")
	for _, name := range targets.Keys() {
		if _, err := among(known)(name); err != nil {
			targets.Reject(name, err.Error())
		}
		targets.Require(name, "99.5%")
		rules.Targets = append(rules.Targets, AvailabilityTarget{name, yamlfile.Value(targets, name, parseTarget, 1)})
	}
	section.Finish()
	return rules
}

// readServices returns the names of all checks and services.
func (r *Rules) readServices(services *yamlfile.Section, checks []string) []string {
	known := slices.Clone(checks)
	for _, name := range services.Keys() {
		if _, err := yamlfile.Name(name); err != nil {
			services.Reject(name, err.Error())
		} else if slices.Contains(checks, name) {
			services.Reject(name, "a check has that name too; rename one of them")
		}
		section := services.Section(name)
		all := yamlfile.NonEmptyList(section, "all_of", among(known))
		anyOf := yamlfile.NonEmptyList(section, "any_of", among(known))
		if section.Has("all_of") == section.Has("any_of") {
			section.Reject("", "it needs either all_of or any_of, as in {all_of: [login, batch]}; to mix them, name an earlier service as a member")
		}
		section.Finish()
		r.Services = append(r.Services, Service{name, anyOf != nil, append(all, anyOf...)})
		known = append(known, name)
	}
	return known
}

func among(known []string) yamlfile.Parser[string] {
	return func(name string) (string, error) {
		if !slices.Contains(known, name) {
			return "", fmt.Errorf("no check or earlier service is named %q; %s", name, yamlfile.Suggest(name, known))
		}
		return name, nil
	}
}

// ReadCheckRule takes a check's incident key over its defaults.
func ReadCheckRule(check *yamlfile.Section, rule CheckRule) CheckRule {
	section := check.Section("incident")
	rule.After = yamlfile.Value(section, "after", yamlfile.Int(1, 1000), rule.After)
	rule.Settle = yamlfile.Value(section, "settle", parseLength, rule.Settle)
	rule.FlapWindow = yamlfile.Value(section, "flap_window", parseLength, rule.FlapWindow)
	rule.BlindAfter = yamlfile.Value(section, "blind_after", parseLength, rule.BlindAfter)
	if section.Has("blind_after") {
		rule.OwnFaultAfter = rule.BlindAfter
	}
	section.Finish()
	return rule
}

func parseLength(text string) (Seconds, error) {
	if text == "0" {
		return 0, nil
	}
	seconds, err := units.Parse(text, units.Seconds)
	if err == nil && (seconds < 0 || Seconds(seconds) > longest) {
		err = fmt.Errorf("%q is not a time from 0s to a year", text)
	}
	return Seconds(seconds), err
}

func parseMonthStart(text string) (time.Time, error) {
	for _, layout := range []string{"2", "2 15:04"} {
		if start, err := time.Parse(layout, strings.TrimSpace(text)); err == nil && start.Day() <= lastCommonDay {
			return start, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a day from 1 to 28; write it as in 1, or with a time as in \"1 08:00\"", text)
}

func parseTarget(text string) (float64, error) {
	share, err := units.Parse(text, units.Ratio)
	if err != nil || share <= 0 || share > 1 {
		return 0, fmt.Errorf("%q is not an availability; write it as in 99.5%%", text)
	}
	return share, nil
}

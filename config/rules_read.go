package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// readRules reads the config's keys availability and services.
func readRules(root *yamlfile.Section, zone *time.Location, checks []string) Rules {
	rules := DefaultRules()
	rules.Timezone = zone.String()
	known := rules.readServices(root.Section("services"), checks)
	section := root.Section("availability")
	parseTreatment := yamlfile.OneOf(CountAsDown, CountAsExcluded, CountAsUp)
	rules.Scheduled = yamlfile.Value(section, "scheduled", parseTreatment, rules.Scheduled)
	rules.Unknown = yamlfile.Value(section, "unknown", parseTreatment, rules.Unknown)
	rules.Notice = yamlfile.Value(section, "notice", parseSeconds, 0)
	firstAtMidnight := time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)
	start := yamlfile.Value(section, "month_starts", parseMonthStart, firstAtMidnight)
	rules.MonthDay = start.Day()
	rules.MonthMinute = start.Hour()*60 + start.Minute()
	excused := yamlfile.List(section, "excused", yamlfile.OneOf(Parties()...))
	if section.Has("excused") {
		rules.Excused = append([]Party{}, excused...) // an empty list must be [] in JSON, and not null
	}
	targets := section.Section("targets")
	parseName := memberParser(known)
	for _, name := range targets.Keys() {
		if _, err := parseName(name); err != nil {
			targets.Reject(name, err.Error())
		}
		targets.Require(name, "99.5%")
		rules.readTarget(targets, name)
	}
	section.Finish()
	return rules
}

// readTarget takes an availability, or a mapping of that and other bounds.
func (r *Rules) readTarget(targets *yamlfile.Section, name string) {
	for i, section := range targets.Sections(name, "at_least") {
		if i > 0 || len(section.Keys()) == 0 {
			targets.Reject(name, "it must be one availability such as 99.5%, or a mapping such as {at_least: 99.5%, max_outages: 3}")
		}
		atLeast := yamlfile.Value(section, "at_least", parseAvailability, 1)
		if section.Has("at_least") {
			r.Targets = append(r.Targets, AvailabilityTarget{Of: name, AtLeast: atLeast})
		}
		r.Bounds = append(r.Bounds, ReadBounds(section, name)...)
		section.Finish()
	}
}

// readServices fills in r.Services, and returns the names of all checks and services.
func (r *Rules) readServices(services *yamlfile.Section, checks []string) []string {
	known := slices.Clone(checks)
	for _, name := range services.Keys() {
		if _, err := yamlfile.Name(name); err != nil {
			services.Reject(name, err.Error())
		} else if slices.Contains(checks, name) {
			services.Reject(name, "a check has that name too; rename one of them")
		}
		section := services.Section(name)
		allOf := yamlfile.NonEmptyList(section, "all_of", memberParser(known))
		anyOf := yamlfile.NonEmptyList(section, "any_of", memberParser(known))
		if section.Has("all_of") == section.Has("any_of") {
			section.Reject("", "it needs either all_of or any_of, as in {all_of: [login, batch]}; "+
				"to mix them, name an earlier service as a member")
		}
		section.Finish()
		service := Service{Name: name, Any: anyOf != nil, Members: slices.Concat(allOf, anyOf)}
		r.Services = append(r.Services, service)
		known = append(known, name)
	}
	return known
}

// memberParser accepts the name of a check, or of a service that has been read.
func memberParser(known []string) yamlfile.Parser[string] {
	return func(name string) (string, error) {
		if !slices.Contains(known, name) {
			return "", fmt.Errorf("no check or earlier service is named %q; %s", name, yamlfile.Suggest(name, known))
		}
		return name, nil
	}
}

// ReadCheckRule returns the rule with whatever the check sets under its key incident.
func ReadCheckRule(check *yamlfile.Section, rule CheckRule) CheckRule {
	section := check.Section("incident")
	rule.After = yamlfile.Value(section, "after", yamlfile.Int(1, 1000), rule.After)
	rule.Settle = yamlfile.Value(section, "settle", parseSeconds, rule.Settle)
	rule.FlapWindow = yamlfile.Value(section, "flap_window", parseSeconds, rule.FlapWindow)
	rule.BlindAfter = yamlfile.Value(section, "blind_after", parseSeconds, rule.BlindAfter)
	if section.Has("blind_after") {
		rule.OwnFaultAfter = rule.BlindAfter
	}
	section.Finish()
	return rule
}

func parseSeconds(text string) (Seconds, error) {
	if text == "0" {
		return 0, nil
	}
	seconds, err := units.Parse(text, units.Seconds)
	if err == nil && (seconds < 0 || Seconds(seconds) > maxRuleSeconds) {
		err = fmt.Errorf("%q is not a time from 0s to a year", text)
	}
	return Seconds(seconds), err
}

func parseMonthStart(text string) (time.Time, error) {
	for _, layout := range []string{"2", "2 15:04"} {
		start, err := time.Parse(layout, strings.TrimSpace(text))
		if err == nil && start.Day() <= lastCommonDay {
			return start, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a day from 1 to 28; write it as in 1, or with a time as in \"1 08:00\"", text)
}

func parseAvailability(text string) (float64, error) {
	share, err := units.Parse(text, units.Ratio)
	if err != nil || share <= 0 || share > 1 {
		return 0, fmt.Errorf("%q is not an availability; write it as in 99.5%%", text)
	}
	return share, nil
}

package probes

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

func readCommand(check *config.Check) Probe {
	section := check.Section
	section.Require("command", "/usr/lib/nagios/plugins/check_load -w 8 -c 16")
	command := &payload.Command{Line: yamlfile.Value(section, "command", yamlfile.Text, "")}
	expect := yamlfile.Value(section, "expect", parsePattern, nil)
	if expect != nil {
		command.Expect = expect.String()
	}
	reject := yamlfile.Value(section, "reject", parsePattern, nil)
	if reject != nil {
		command.Reject = reject.String()
	}
	command.IsPlugin = yamlfile.Value(section, "plugin", parseOptionalBool, nil)
	probe := Probe{
		Subject:  "a command",
		defaults: defaults{every: 5 * time.Minute, timeout: 30 * time.Second},
		watched:  []baseline.Measure{timeTaken(1)},
		measures: measures{isOpen: true},
	}
	command.Values = readCommandValues(section, &probe)

	task := payload.Task{Command: command}
	from := yamlfile.Value(section, "from", yamlfile.OneOf(fromOutside, fromLogin, fromCompute), placeOf(check, fromOutside))
	probe.watched = append(probe.watched, watchedValues(probe.Speeds, from)...)
	switch from {
	case fromLogin:
		return onLoginNodes(check, probe, task)
	case fromCompute:
		probe.Subject += ", from compute"
		onEachNode := yamlfile.Value(section, "each_node", yamlfile.Bool, false)
		return inJob(check, probe, jobSpec{task: &task, step: onEachNode, keepsItsShape: !onEachNode && !command.CanShareAJob()})
	}
	command.OnProber = true
	probe.reach.isOpaque = true
	folder, _ := section.LocalPath(".") // it has nothing to expand
	run := func(ctx context.Context) Observation { return Observation{Result: command.Execute(ctx, folder, nil)} }
	probe.Tasks = always(Task{Run: run})
	return probe
}

// watchedValues are the times, and what is better when higher, but for an amount such as free space.
// A time that is small matters only on a compute node, where it may be that of a message.
func watchedValues(speeds []sweep.Speed, from string) (watched []baseline.Measure) {
	for _, speed := range speeds {
		measure := watch(speed)
		if speed.Dimension == units.Seconds && from != fromCompute {
			measure.Margin = 0.1
		}
		if speed.Dimension == units.Seconds || (speed.HigherIsBetter && speed.Dimension != units.Bytes) {
			watched = append(watched, measure)
		}
	}
	return watched
}

func parseOptionalBool(text string) (*bool, error) {
	isTrue, err := yamlfile.Bool(text)
	return &isTrue, err
}

// readCommandValues returns the patterns that find values in the command's output, and adds those values to the probe.
func readCommandValues(check *yamlfile.Section, probe *Probe) (patterns []payload.ValuePattern) {
	section := check.Section("values")
	for _, name := range section.Keys() {
		if name != payload.ValueName(name) {
			section.Reject(name, "write the name with letters, digits and _ only")
		}
		pattern, dimension := readValuePattern(name, section.Sections(name, "pattern"))
		patterns = append(patterns, pattern)
		probe.measures.values = append(probe.measures.values, value{name, dimension})
		if dimension != units.Ratio {
			probe.Speeds = append(probe.Speeds, speedOf(name, dimension, check)...)
		}
	}
	slices.SortFunc(patterns, func(a, b payload.ValuePattern) int { return strings.Compare(a.Name, b.Name) })
	return patterns
}

// speedOf gives no speed for a value unless its unit or its limits tell which way is better.
func speedOf(name string, dimension units.Dimension, check *yamlfile.Section) []sweep.Speed {
	bounds := check.Section("limits").Section(name)
	floor := bounds.Has("warn_below") || bounds.Has("fail_below")
	ceiling := bounds.Has("warn_above") || bounds.Has("fail_above")
	if dimension == units.Seconds || units.IsRate(dimension) {
		floor = units.IsRate(dimension)
		ceiling = dimension == units.Seconds
	}
	if floor == ceiling {
		return nil
	}
	return []sweep.Speed{{Measure: name, Dimension: dimension, HigherIsBetter: floor, Factor: 1.15, Far: 2}}
}

func readValuePattern(name string, sections []*yamlfile.Section) (payload.ValuePattern, units.Dimension) {
	found := payload.ValuePattern{Name: name, Scale: 1}
	dimension := units.Count
	for i, section := range sections {
		if i > 0 {
			section.Reject("", "a value has one pattern; join them with |, or name a second value")
		}
		section.Require("pattern", `'Gflops: ([\d.]+)'`)
		found.Pattern = yamlfile.Value(section, "pattern", parseCapture, "")
		found.Scale = yamlfile.Value(section, "unit", func(unit string) (float64, error) {
			dimension = units.DimensionOf("1" + unit)
			scale, err := units.Parse("1"+unit, dimension)
			if err != nil || dimension == units.Count {
				return 0, fmt.Errorf("%q is not a unit such as us, MB, MiB/s or %%; leave it out for a plain number", unit)
			}
			return scale, nil
		}, 1)
		section.Finish()
	}
	return found, dimension
}

func parseCapture(text string) (string, error) {
	pattern, err := regexp.Compile(text)
	if err == nil && pattern.NumSubexp() != 1 {
		err = errors.New("it needs one pair of parentheses, around the number; write any others as (?:...)")
	}
	return text, err
}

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
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

func readCommand(check *config.Check) probe {
	section := check.Section
	section.Require("command", "/usr/lib/nagios/plugins/check_load -w 8 -c 16")
	command := &payload.Command{Line: yamlfile.Value(section, "command", yamlfile.Text, "")}
	if expect := yamlfile.Value(section, "expect", parsePattern, nil); expect != nil {
		command.Expect = expect.String()
	}
	if reject := yamlfile.Value(section, "reject", parsePattern, nil); reject != nil {
		command.Reject = reject.String()
	}
	command.IsPlugin = yamlfile.Value(section, "plugin", func(text string) (*bool, error) {
		isPlugin, err := yamlfile.Bool(text)
		return &isPlugin, err
	}, nil)
	base := probe{subject: "a command", every: 5 * time.Minute, timeout: 30 * time.Second, openValues: true}
	patterns := section.Section("values")
	for _, name := range patterns.Keys() {
		if name != payload.ValueName(name) {
			patterns.Reject(name, "write the name with letters, digits and _ only")
		}
		pattern, dimension := readValuePattern(name, patterns.Sections(name, "pattern"))
		if dimension != units.Ratio {
			base.speeds = append(base.speeds, speedOf(name, dimension, section)...)
		}
		command.Values = append(command.Values, pattern)
		base.values = append(base.values, value{name, dimension})
	}
	slices.SortFunc(command.Values, func(a, b payload.ValuePattern) int { return strings.Compare(a.Name, b.Name) })
	task := payload.Task{Command: command}
	switch yamlfile.Value(section, "from", yamlfile.OneOf(fromOutside, fromLogin, fromCompute), placeOf(check, fromOutside)) {
	case fromLogin:
		return onLoginNodes(check, base, task)
	case fromCompute:
		base.subject = base.subject + ", from compute"
		base.every = 0
		return inJob(check, base, agent.Job{Request: batch.Request{Nodes: 1}, Tasks: []payload.Task{task}, Step: yamlfile.Value(section, "each_node", yamlfile.Bool, false)})
	}
	command.OnProber = true
	base.reach.isOpaque = true
	folder, _ := section.LocalPath(".") // it has nothing to expand
	base.tasks = always(Task{Run: func(ctx context.Context) Observation { return Observation{Result: command.Execute(ctx, folder, nil)} }})
	return base
}

// speedOf needs a unit or a limit to tell which way is better.
func speedOf(name string, dimension units.Dimension, check *yamlfile.Section) []sweep.Speed {
	bounds := check.Section("limits").Section(name)
	floor := bounds.Has("warn_below") || bounds.Has("fail_below")
	ceiling := bounds.Has("warn_above") || bounds.Has("fail_above")
	if dimension == units.Seconds || dimension == units.BytesPerSecond {
		floor = dimension == units.BytesPerSecond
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

package payload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Command is a site's own shell line. It fails unless it exits 0, or shows itself to be a Nagios plugin.
type Command struct {
	Line string `json:"line"`
	// Expect, if set, must match the output of a run that is up, and Reject must not.
	Expect string         `json:"expect,omitempty"`
	Reject string         `json:"reject,omitempty"`
	Values []ValuePattern `json:"values,omitempty"`
	// IsPlugin, if set, takes the place of what its first line shows.
	IsPlugin *bool `json:"plugin,omitempty"`
	// OnProber means that it is taken for a plugin, and that one which is missing or crashes is no fault of the cluster's.
	OnProber bool `json:"-"`
}

func (c *Command) Validate(Where) error { return nil }

func (c *Command) Admit(grants *Grants, where Where) error {
	if where.InJob() {
		return requireListed("the command", c.Line, "job_commands", grants.JobCommands)
	}
	return requireListed("the command", c.Line, "login_commands", grants.LoginCommands)
}

func (c *Command) Grant(grants *Grants, where Where) {
	if where.InJob() {
		Allow(&grants.JobCommands, c.Line)
	} else {
		Allow(&grants.LoginCommands, c.Line)
	}
}

func (c *Command) Longest(limit time.Duration, _ int) time.Duration { return limit }

func (c *Command) Run(ctx context.Context, node Node) []results.Result {
	ctx, cancel := context.WithTimeout(ctx, node.Limit)
	defer cancel()
	return []results.Result{c.Execute(ctx, "", node.Env)}
}

// ValuePattern turns the last match of its one group into a value.
type ValuePattern struct {
	Name    string `json:"name"`
	Pattern string `json:"pattern"`
	// Scale converts the number to base units.
	Scale float64 `json:"scale"`
}

// Execute runs the line in folder, within the deadline of ctx. A nil env is this process's own.
func (c *Command) Execute(ctx context.Context, folder string, env []string) results.Result {
	started := time.Now()
	output, err := process.Run(ctx, process.Command{Path: "/bin/sh", Args: []string{"-c", c.Line}, Dir: folder, Env: env, EndsChildren: true})
	result := results.Result{Seconds: units.Elapsed(time.Since(started))}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		err = fault.Fail(results.ReasonTimeout, "", "the command had not ended after "+units.Format(result.Seconds, units.Seconds))
	case errors.Is(err, context.Canceled):
		err = fault.Unknown(results.ReasonUntested, "", "stopped before the command ended")
	case err == nil:
		result.Finding = c.judge(output, &result)
		mismatch := cmp.Or(c.rejects(output), c.extract(output.Stdout, &result.Values))
		if result.Status.Up() {
			err = mismatch
		}
	}
	if err != nil {
		result.Finding = fault.From(err).Finding
	}
	return result
}

// A plugin names its state in capitals, near the start of its first line.
var (
	saysWarning = regexp.MustCompile(`^(\S+\s+){0,4}\W*WARN(ING)?\b`)
	saysUnknown = regexp.MustCompile(`^(\S+\s+){0,4}\W*UNKNOWN\b`)
)

// looksLikePlugin asks for more than a first word, since MPI and compilers also begin with WARNING and then fail.
func looksLikePlugin(output process.Output, saysState *regexp.Regexp) bool {
	const longest = 1000
	firstLine, rest, _ := strings.Cut(strings.TrimSpace(output.Stdout), "\n")
	text, perfdata, _ := strings.Cut(plaintext.Cut(firstLine, longest), "|")
	datum := perfdatum.FindString(perfdata)
	hasThresholds := strings.Contains(datum, ";")
	hasStatusLine := saysState.MatchString(text) && (rest == "" || datum != "")
	return strings.TrimSpace(output.Stderr) == "" && (hasThresholds || hasStatusLine)
}

// judge reads the exit status, and adds any performance data to the result.
func (c *Command) judge(output process.Output, result *results.Result) results.Finding {
	const longest = 300
	const warning, critical, unknown, cannotExecute, notFound = 1, 2, 3, 126, 127
	firstLine, rest, _ := strings.Cut(strings.TrimSpace(output.Stdout), "\n")
	text, perfdata, _ := strings.Cut(firstLine, "|")
	isPlugin := func(saysState *regexp.Regexp) bool {
		if c.IsPlugin != nil {
			return *c.IsPlugin
		}
		return c.OnProber || looksLikePlugin(output, saysState)
	}
	if _, more, found := strings.Cut(rest, "|"); found {
		perfdata += " " + more
	}
	result.Values, result.Units = readPerfdata(perfdata)

	said := cmp.Or(plaintext.Line(text, longest), output.Complaint())
	ended := fmt.Sprintf("the command ended with status %d", output.Code)
	if strings.TrimSpace(output.Stdout+output.Stderr) != "" {
		ended += ": " + output.Complaint()
	}
	switch {
	case output.Code == 0:
		return fault.Pass(said)
	case output.Code == warning && isPlugin(saysWarning):
		return fault.Warn(results.ReasonExit, said)
	case output.Code == critical:
		return fault.Fail(results.ReasonExit, "", said).Finding
	case output.Code == unknown && isPlugin(saysUnknown):
		return fault.Unknown(results.ReasonExit, "", said).Finding
	case c.OnProber && (output.Code == cannotExecute || output.Code == notFound || output.WasKilled()):
		return fault.Unknown(results.ReasonExit, "", ended).Finding
	}
	return fault.Fail(results.ReasonExit, "", ended).Finding
}

// rejects quotes the first line that holds what must not be there: a benchmark can exit 0 with a wrong result.
func (c *Command) rejects(output process.Output) error {
	if c.Reject == "" {
		return nil
	}
	pattern, err := regexp.Compile("(?m)" + c.Reject)
	if err != nil {
		return fault.Unknown(results.ReasonAgent, "", "reject: "+err.Error())
	}
	said := output.Stdout + "\n" + output.Stderr
	match := pattern.FindStringIndex(said)
	if match == nil {
		return nil
	}
	line, _, _ := strings.Cut(said[strings.LastIndex(said[:match[0]], "\n")+1:], "\n")
	return fault.Fail(results.ReasonMismatch, "", "the output matches "+c.Reject+": "+plaintext.Quote(line))
}

var (
	perfdatum  = regexp.MustCompile(`('[^']+'|[^\s'=]+)=(-?[\d.]+(?:[eE][+-]?\d+)?)([a-zA-Z%/]*)(?:;\S*)?(?:\s|$)`)
	notForName = regexp.MustCompile(`[^\pL\d_]+`)
)

// ValueName makes a label fit to be the name of a value.
func ValueName(label string) string {
	const longest = 64
	return strings.Trim(notForName.ReplaceAllString(plaintext.Line(label, longest), "_"), "_")
}

func readPerfdata(text string) (values results.Measures, measured results.Entries[results.Unit]) {
	const most, longest = 50, 64 << 10 // each becomes a series of metrics
	for _, match := range perfdatum.FindAllStringSubmatch(plaintext.Cut(text, longest), most) {
		unit := units.DimensionOf(match[2] + match[3])
		number, err := units.Parse(match[2]+match[3], unit)
		if err != nil { // a counter, or a unit of the plugin's own
			unit = units.Count
			number, err = strconv.ParseFloat(match[2], 64)
		}
		if err == nil {
			name := cmp.Or(ValueName(match[1]), "root") // check_disk has the label "/"
			values.Set(name, number)
			measured.Set(name, unit)
		}
	}
	return values, measured
}

// extract fails a run whose output lacks anything that was asked for: a benchmark can exit 0 without a result.
func (c *Command) extract(stdout string, values *results.Measures) (missing error) {
	lacks := func(what string) {
		missing = cmp.Or[error](missing, fault.Fail(results.ReasonMismatch, "", "the output lacks "+what+"; it ends "+plaintext.Quote(stdout)))
	}
	if expect, err := regexp.Compile("(?m)" + c.Expect); err != nil || !expect.MatchString(stdout) {
		lacks(c.Expect)
	}
	for _, value := range c.Values {
		var last string
		if pattern, err := regexp.Compile("(?m)" + value.Pattern); err == nil && pattern.NumSubexp() == 1 {
			last = lastMatch(pattern, stdout)
		}
		number, err := units.Parse(last, units.Count)
		if err == nil {
			number, err = units.Parse(strconv.FormatFloat(number*value.Scale, 'e', -1, 64), units.Count) // for its rounding
		}
		if err != nil {
			lacks("a number for " + value.Name)
			continue
		}
		values.Set(value.Name, number)
	}
	return missing
}

// lastMatch gives the pattern's group. It holds only so many matches at a time.
func lastMatch(pattern *regexp.Regexp, text string) string {
	const batch = 10_000
	for {
		matches := pattern.FindAllStringSubmatchIndex(text, batch)
		if len(matches) == 0 {
			return ""
		}
		last := matches[len(matches)-1]
		if len(matches) < batch {
			return string(pattern.ExpandString(nil, "$1", text, last))
		}
		text = text[last[0]:]
	}
}

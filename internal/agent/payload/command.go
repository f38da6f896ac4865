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
	// IsPlugin, if set, says whether it is a plugin. Otherwise its output decides.
	IsPlugin *bool `json:"plugin,omitempty"`
	// OnProber means that it runs on the prober. It is then taken for a plugin,
	// and the cluster is not blamed if it is missing or crashes.
	OnProber bool `json:"-"`
}

// Launchers are the programs that start work on the other nodes of a job.
var Launchers = []string{"srun", "mpirun", "mpiexec", "orterun", "prterun", "aprun", "jsrun", "ibrun", "pbsdsh", "pbs_tmrsh", "qrsh"}

var launcher = regexp.MustCompile(`\b(` + strings.Join(Launchers, "|") + `)\b`)

// CanShareAJob is false of a line that names a launcher, which would start work on the other nodes of a sweep, or wait for them.
func (c *Command) CanShareAJob() bool { return !launcher.MatchString(c.Line) }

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
	ctx, cancel := process.WithRunTime(ctx, node.Limit)
	defer cancel()
	return []results.Result{c.Execute(ctx, "", node.Env)}
}

// ValuePattern reads a value from a command's output. The pattern has one group, and its last match counts.
type ValuePattern struct {
	Name    string `json:"name"`
	Pattern string `json:"pattern"`
	// Scale converts the number to base units.
	Scale float64 `json:"scale"`
}

// Execute runs the line in folder, within the deadline of ctx. A nil env is this process's own.
func (c *Command) Execute(ctx context.Context, folder string, env []string) results.Result {
	started := time.Now()
	shell := process.Command{Path: "/bin/sh", Args: []string{"-c", c.Line}, Dir: folder, Env: env, EndsChildren: true}
	output, err := process.Run(ctx, shell)
	result := results.Result{Seconds: units.Elapsed(time.Since(started))}
	switch {
	case err != nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded):
		err = fault.Fail(results.ReasonTimeout, "", "the command had not ended after "+units.Format(result.Seconds, units.Seconds))
	case errors.Is(err, context.Canceled):
		err = fault.Unknown(results.ReasonUntested, "", "stopped before the command ended")
	case err == nil:
		result.Finding = c.judge(output, &result)
		rejected := c.checkReject(output)
		missing := c.extract(output.Stdout, &result.Values)
		if result.Status.Up() {
			err = cmp.Or(rejected, missing)
		}
	}
	if err != nil {
		result.Finding = fault.From(err).Finding
	}
	return result
}

// judge reads the exit status, and adds any performance data to the result.
func (c *Command) judge(output process.Output, result *results.Result) results.Finding {
	const longest = 300
	const exitCannotExecute, exitNotFound = 126, 127
	text, perfdata := splitPluginOutput(output.Stdout)
	result.Values, result.Units = readPerfdata(perfdata)

	summary := cmp.Or(plaintext.Line(text, longest), output.Complaint())
	switch {
	case output.Code == 0:
		return fault.Pass(summary)
	case output.Code == exitWarning && c.isPlugin(output, saysWarning):
		return fault.Warn(results.ReasonExit, summary)
	case output.Code == exitCritical:
		return fault.Fail(results.ReasonExit, "", summary).Finding
	case output.Code == exitUnknown && c.isPlugin(output, saysUnknown):
		return fault.Unknown(results.ReasonExit, "", summary).Finding
	}

	message := fmt.Sprintf("the command ended with status %d", output.Code)
	if strings.TrimSpace(output.Stdout+output.Stderr) != "" {
		message += ": " + output.Complaint()
	}
	isBroken := output.Code == exitCannotExecute || output.Code == exitNotFound || output.WasKilled()
	if c.OnProber && isBroken {
		return fault.Unknown(results.ReasonExit, "", message).Finding
	}
	return fault.Fail(results.ReasonExit, "", message).Finding
}

// checkReject fails a run whose output matches Reject, and quotes the first such line. A benchmark can exit 0 with a wrong result.
func (c *Command) checkReject(output process.Output) error {
	if c.Reject == "" {
		return nil
	}
	pattern, err := regexp.Compile("(?m)" + c.Reject)
	if err != nil {
		return fault.Unknown(results.ReasonAgent, "", "reject: "+err.Error())
	}
	text := output.Stdout + "\n" + output.Stderr
	match := pattern.FindStringIndex(text)
	if match == nil {
		return nil
	}
	lineStart := strings.LastIndex(text[:match[0]], "\n") + 1
	line, _, _ := strings.Cut(text[lineStart:], "\n")
	return fault.Fail(results.ReasonMismatch, "", "the output matches "+c.Reject+": "+plaintext.Quote(line))
}

// extract adds the command's Values to values. It fails a run whose output lacks one of them, or
// does not match Expect, and names the first thing that is missing. A benchmark can exit 0 without a result.
func (c *Command) extract(stdout string, values *results.Measures) error {
	var missing []string
	expect, err := regexp.Compile("(?m)" + c.Expect)
	if err != nil || !expect.MatchString(stdout) {
		missing = append(missing, c.Expect)
	}
	for _, value := range c.Values {
		if number, found := value.find(stdout); found {
			values.Set(value.Name, number)
		} else {
			missing = append(missing, "a number for "+value.Name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fault.Fail(results.ReasonMismatch, "", "the output lacks "+missing[0]+"; it ends "+plaintext.Quote(stdout))
}

// find returns the value in base units.
func (v ValuePattern) find(stdout string) (number float64, found bool) {
	pattern, err := regexp.Compile("(?m)" + v.Pattern)
	if err != nil || pattern.NumSubexp() != 1 {
		return 0, false
	}
	number, err = units.Parse(lastMatch(pattern, stdout), units.Count)
	if err != nil {
		return 0, false
	}
	// Parsing the product rounds it as a threshold in the config is rounded, and refuses one that has overflowed.
	scaled := strconv.FormatFloat(number*v.Scale, 'e', -1, 64)
	number, err = units.Parse(scaled, units.Count)
	return number, err == nil
}

// lastMatch returns the pattern's group in its last match. It works in batches, so that a flood of matches takes little memory.
func lastMatch(pattern *regexp.Regexp, text string) string {
	const batchSize = 10_000
	for {
		matches := pattern.FindAllStringSubmatchIndex(text, batchSize)
		if len(matches) == 0 {
			return ""
		}
		last := matches[len(matches)-1]
		if len(matches) < batchSize {
			return string(pattern.ExpandString(nil, "$1", text, last))
		}
		text = text[last[0]:]
	}
}

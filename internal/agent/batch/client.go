package batch

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// symptom is an error message of a client's, and what it means.
type symptom struct {
	pattern *regexp.Regexp
	// exitCode, if set, is the status that the client must have too.
	exitCode int
	// status is results.Fail if it is not set.
	status results.Status
	reason results.Reason
	// meaning, if set, goes before the client's own words.
	meaning string
	// uncertain means that the request may have reached the controller.
	uncertain bool
}

// anyOf compiles a pattern that matches wherever one of the alternatives does.
func anyOf(alternatives ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?:` + strings.Join(alternatives, `)|(?:`) + `)`)
}

// wholly compiles a pattern that matches a text which is one of the alternatives.
func wholly(alternatives ...string) *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + strings.Join(alternatives, `|`) + `)$`)
}

// client runs the commands of a batch system, and says what their failures mean.
type client struct {
	Host
	// symptoms are tried in order, and the first that matches counts.
	symptoms []symptom
	// verdict, if set, matches the line in which a client gives the controller's answer. If there is such a line,
	// symptoms are sought in it alone, since the others may be a site's own text.
	verdict *regexp.Regexp
	// exitsWithErrno means that the status of a refusal can look like death by a signal.
	exitsWithErrno bool
}

// CompleteMachine has nothing to add, unless a dialect has its own.
func (client) CompleteMachine(context.Context, *Machine) error { return nil }

// run leaves the exit status to the caller.
func (c client) run(ctx context.Context, calls int, command process.Command) (process.Output, error) {
	command.Env = append(command.Env, "LC_ALL=C")
	return c.Run(ctx, calls, command)
}

// query runs a command and returns what it printed.
func (c client) query(ctx context.Context, calls int, name string, args ...string) (string, error) {
	output, err := c.run(ctx, calls, process.Command{Path: name, Args: args})
	return c.stdoutOf(name, output, err)
}

// stdoutOf takes any status but 0 as an error, so that a failure is never read as an empty answer.
func (c client) stdoutOf(name string, output process.Output, err error) (string, error) {
	switch {
	case err != nil || output.Code != 0:
		failure, _ := c.diagnose(name, "", output, err)
		return "", failure
	case output.Truncated:
		return "", fault.Unknown(results.ReasonProtocol, "", name+" printed more than can be read")
	}
	return output.Stdout, nil
}

// diagnose says what is to blame for a command's failure, and whether its request may have been carried out.
func (c client) diagnose(name, phase string, output process.Output, err error) (failure *fault.Error, uncertain bool) {
	timedOut := errors.Is(err, context.DeadlineExceeded)
	if err != nil && !timedOut {
		return fault.From(err), errors.Is(err, context.Canceled)
	}
	message := name + ": " + output.Complaint()
	cutShort := timedOut || (output.WasKilled() && !c.exitsWithErrno)
	said := output.Stderr
	if c.verdict != nil {
		said = cmp.Or(c.verdict.FindString(said), said)
	}
	for _, symptom := range c.symptoms {
		if cutShort && symptom.reason == results.ReasonRejected {
			continue // only a client that ran to its end can show a refusal
		}
		if !symptom.pattern.MatchString(said) || cmp.Or(symptom.exitCode, output.Code) != output.Code {
			continue
		}
		if symptom.meaning != "" {
			message = symptom.meaning + "; " + message
		}
		failure = fault.Fail(symptom.reason, phase, message)
		failure.Status = cmp.Or(symptom.status, results.Fail)
		return failure, symptom.uncertain || cutShort
	}
	if timedOut {
		return fault.Fail(results.ReasonController, phase, name+" gave no answer in time"), true
	}
	return fault.Unknown(results.ReasonProtocol, phase, message), output.WasKilled()
}

// submit runs a submit command. Each form of receipt must match a whole line, so that no digits
// of a wrapper's banner are taken. A form's first group is the job's id, and its second, if it has one, the cluster.
func (c client) submit(ctx context.Context, command process.Command, forms ...*regexp.Regexp) (Receipt, error) {
	output, err := c.run(ctx, 1, command)
	if err == nil && output.Code == 0 {
		return readReceipt(output.Stdout, forms), nil
	}
	failure, uncertain := c.diagnose(command.Path, results.PhaseSubmit, output, err)
	printedReceipt := slices.ContainsFunc(forms, func(form *regexp.Regexp) bool { return form.MatchString(output.Stdout) })
	switch {
	case uncertain || printedReceipt:
		return Receipt{}, errors.Join(failure, ErrUncertain)
	case err != nil || failure.Reason != results.ReasonProtocol:
		return Receipt{}, failure
	}
	return Receipt{}, fault.Fail(results.ReasonRejected, results.PhaseSubmit, failure.Message)
}

// readReceipt takes the first form that matches exactly once.
// If none does the receipt is empty, and the job will be found by its name.
func readReceipt(stdout string, forms []*regexp.Regexp) Receipt {
	for _, form := range forms {
		matches := form.FindAllStringSubmatch(stdout, 2)
		if len(matches) != 1 {
			continue
		}
		groups := matches[0][1:]
		receipt := Receipt{ID: groups[0]}
		if len(groups) > 1 {
			receipt.Cluster = groups[1]
		}
		return receipt
	}
	return Receipt{}
}

// IsUnexplained reports whether a command failed in words that are not its batch system's, as a site's wrapper would.
func IsUnexplained(err error) bool {
	return err != nil && fault.From(err).Reason == results.ReasonProtocol
}

// UnreadableError is the fault for a row of a command's output that cannot be parsed.
// Its status is unknown, because it shows nothing about the cluster's health.
func UnreadableError(command, row string) error {
	return fault.Unknown(results.ReasonProtocol, "", command+" printed a row that cannot be read: "+plaintext.Quote(row))
}

// disturbsByPrefix is Dialect.Disturbs for our own variables, and those whose names start with one of the patterns.
func disturbsByPrefix(patterns ...string) func(string) bool {
	return regexp.MustCompile(`^(HPCANARY_|` + strings.Join(patterns, "|") + `)`).MatchString
}

// hasWord reports whether the word is in a list that is separated by spaces.
func hasWord(list, word string) bool {
	for listed := range strings.FieldsSeq(list) {
		if listed == word {
			return true
		}
	}
	return false
}

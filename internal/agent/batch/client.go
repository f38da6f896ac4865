package batch

import (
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

// symptom is a complaint of a client's, and whom it points at.
type symptom struct {
	pattern *regexp.Regexp
	reason  results.Reason
	// meaning, if set, goes before the client's own words.
	meaning string
	// unanswered means that the request may have reached the controller.
	unanswered bool
}

// client runs the commands of a batch system. The first of its symptoms that matches counts.
type client struct {
	Host
	symptoms []symptom
	// exitsWithErrno means that the status of a refusal can look like death by a signal.
	exitsWithErrno bool
}

func (c client) run(ctx context.Context, calls int, command process.Command) (process.Output, error) {
	command.Env = append(command.Env, "LC_ALL=C")
	return c.Run(ctx, calls, command)
}

// ask runs a query. Any status but 0 is an error, so that a failure is never read as an empty answer.
func (c client) ask(ctx context.Context, calls int, name string, args ...string) (string, error) {
	output, err := c.run(ctx, calls, process.Command{Path: name, Args: args})
	return c.answer(name, output, err)
}

func (c client) answer(name string, output process.Output, err error) (string, error) {
	switch {
	case err != nil || output.Code != 0:
		failure, _ := c.diagnose(name, "", output, err)
		return "", failure
	case output.Truncated:
		return "", fault.Unknown(results.ReasonProtocol, "", name+" printed more than can be read")
	}
	return output.Stdout, nil
}

// diagnose says whom a client's failure points at, and whether its request may have been carried out.
func (c client) diagnose(name, phase string, output process.Output, err error) (failure *fault.Error, unanswered bool) {
	said := name + ": " + output.Complaint()
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return fault.From(err), errors.Is(err, context.Canceled)
	}
	cutShort := err != nil || (output.WasKilled() && !c.exitsWithErrno)
	for _, symptom := range c.symptoms {
		if symptom.pattern.MatchString(output.Stderr) && (!cutShort || symptom.reason != results.ReasonRejected) {
			if symptom.meaning != "" {
				said = symptom.meaning + "; " + said
			}
			return fault.Fail(symptom.reason, phase, said), symptom.unanswered || cutShort
		}
	}
	if err != nil {
		return fault.Fail(results.ReasonController, phase, name+" gave no answer in time"), true
	}
	return fault.Unknown(results.ReasonController, phase, said), output.WasKilled()
}

// submit runs a submit command. A form of receipt must match a whole line, so that no digits
// of a wrapper's banner are taken. Its groups are the job's id and, if it has two, the cluster.
func (c client) submit(ctx context.Context, command process.Command, forms ...*regexp.Regexp) (Receipt, error) {
	output, err := c.run(ctx, 1, command)
	if err == nil && output.Code == 0 {
		for _, form := range forms {
			if found := form.FindAllStringSubmatch(output.Stdout, 2); len(found) == 1 {
				return Receipt{ID: found[0][1], Cluster: strings.Join(found[0][2:], "")}, nil
			}
		}
		return Receipt{}, nil // accepted; its name will find it
	}
	failure, unanswered := c.diagnose(command.Path, "submit", output, err)
	switch {
	case unanswered || slices.ContainsFunc(forms, func(form *regexp.Regexp) bool { return form.MatchString(output.Stdout) }):
		return Receipt{}, errors.Join(failure, ErrUncertain)
	case err != nil || failure.Status == results.Fail:
		return Receipt{}, failure
	}
	return Receipt{}, fault.Fail(results.ReasonRejected, "submit", failure.Message)
}

// UnreadableError is the fault for a row of a command's output that cannot be parsed.
// Its status is unknown, because it shows nothing about the cluster's health.
func UnreadableError(command, row string) error {
	return fault.Unknown(results.ReasonProtocol, "", command+" printed a row that cannot be read: "+plaintext.Quote(row))
}

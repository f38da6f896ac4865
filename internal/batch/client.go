package batch

import (
	"context"
	"errors"
	"regexp"

	"hpcanary/internal/fault"
	"hpcanary/internal/plaintext"
	"hpcanary/internal/process"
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
	for _, symptom := range c.symptoms {
		if symptom.pattern.MatchString(output.Stderr) {
			if symptom.meaning != "" {
				said = symptom.meaning + "; " + said
			}
			return fault.Fail(symptom.reason, phase, said), symptom.unanswered || err != nil
		}
	}
	if err != nil {
		return fault.Fail(results.ReasonController, phase, name+" gave no answer in time"), true
	}
	return fault.Unknown(results.ReasonController, phase, said), output.WasKilled()
}

// submit runs a submit command. The first group of receipt, which must match a
// whole line so that no digits of a wrapper's banner are taken, is the job's id.
func (c client) submit(ctx context.Context, command process.Command, receipt *regexp.Regexp) (Receipt, error) {
	output, err := c.run(ctx, 1, command)
	found := receipt.FindAllStringSubmatch(output.Stdout, 2)
	switch {
	case err == nil && output.Code == 0 && len(found) == 1:
		return Receipt{ID: found[0][1]}, nil
	case err == nil && output.Code == 0:
		return Receipt{}, nil // accepted; its name will find it
	}
	failure, unanswered := c.diagnose(command.Path, "submit", output, err)
	switch {
	case unanswered || len(found) > 0:
		return Receipt{}, errors.Join(failure, ErrUncertain)
	case err != nil || failure.Status == results.Fail:
		return Receipt{}, failure
	}
	return Receipt{}, fault.Fail(results.ReasonRejected, "submit", failure.Message)
}

func unreadable(command, row string) error {
	return fault.Unknown(results.ReasonProtocol, "", command+" printed a row that cannot be read: "+plaintext.Quote(row))
}

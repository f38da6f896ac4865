package journey

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/httpclient"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// walker is a leg under way.
type walker struct {
	Leg
	variables results.Entries[string]
	web       *httpclient.Session
	// shell is nil until a step needs one, and after a step has ended it.
	shell        *shell
	watch        units.Stopwatch
	tests        []results.Result
	warning      string
	isCleaningUp bool
	// refused are the passwords that a server has refused. None is sent again, since that locks its account.
	refused []credential.Secret
}

func (l Leg) walk(ctx context.Context) Outcome {
	if err := l.makeFolder(); err != nil {
		return outcomeOf(fault.Unknown(results.ReasonAgent, "", "the journey has no folder: "+err.Error()))
	}
	w := &walker{Leg: l, variables: l.ownVariables(), web: httpclient.NewSession()}
	failure := fault.From(w.takeSteps(ctx))
	if failure != nil || !l.HandsOver {
		failure = w.cleanUp(failure)
		defer removeFolder(l.Folder)
	}
	outcome := Outcome{Result: results.Result{Phases: w.watch.Stop()}, Tests: w.tests}
	w.closeShell()
	outcome.Result.Seconds = units.Sum(outcome.Result.Phases)
	switch {
	case failure != nil:
		outcome.Result.Finding = failure.Finding
	case w.warning != "":
		outcome.Result.Finding = fault.Warn(results.ReasonProber, w.warning)
	default:
		outcome.Result.Finding = fault.Pass("")
	}
	if w.refused != nil {
		outcome.Result.Notes.Set(NoteRefused, "yes")
	}
	if l.HandsOver {
		outcome.Variables = w.variables
	}
	return outcome
}

// ownVariables has those that lead into the folder that was copied lead into the copy.
func (l Leg) ownVariables() []Variable {
	variables := slices.Clone(l.Variables)
	for i := range variables {
		if l.CopyOf != "" {
			variables[i].Value = strings.ReplaceAll(variables[i].Value, lastTwoOf(l.CopyOf), lastTwoOf(l.Folder))
		}
	}
	return variables
}

// lastTwoOf is the end of a job's path, which is the same on every node whatever links lead to it.
func lastTwoOf(path string) string {
	return filepath.Join(filepath.Base(filepath.Dir(path)), filepath.Base(path))
}

func (l Leg) makeFolder() error {
	err := os.MkdirAll(l.Folder, 0o700)
	if err == nil && l.CopyOf != "" {
		err = os.CopyFS(l.Folder, os.DirFS(l.CopyOf))
	}
	return err
}

// removeFolder also removes the folders that a program has left read-only, as those of a container's image are.
func removeFolder(folder string) {
	if os.RemoveAll(folder) == nil {
		return
	}
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(folder) // what is still there is tried again by a later journey
}

func (w *walker) withLimit(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if w.InJob {
		return process.WithRunTime(ctx, limit)
	}
	return context.WithTimeout(ctx, limit)
}

func (w *walker) takeSteps(ctx context.Context) error {
	ctx, cancel := w.withLimit(ctx, w.Limit)
	defer cancel()
	for _, step := range w.Steps {
		if err := w.take(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// cleanUp takes every step of the cleanup, whatever has happened, and returns the journey's first failure.
func (w *walker) cleanUp(first *fault.Error) *fault.Error {
	w.isCleaningUp = true
	ctx, cancel := w.withLimit(context.Background(), Overtime(w.Limit))
	defer cancel()
	var failedToo []string
	for _, step := range w.Cleanup {
		hasNothingToClean := first != nil && w.firstUnset(step) != ""
		if hasNothingToClean || slices.ContainsFunc(step.passwords(), w.isRefused) {
			continue
		}
		failure := fault.From(w.take(ctx, step))
		if first == nil {
			first = failure
		} else if failure != nil {
			failedToo = append(failedToo, step.Name)
		}
	}
	if failedToo != nil {
		first.Message += "; cleaning up failed too, at " + strings.Join(failedToo, ", ")
	}
	return first
}

func (w *walker) isRefused(password credential.Secret) bool {
	return slices.Contains(w.refused, password)
}

// take tries a step until it passes or its wait is over. Its error has the step's name, in its message and as its phase.
func (w *walker) take(ctx context.Context, step Step) error {
	const firstPause, longestPause = 200 * time.Millisecond, 5 * time.Second
	w.watch.Begin(step.Name)
	defer w.watch.Begin("")
	began := time.Now()
	failure := fault.From(w.try(ctx, step))
	for pause := firstPause; failure != nil && isWorthWaitingOut(failure); pause = min(pause+pause/2, longestPause) {
		left := step.Wait - time.Since(began)
		if left <= 0 || !process.Pause(ctx, min(pause, left)) {
			break
		}
		next := fault.From(w.try(ctx, step))
		if next == nil || ctx.Err() == nil { // a try that was cut short says less than the one before
			failure = next
		}
	}
	if failure == nil {
		return nil
	}
	if failure.Reason == results.ReasonAuth {
		w.refused = append(w.refused, step.passwords()...)
	}
	if failure.Phase != PhaseShell {
		failure.Phase = step.Name
		failure.Message = "the step " + step.Name + " failed: " + failure.Message
	}
	if step.Wait > 0 && isWorthWaitingOut(failure) {
		failure.Message += ", after waiting " + units.FormatWholeSeconds(time.Since(began))
	}
	return failure
}

// isWorthWaitingOut is false of a refused password, which would lock its account, and of a fault of our own.
func isWorthWaitingOut(failure *fault.Error) bool {
	return failure.Status == results.Fail && failure.Reason != results.ReasonAuth
}

func (w *walker) try(ctx context.Context, step Step) error {
	if name := w.firstUnset(step); name != "" {
		return fault.Fail(results.ReasonMismatch, "", "no earlier step has set "+name)
	}
	if step.HTTP != nil {
		return w.fetch(ctx, step)
	}
	return w.run(ctx, step)
}

// firstUnset names a placeholder that has no value, if there is one.
func (w *walker) firstUnset(step Step) string {
	names := step.Placeholders()
	at := slices.IndexFunc(names, func(name string) bool { return w.valueOf(name) == "" && name != httpclient.SecretName })
	if at < 0 {
		return ""
	}
	return names[at]
}

func (w *walker) valueOf(name string) string {
	value, _ := w.variables.Get(name)
	return value
}

func (w *walker) fetch(ctx context.Context, step Step) error {
	page, err := w.web.Fetch(ctx, *step.HTTP, w.valueOf, Longest(w.Limit))
	if page.Warning != "" {
		w.warning = page.Warning
	}
	if err != nil {
		failure := fault.From(err)
		failure.Message += w.web.Complaint(page)
		if failure.Reason == results.ReasonUntested && isOutOfTime(ctx) && step.HTTP.Renewal == nil {
			return w.outOfTime("")
		}
		return failure
	}
	body := string(page.Body)
	return w.judge(step, brought{all: body, main: body, what: "the page from " + page.Host, isCut: page.IsCut})
}

func isOutOfTime(ctx context.Context) bool {
	return errors.Is(context.Cause(ctx), context.DeadlineExceeded)
}

func (w *walker) outOfTime(said string) error {
	limit := "the journey's timeout of " + units.FormatDuration(w.Limit)
	if w.isCleaningUp {
		limit = "the " + units.FormatDuration(Overtime(w.Limit)) + " for cleaning up"
	}
	return fault.Fail(results.ReasonTimeout, "", "it had not ended within "+limit+said)
}

func (w *walker) run(ctx context.Context, step Step) error {
	commands, err := Harden(step.Run)
	if err != nil {
		return fault.Unknown(results.ReasonAgent, "", err.Error())
	}
	if w.shell == nil {
		w.watch.Begin(PhaseShell)
		err := w.openShell(ctx)
		w.watch.Begin(step.Name)
		if err != nil {
			return err
		}
	}
	if step.Report != "" {
		_ = os.Remove(w.reportPath(step)) // an old report must not stand for this run; there is usually none
	}
	output, isDone := w.shell.run(ctx, commands, &w.variables, runMode{isStrict: w.isCleaningUp, inSubshell: step.Wait > 0})
	seen := brought{all: output.Stdout + "\n" + output.Stderr, main: output.Stdout, what: "its output", isCut: w.shell.wasCut}
	seen.said = w.quote(output)
	failedAt := w.shell.failedAt
	if w.shell.hasEnded() {
		w.closeShell()
	}
	err = w.judgeEnd(ctx, output, isDone, failedAt)
	if step.Report != "" && ctx.Err() == nil {
		err = w.readReport(step, err)
	}
	if err != nil {
		return err
	}
	return w.judge(step, seen)
}

// judgeEnd passes only commands that have run to their end. An exit status of 0 is not enough.
func (w *walker) judgeEnd(ctx context.Context, output process.Output, isDone bool, failedAt string) error {
	const exitCannotExecute, exitNotFound, exitBrokenPipe = 126, 127, 141
	message := fmt.Sprintf("it ended with status %d%s", output.Code, w.quote(output))
	if failedAt != "" && output.Stderr == "" {
		message += ", at the command " + plaintext.Line(failedAt, 100)
	}
	if output.Code == exitBrokenPipe {
		message += "; that is a pipe whose reader left early, as head and grep -q do, so write to a file and read that"
	}
	switch {
	case isDone:
		return nil
	case isOutOfTime(ctx):
		output.Stderr = strings.TrimSuffix(output.Stderr, "Terminated\n") // the shell's word on our own signal
		return w.outOfTime(w.quote(output))
	case ctx.Err() != nil:
		return fault.Unknown(results.ReasonUntested, "", "it was stopped")
	case output.Code == 0:
		return fault.Fail(results.ReasonExit, "", "it left the shell before its end, by exit or exec"+w.quote(output))
	case w.OnProber && (output.Code == exitCannotExecute || output.Code == exitNotFound):
		return fault.Unknown(results.ReasonExit, "", message)
	}
	return fault.Fail(results.ReasonExit, "", message)
}

func (w *walker) openShell(ctx context.Context) error {
	shell, output, err := startShell(ctx, w.Folder, w.Setup)
	switch {
	case err == nil:
		w.shell = shell
		return nil
	case isOutOfTime(ctx) && !w.OnProber:
		return fault.Fail(results.ReasonTimeout, PhaseShell, "the login shell had not started in time"+w.quote(output))
	}
	return fault.Unknown(results.ReasonAgent, PhaseShell, "the login shell or the setup line failed: "+err.Error()+w.quote(output))
}

func (w *walker) closeShell() {
	if w.shell != nil {
		w.shell.close()
		w.shell = nil
	}
}

// quote gives a program's own words as the end of a message. Compilers and module systems give the cause first, and scripts last.
func (w *walker) quote(output process.Output) string {
	const head, tail = 260, 200
	for _, text := range []string{output.Stderr, output.Stdout} {
		text = w.web.Redact(text)
		if len(text) > 2*outputRead {
			text = text[:outputRead] + " " + text[len(text)-outputRead:]
		}
		words := []rune(plaintext.Line(text, len(text)))
		if len(words) > head+tail {
			words = slices.Concat(words[:head], []rune(" ... "), words[len(words)-tail:])
		}
		if len(words) > 0 {
			return `: "` + string(words) + `"`
		}
	}
	return ""
}

// outputRead is how much of each end of an output is looked at for a quote.
const outputRead = 2000

package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/credential"
	"hpcanary/internal/fault"
	"hpcanary/internal/process"
	"hpcanary/results"
)

var htcondorGate = Gate{
	Name: "htcondor", Open: func(door Door) Element { return htcondor{door} }, CheckArg: checkSubmitLine,
	Clients: []string{"condor_submit", "condor_q", "condor_status", "condor_transfer_data", "condor_rm", "condor_ping"},
}

type htcondor struct{ Door }

// describeForHTCondor has the CE remove, in the end, a job that we never came back for.
func describeForHTCondor(submission Submission) string {
	lines := append(slices.Clone(submission.Args),
		"universe = vanilla", "executable = "+scriptFile, "output = "+outputFile, "batch_name = "+submission.Name,
		"should_transfer_files = YES", "when_to_transfer_output = ON_EXIT", `transfer_output_files = ""`, "notification = Never",
		fmt.Sprint("+maxWallTime = ", int((submission.Walltime+time.Minute-1)/time.Minute)), "periodic_remove = time() - QDate > 7 * 86400")
	if submission.Agent != nil {
		lines = append(lines, "transfer_input_files = "+SentAgent)
	}
	if submission.Queue != "" {
		lines = append(lines, fmt.Sprintf("+queue = %q", submission.Queue))
	}
	return strings.Join(append(lines, "queue\n"), "\n")
}

func checkSubmitLine(arg string) error {
	match := regexp.MustCompile(`^(?i:\+|MY\.)?(\w+) *= *[^\r\n]*[^\s\\]$`).FindStringSubmatch(arg)
	if match == nil {
		return fmt.Errorf(`%q is not a line of a submit file; write each as an item of the list, as in "+maxMemory = 500"`, arg)
	}
	var why string
	switch name := strings.ToLower(match[1]); name {
	case "executable", "cmd", "arguments", "args", "universe", "input", "initialdir", "iwd", "transfer_input_files", "transfer_executable", "should_transfer_files":
		why = whyScript
	case "output", "out", "error", "log", "transfer_output_files", "transfer_output_remaps", "output_destination", "when_to_transfer_output":
		why = whyOutput
	case "batch_name", "jobbatchname":
		why = whyName
	case "hold", "noop_job":
		why = whyNoJob
	case "max_retries", "on_exit_remove", "periodic_release":
		why = whyRerun
	case "queue":
		why = "the check has the key queue for it"
	case "maxwalltime":
		why = "the check has the key walltime for it"
	default:
		return nil
	}
	return fmt.Errorf("remove %q: %s", arg, why)
}

// inFolder lends work the job's folder on this host, to which HTCondor also returns its output.
func (h htcondor) inFolder(name string, work func(folder string) error) error {
	folder := filepath.Join(h.Spool, filepath.Base(name))
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	return work(folder)
}

func writeInputs(folder string, submission Submission) error {
	err := os.WriteFile(filepath.Join(folder, scriptFile), []byte(submission.Script), 0o700)
	if err != nil || submission.Agent == nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(folder, SentAgent), os.O_CREATE|os.O_WRONLY, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, afresh(submission.Agent))
	return errors.Join(err, file.Close())
}

var htcondorReceipt = regexp.MustCompile(`(?m)^(\d+\.0) - \d+\.0\s*$`)

func (h htcondor) Submit(ctx context.Context, submission Submission) (receipt Receipt, err error) {
	err = h.inFolder(submission.Name, func(folder string) error {
		if err := writeInputs(folder, submission); err != nil {
			return err
		}
		output, err := h.run(ctx, process.Command{
			Path: "condor_submit", Args: []string{"-pool", h.Address, "-remote", h.Schedd, "-terse", "-"}, Dir: folder, Stdin: describeForHTCondor(submission),
		})
		if match := htcondorReceipt.FindStringSubmatch(output.Stdout); match != nil {
			receipt.ID = match[1]
		}
		if err == nil && output.Code == 0 {
			return nil
		}
		return h.failedSubmit(ctx, output, err)
	})
	return receipt, err
}

func (h htcondor) failedSubmit(ctx context.Context, output process.Output, err error) error {
	failure := h.diagnose(ctx, "condor_submit", output, err)
	switch {
	case failure.Reason != results.ReasonProtocol:
	case strings.Contains(output.Stderr, "MAX_JOBS_SUBMITTED"):
		failure = fault.Fail(results.ReasonClosed, "", failure.Message)
	default:
		failure = fault.Fail(results.ReasonRejected, "", failure.Message)
	}
	// A commit that fails may only have lost its answer, and files are spooled after it.
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || output.WasKilled() || htcondorReceipt.MatchString(output.Stdout) ||
		strings.Contains(output.Stderr, "Failed to commit") || strings.Contains(output.Stderr, "spool") {
		return errors.Join(failure, ErrUncertain)
	}
	return failure
}

// Output has to look for the file, since condor_transfer_data succeeds even for a job that is not there.
func (h htcondor) Output(ctx context.Context, job Job) (text string, err error) {
	const longest = 32 << 20
	if job.State != JobExited {
		return "", nil
	}
	err = h.inFolder(job.Name, func(folder string) error {
		if _, err := h.ask(ctx, "condor_transfer_data", "-name", h.Schedd, job.ID); err != nil {
			return err
		}
		file, err := os.Open(filepath.Join(folder, outputFile))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		defer file.Close()
		content, err := io.ReadAll(io.LimitReader(file, longest))
		text = string(content)
		return err
	})
	return text, err
}

// Cancel leaves the router to take back its own copy of a job.
func (h htcondor) Cancel(ctx context.Context, jobs []Job) error {
	output, err := h.run(ctx, process.Command{Path: "condor_rm", Args: append([]string{"-pool", h.Address, "-name", h.Schedd}, idsOf(jobs)...)})
	gone := regexp.MustCompile(`(?m)^Job \S+ (marked for removal|not found|already marked for removal)`).FindAllString(output.Stdout+"\n"+output.Stderr, -1)
	if err == nil && (output.Code == 0 || len(gone) >= len(jobs)) {
		return nil
	}
	return h.diagnose(ctx, "condor_rm", output, err)
}

// run shuts out this host's own HTCondor settings, and every way to log in but the token.
func (h htcondor) run(ctx context.Context, command process.Command) (process.Output, error) {
	if _, err := h.Credential.Current(); err != nil {
		return process.Output{}, err
	}
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name := strings.ToUpper(variable)
		return strings.HasPrefix(name, "_CONDOR_") || strings.HasPrefix(name, "BEARER_TOKEN") || strings.HasPrefix(name, "X509_USER_")
	})
	command.Env = append(command.Env, "LC_ALL=C", "CONDOR_CONFIG=ONLY_ENV", "BEARER_TOKEN_FILE="+h.Credential.Token,
		"_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=SCITOKENS", "_CONDOR_BOOTSTRAP_SSL_SERVER_TRUST_PROMPT_USER=false")
	if info, err := os.Stat(h.CA); h.CA != "" && err != nil {
		return process.Output{}, fmt.Errorf("cannot read the authorities: %w", err)
	} else if h.CA != "" && !info.IsDir() {
		command.Env = append(command.Env, "_CONDOR_AUTH_SSL_CLIENT_CAFILE="+h.CA)
	} else {
		command.Env = append(command.Env, "_CONDOR_AUTH_SSL_CLIENT_CADIR="+cmp.Or(h.CA, credential.GridFolder))
	}
	command.Path = filepath.Join(h.Tools, command.Path)
	return h.Run(ctx, command)
}

func (h htcondor) ask(ctx context.Context, name string, args ...string) (string, error) {
	output, err := h.run(ctx, process.Command{Path: name, Args: append([]string{"-pool", h.Address}, args...)})
	if err != nil || output.Code != 0 {
		return "", h.diagnose(ctx, name, output, err)
	}
	return output.Stdout, nil
}

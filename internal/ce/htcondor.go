package ce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/process"
)

var htcondorKind = Kind{
	Name:     "htcondor",
	Open:     func(connection Connection) Element { return htcondor{Connection: connection} },
	CheckArg: checkSubmitLine,
	Clients:  []string{"condor_submit", "condor_q", "condor_status", "condor_transfer_data", "condor_rm", "condor_ping"},
	Product:  "HTCondor",
}

// htcondor reaches an HTCondor-CE through HTCondor's own client programs.
type htcondor struct{ Connection }

var htcondorReceipt = regexp.MustCompile(`(?m)^(\d+\.0) - \d+\.0\s*$`)

func (h htcondor) Submit(ctx context.Context, submission batch.Submission) (batch.Receipt, error) {
	var receipt batch.Receipt
	err := h.inFolder(ctx, submission.Name, func(folder string) error {
		if err := writeInputs(folder, submission); err != nil {
			return err
		}
		output, err := h.run(ctx, process.Command{
			Path:  "condor_submit",
			Args:  []string{"-pool", h.Address, "-remote", h.Schedd, "-terse", "-"},
			Dir:   folder,
			Stdin: describeForHTCondor(submission),
		})
		if match := htcondorReceipt.FindStringSubmatch(output.Stdout); match != nil {
			receipt.ID = match[1]
		}
		if err == nil && output.Code == 0 {
			return nil
		}
		return h.diagnoseSubmit(ctx, output, err)
	})
	return receipt, err
}

func (h htcondor) Output(ctx context.Context, job batch.Job) (string, error) {
	if job.State != batch.JobExited {
		return "", nil
	}
	var text string
	err := h.inFolder(ctx, job.Name, func(folder string) error {
		_, err := h.query(ctx, "condor_transfer_data", "-name", h.Schedd, job.ID)
		if err != nil {
			return err
		}
		text, err = readOutput(folder)
		return err
	})
	return text, err
}

// readOutput takes a missing file as no output, since condor_transfer_data succeeds even for a job that is not there.
func readOutput(folder string) (string, error) {
	file, err := os.Open(filepath.Join(folder, outputFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, longestAnswer+1))
	if len(content) > longestAnswer {
		return "", tooLongError("the job's output")
	}
	return string(content), err
}

var htcondorRemoved = regexp.MustCompile(`(?m)^Job \S+ (marked for removal|not found|already marked for removal)`)

// Cancel removes only the jobs that we submitted. The CE's job router then removes its own copies.
func (h htcondor) Cancel(ctx context.Context, jobs []batch.Job) error {
	args := append([]string{"-pool", h.Address, "-name", h.Schedd}, batch.JobIDs(jobs)...)
	output, err := h.run(ctx, process.Command{Path: "condor_rm", Args: args})
	gone := htcondorRemoved.FindAllString(output.Stdout+"\n"+output.Stderr, -1)
	if err == nil && (output.Code == 0 || len(gone) >= len(jobs)) {
		return nil
	}
	return h.diagnose(ctx, "condor_rm", output, err)
}

// hostSetting matches the variables by which this host would configure the clients.
var hostSetting = regexp.MustCompile(`^(?i:_?CONDOR_|BEARER_TOKEN|X509_USER_)`)

// run runs a client without this host's own HTCondor settings, and with no way to log in but the token.
func (h htcondor) run(ctx context.Context, command process.Command) (process.Output, error) {
	if _, err := h.Credential.Current(); err != nil {
		return process.Output{}, err
	}
	trust, err := h.trustSettings()
	if err != nil {
		return process.Output{}, err
	}
	inherited := slices.DeleteFunc(os.Environ(), hostSetting.MatchString)
	ours := []string{
		"LC_ALL=C",
		"BEARER_TOKEN_FILE=" + h.Credential.Token,
		"_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=SCITOKENS",
		"_CONDOR_SEC_SCITOKENS_CACHE=",                // without this, the clients make /log/cache
		"CONDOR_CONFIG=/bin/echo USER_CONFIG_FILE= |", // ONLY_ENV would still read ~/.condor/user_config
	}
	if os.Geteuid() == 0 {
		ours = append(ours, "CONDOR_IDS=0.0") // without this, condor_transfer_data needs an account named condor
	}
	command.Env = slices.Concat(inherited, trust, command.Env, ours)
	command.Path = filepath.Join(h.Tools, command.Path)
	return h.Run(ctx, command)
}

// trustSettings make the configured authorities the only judges of a certificate. The clients would
// otherwise write to ~/.condor/known_hosts, believe what it holds, and add the system's authorities.
func (h htcondor) trustSettings() ([]string, error) {
	settings := []string{
		"_CONDOR_SEC_KNOWN_HOSTS=" + os.DevNull,
		"_CONDOR_BOOTSTRAP_SSL_SERVER_TRUST_PROMPT_USER=false",
	}
	if h.CA == "" {
		return append(settings, "_CONDOR_AUTH_SSL_CLIENT_CADIR="+credential.GridFolder), nil
	}
	info, err := os.Stat(h.CA)
	if err != nil {
		return nil, fmt.Errorf("cannot read the authorities: %w", err)
	}
	key := "_CONDOR_AUTH_SSL_CLIENT_CAFILE="
	if info.IsDir() {
		key = "_CONDOR_AUTH_SSL_CLIENT_CADIR="
	}
	return append(settings, key+h.CA, "_CONDOR_AUTH_SSL_CLIENT_USE_DEFAULT_CAS=false"), nil
}

// query runs a client against the CE and returns what it printed. Any status but 0 is an error.
func (h htcondor) query(ctx context.Context, name string, args ...string) (string, error) {
	args = append([]string{"-pool", h.Address}, args...)
	output, err := h.run(ctx, process.Command{Path: name, Args: args})
	if err != nil || output.Code != 0 {
		return "", h.diagnose(ctx, name, output, err)
	}
	if output.Truncated || len(output.Stdout) > longestAnswer {
		return "", tooLongError(name + "'s answer")
	}
	return output.Stdout, nil
}

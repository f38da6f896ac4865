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
	Name: "htcondor", Open: func(door Connection) Element { return htcondor{door} }, CheckArg: checkSubmitLine,
	Clients: []string{"condor_submit", "condor_q", "condor_status", "condor_transfer_data", "condor_rm", "condor_ping"},
	Product: "HTCondor",
}

type htcondor struct{ Connection }

var htcondorReceipt = regexp.MustCompile(`(?m)^(\d+\.0) - \d+\.0\s*$`)

func (h htcondor) Submit(ctx context.Context, submission batch.Submission) (receipt batch.Receipt, err error) {
	err = h.inFolder(ctx, submission.Name, func(folder string) error {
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

// Output has to look for the file, since condor_transfer_data succeeds even for a job that is not there.
func (h htcondor) Output(ctx context.Context, job batch.Job) (text string, err error) {
	if job.State != batch.JobExited {
		return "", nil
	}
	err = h.inFolder(ctx, job.Name, func(folder string) error {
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
		content, err := io.ReadAll(io.LimitReader(file, longestAnswer+1))
		if len(content) > longestAnswer {
			return tooLong("the job's output")
		}
		text = string(content)
		return err
	})
	return text, err
}

var htcondorRemoved = regexp.MustCompile(`(?m)^Job \S+ (marked for removal|not found|already marked for removal)`)

// Cancel leaves the router to take back its own copy of a job.
func (h htcondor) Cancel(ctx context.Context, jobs []batch.Job) error {
	output, err := h.run(ctx, process.Command{Path: "condor_rm", Args: append([]string{"-pool", h.Address, "-name", h.Schedd}, batch.JobIDs(jobs)...)})
	gone := htcondorRemoved.FindAllString(output.Stdout+"\n"+output.Stderr, -1)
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
	trust, err := h.trustSettings()
	if err != nil {
		return process.Output{}, err
	}
	inherited := slices.DeleteFunc(os.Environ(), hostSetting.MatchString)
	command.Env = slices.Concat(inherited, trust, command.Env, []string{
		"LC_ALL=C", "BEARER_TOKEN_FILE=" + h.Credential.Token, "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=SCITOKENS",
		"_CONDOR_SEC_SCITOKENS_CACHE=",                // or the clients make /log/cache
		"CONDOR_CONFIG=/bin/echo USER_CONFIG_FILE= |", // ONLY_ENV would still read ~/.condor/user_config
	})
	if os.Geteuid() == 0 { // or condor_transfer_data needs an account named condor
		command.Env = append(command.Env, "CONDOR_IDS=0.0")
	}
	command.Path = filepath.Join(h.Tools, command.Path)
	return h.Run(ctx, command)
}

var hostSetting = regexp.MustCompile(`^(?i:_?CONDOR_|BEARER_TOKEN|X509_USER_)`)

// trustSettings leave ca as the only judge of a certificate. The clients would otherwise write
// to ~/.condor/known_hosts, believe what it holds, and add the system's authorities.
func (h htcondor) trustSettings() ([]string, error) {
	settings := []string{"_CONDOR_SEC_KNOWN_HOSTS=" + os.DevNull, "_CONDOR_BOOTSTRAP_SSL_SERVER_TRUST_PROMPT_USER=false"}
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

func (h htcondor) ask(ctx context.Context, name string, args ...string) (string, error) {
	output, err := h.run(ctx, process.Command{Path: name, Args: append([]string{"-pool", h.Address}, args...)})
	if err != nil || output.Code != 0 {
		return "", h.diagnose(ctx, name, output, err)
	}
	if output.Truncated || len(output.Stdout) > longestAnswer {
		return "", tooLong(name + "'s answer")
	}
	return output.Stdout, nil
}

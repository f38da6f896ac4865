package batch

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

var (
	sbatchLongReceipt     = regexp.MustCompile(`(?m)^Submitted batch job (\d+)(?: on cluster ([\w.-]+))?\s*$`)
	sbatchParsableReceipt = regexp.MustCompile(`(?m)^(\d+)(?:;([\w.-]+))?\s*$`)

	reservationDenied  = regexp.MustCompile(`Access denied to requested reservation`)
	reservationUnknown = regexp.MustCompile(`Requested reservation is invalid`)
)

// Submit gives sbatch the script on its standard input. If a site's wrapper turns that away, it does as most users do.
func (s slurm) Submit(ctx context.Context, submission Submission) (Receipt, error) {
	args := slices.Concat(s.placementArgs(submission), []string{"--parsable"}, canaryArgs(submission))
	receipt, said, err := s.sbatch(ctx, submission, process.Command{Path: "sbatch", Args: args, Stdin: submission.Script})
	if isRefusal(err) && !sbatchOwnWords.MatchString(said) {
		command, writeErr := s.writePlainScript(submission)
		if writeErr == nil {
			receipt, said, err = s.sbatch(ctx, submission, command)
		}
	}
	if isRefusal(err) && s.mayClear(ctx, said, submission.Args) {
		return Receipt{}, queueFull(err)
	}
	return receipt, err
}

// sbatch also returns what the command printed on its standard error.
func (s slurm) sbatch(ctx context.Context, submission Submission, command process.Command) (_ Receipt, said string, err error) {
	sbatch := s.client
	sbatch.symptoms = slices.Concat(s.reservationSymptoms(submission.Reservation), s.symptoms)
	sbatch.verdict = sbatchVerdict
	sbatch.Run = func(ctx context.Context, calls int, command process.Command) (process.Output, error) {
		output, err := s.Run(ctx, calls, command)
		said = output.Stderr
		return output, err
	}
	receipt, err := sbatch.submit(ctx, command, sbatchLongReceipt, sbatchParsableReceipt)
	return receipt, said, err
}

// isRefusal reports whether a submit was turned down, and surely left no job.
func isRefusal(err error) bool {
	return err != nil && !errors.Is(err, ErrUncertain) && fault.From(err).Reason == results.ReasonRejected
}

// queueFull turns a refusal into the warning for a limit on the number of jobs, which clears as other jobs end.
func queueFull(refusal error) error {
	full := fault.From(refusal)
	full.Status = results.Warn
	full.Reason = results.ReasonBusy
	return full
}

// writePlainScript leaves on the command line only what the config says, and puts the rest into the script's own header.
func (s slurm) writePlainScript(submission Submission) (process.Command, error) {
	firstLine, body, _ := strings.Cut(submission.Script, "\n")
	header := firstLine + "\n"
	for _, arg := range canaryArgs(submission) {
		header += "#SBATCH " + arg + "\n"
	}
	folder := filepath.Join(s.Workdir, submission.Name)
	path := filepath.Join(folder, "job.sh")
	err := os.WriteFile(path, []byte(header+body), 0o600)
	args := s.placementArgs(submission)[1:] // the folder is chosen by starting in it
	return process.Command{Path: "sbatch", Args: append(args, path), Dir: s.Workdir}, err
}

// reservationSymptoms add the fix to a refusal that is about the job's reservation.
func (s slurm) reservationSymptoms(reservation string) []symptom {
	user := cmp.Or(s.User, strconv.Itoa(os.Getuid()))
	fix := "scontrol update ReservationName=" + reservation + " Users+=" + user
	return []symptom{
		{
			pattern: reservationDenied,
			reason:  results.ReasonRejected,
			meaning: "the reservation " + reservation + " does not admit this account (as root, run: " + fix + ")",
		},
		{
			pattern: reservationUnknown,
			reason:  results.ReasonRejected,
			meaning: "there is no reservation " + reservation + " (see scontrol show reservation)",
		},
	}
}

// Cancel goes by name for a job that could not be listed, since its id may since have been given to another.
func (s slurm) Cancel(ctx context.Context, jobs []Job) error {
	isUnlisted := func(job Job) bool { return job.State == "" }
	if !slices.ContainsFunc(jobs, isUnlisted) {
		_, err := s.query(ctx, len(jobs), "scancel", JobIDs(jobs)...)
		return err
	}
	for _, job := range jobs {
		_, err := s.query(ctx, 2, "scancel", "--name="+job.Name, "--user="+strconv.Itoa(os.Getuid()))
		if err != nil {
			return err
		}
	}
	return nil
}

package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

type verification struct {
	HasSameReports bool           `json:"reports_match"`
	Intact         bool           `json:"intact"`
	Digest         string         `json:"digest,omitempty"`
	Error          string         `json:"error,omitempty"`
	Status         results.Status `json:"status,omitempty"`
	Clauses        []trial.Clause `json:"clauses,omitempty"`
}

func acceptVerifyCommand() *cobra.Command {
	var format format
	var digest string
	var limit int64
	command := &cobra.Command{
		Use:     "verify FILE",
		Short:   "Compute a bundle's verdict again, offline and without a config",
		Example: "  hpcanary accept verify hawk.tar.gz\n  hpcanary accept verify hawk.tar.gz --format html > report.html",
		Long: `Check a bundle's digests, and compute its verdict again from its raw results.
The exit status is 0 if it is intact and gives the same figures, whatever the trial's
verdict, and 2 if it is refused. Only --digest shows that it was not made afresh.`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("verify takes one bundle, as in hpcanary accept verify hawk.tar.gz")
			}
			return verify(args[0], digest, limit, format)
		},
	}
	parsedFlag(command, &digest, "digest", "SHA256", "", func(text string) (string, error) {
		return yamlfile.Matching(regexp.MustCompile(`^[0-9a-f]{64}$`), "a digest of 64 hexadecimal digits")(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:"))
	}, "the digest that was handed over")
	parsedFlag(command, &limit, "max-size", "SIZE", "2GiB", func(text string) (int64, error) {
		size, err := units.Parse(text, units.Bytes)
		return int64(min(max(size, 0), 1<<50)), err
	}, "refuse a bundle that unpacks to more")
	parsedFlag(command, &format, "format", "text|json|html", "text", yamlfile.OneOf(formatText, formatJSON, formatHTML), "how to print; html is the report, made again")
	return command
}

func verify(path, wanted string, limit int64, format format) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w; name a bundle that accept report wrote", err)
	}
	defer file.Close()
	verdict, digest, err := trial.Verify(file, wanted, limit, web.WriteTrialHTML)
	if err != nil && !errors.Is(err, trial.ErrRefused) {
		return err
	}
	found := verification{Intact: true, Digest: digest, Status: verdict.Status, Clauses: verdict.Clauses, HasSameReports: verdict.HasSameReports}
	status := results.Pass
	if err != nil {
		found = verification{Digest: digest, Error: err.Error()}
		status = results.Fail
		fmt.Fprintln(os.Stderr, "hpcanary:", err)
	}
	switch {
	case format == formatJSON:
		if err := output.WriteJSON(os.Stdout, found); err != nil {
			return err
		}
	case found.Intact && format == formatHTML:
		return web.WriteTrialHTML(os.Stdout, verdict.Verdict)
	case found.Intact:
		output.PrintTrial(stdoutScreen(), verdict.Verdict)
		if verdict.HasSameReports {
			fmt.Printf("\nThe bundle is intact, and its evidence gives these figures again. Its digest:\n%s\n", digest)
		} else {
			fmt.Printf("\nIts evidence gives these figures again, but its report.html and report.json are NOT VERIFIED:\n"+
				"they say that another version wrote them. Sign the report from --format html. Its digest:\n%s\n", digest)
		}
		if wanted == "" {
			fmt.Println("Hold that against the one that was handed over, or give it as --digest.")
		}
	}
	return exitStatus(status)
}

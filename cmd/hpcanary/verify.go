package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hpcanary/internal/lib/signature"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

type verifyOptions struct {
	// digest is the one that was handed over, if it is given.
	digest  string
	maxSize int64
	format  format
	// allowedSigners is a path.
	allowedSigners string
	termsBy        []string
}

// verification is the JSON of accept verify.
type verification struct {
	HasSameReports bool              `json:"reports_match"`
	Intact         bool              `json:"intact"`
	Digest         string            `json:"digest,omitempty"`
	Error          string            `json:"error,omitempty"`
	Status         results.Status    `json:"status,omitempty"`
	Clauses        []trial.Clause    `json:"clauses,omitempty"`
	Signatures     []trial.Signature `json:"signatures,omitempty"`
}

func acceptVerifyCommand() *cobra.Command {
	var options verifyOptions
	command := &cobra.Command{
		Use:     "verify FILE",
		Short:   "Compute a bundle's verdict again, offline and without a config",
		Example: "  hpcanary accept verify hawk.tar.gz\n  hpcanary accept verify hawk.tar.gz --format html > report.html",
		Long: `Check a bundle's digests, and compute its verdict again from its raw results.
The exit status is 0 if it is intact and gives the same figures, whatever the trial's
verdict, and 2 if it is refused. Only --digest, or a signature of one of the
--allowed-signers, shows that it was not made afresh.`,
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("allowed-signers") && options.allowedSigners == "" {
				return errors.New("--allowed-signers is empty; name the file")
			}
			if command.Flags().Changed("terms-signed-by") && (len(options.termsBy) == 0 || slices.Contains(options.termsBy, "")) {
				return errors.New("--terms-signed-by has an empty name; give one from the allowed signers")
			}
			if len(args) != 1 {
				return errors.New("verify takes one bundle, as in hpcanary accept verify hawk.tar.gz")
			}
			return verify(args[0], options)
		},
	}
	parsedFlag(command, &options.digest, parseDigest, "digest", "",
		"SHA256", "the digest that was handed over")
	command.Flags().StringVar(&options.allowedSigners, "allowed-signers", "", "whose signatures count: a `FILE` as for ssh-keygen -Y")
	command.Flags().StringSliceVar(&options.termsBy, "terms-signed-by", nil, "refuse it unless each `NAME` has signed its terms")
	parsedFlag(command, &options.maxSize, parseSize, "max-size", "2GiB",
		"SIZE", "refuse a bundle that unpacks to more")
	parsedFlag(command, &options.format, yamlfile.OneOf(formatText, formatJSON, formatHTML), "format", "text",
		"text|json|html", "how to print; html is the report, made again")
	return command
}

func parseDigest(text string) (string, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	text = strings.TrimPrefix(text, "sha256:")
	parse := yamlfile.Matching(regexp.MustCompile(`^[0-9a-f]{64}$`), "a digest of 64 hexadecimal digits")
	return parse(text)
}

func parseSize(text string) (int64, error) {
	const largest = 1 << 50
	size, err := units.Parse(text, units.Bytes)
	return int64(min(max(size, 0), largest)), err
}

func verify(path string, options verifyOptions) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w; name a bundle that accept report wrote", err)
	}
	defer file.Close()
	signing, err := options.signing(path)
	if err != nil {
		return err
	}
	verified, digest, err := trial.Verify(file, options.digest, signing, options.maxSize, web.WriteTrialHTML)
	if errors.Is(err, trial.ErrRefused) {
		return showRefusal(err, digest, options.format)
	}
	if err != nil {
		return err
	}
	if options.format == formatHTML {
		return web.WriteTrialHTML(os.Stdout, verified.Verdict)
	}
	found := verification{
		HasSameReports: verified.HasSameReports,
		Intact:         true,
		Digest:         digest,
		Status:         verified.Status,
		Clauses:        verified.Clauses,
		Signatures:     verified.Signatures,
	}
	err = printDocument(options.format, found, func(screen output.Screen) {
		output.PrintTrial(screen, verified.Verdict)
		if verified.HasSameReports {
			fmt.Printf("\nThe bundle is intact, and its evidence gives these figures again. Its digest:\n%s\n", digest)
		} else {
			fmt.Printf("\nIts evidence gives these figures again, but its report.html and report.json are NOT VERIFIED:\n"+
				"they say that another version wrote them. Sign the report from --format html. Its digest:\n%s\n", digest)
		}
		if options.digest == "" && signing.Allowed == nil {
			fmt.Println("Hold that against the one that was handed over, or give it as --digest.")
		}
		printSignatures(verified.Signatures, signing.Allowed != nil)
	})
	if err != nil {
		return err
	}
	return exitStatus(results.Pass)
}

func (o verifyOptions) signing(bundle string) (signing trial.Signing, err error) {
	signing.TermsBy = o.termsBy
	switch {
	case o.allowedSigners != "":
		signing.Allowed, err = signature.ReadAllowed(o.allowedSigners)
	case len(o.termsBy) > 0:
		err = errors.New("--terms-signed-by needs --allowed-signers, which says whose key is whose")
	}
	if err == nil {
		signing.OfBundle, err = signature.Beside(bundle)
	}
	return signing, err
}

func printSignatures(signatures []trial.Signature, hasNames bool) {
	for _, one := range signatures {
		fmt.Println(one.Describe())
	}
	hasSignedTerms := slices.ContainsFunc(signatures, func(one trial.Signature) bool { return one.Of == trial.SignedTerms })
	if hasNames && !hasSignedTerms {
		fmt.Println("Nobody has signed the terms.")
	} else if !hasNames && len(signatures) > 0 {
		fmt.Println("Anyone can make a key. To learn whose these are, give --allowed-signers.")
	}
}

// showRefusal says why a bundle is refused, and returns the status to exit with.
func showRefusal(why error, digest string, format format) error {
	fmt.Fprintln(os.Stderr, "hpcanary:", why)
	if format == formatJSON {
		if err := output.WriteJSON(os.Stdout, verification{Digest: digest, Error: why.Error()}); err != nil {
			return err
		}
	}
	return exitStatus(results.Fail)
}

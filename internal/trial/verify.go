package trial

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// ErrRefused marks an error that is the bundle's fault, and not this machine's.
var ErrRefused = errors.New("the bundle is refused")

func refuse(why string) error { return fmt.Errorf("%w: %s", ErrRefused, why) }

// unpacked is a bundle in memory.
type unpacked struct {
	// files are by name. The results are not kept as text, but in batch.
	files map[string][]byte
	// sums are the files' SHA-256 as they were read, by name.
	sums  map[string][]byte
	batch *store.Batch
	// badLines says why the results could not be read.
	badLines error
}

// Verified is a bundle's verdict, computed again.
type Verified struct {
	Verdict
	// HasSameReports is false if another version wrote the bundle's reports in another form. The digest then vouches for them.
	HasSameReports bool
	Signatures     []Signature
}

// Verify reads a bundle of at most limit bytes unpacked, and computes its verdict again. It writes
// none of the bundle's files anywhere. Wanted, if not empty, is the digest that was handed over.
func Verify(
	bundle io.ReadSeeker, wanted string, signing Signing, limit int64, render Render,
) (verified Verified, digest string, err error) {
	whole := sha256.New()
	size, err := io.Copy(whole, io.LimitReader(bundle, limit+1))
	if err != nil {
		return verified, "", err
	}
	if size > limit {
		return verified, "", tooLarge("the file", limit)
	}
	digest = fmt.Sprintf("%x", whole.Sum(nil))
	if wanted != "" && wanted != digest {
		why := "its digest is " + digest + ", and not the one that was handed over; it is another bundle, or has been changed"
		return verified, digest, refuse(why)
	}
	if _, err := bundle.Seek(0, io.SeekStart); err != nil {
		return verified, digest, err
	}
	u, err := unpack(bundle, limit)
	if err != nil {
		return verified, digest, err
	}
	verified, err = u.verify(render)
	if err == nil {
		verified.Signatures, err = signing.Check(bundle, verified.Trial, wanted != "")
	}
	isVouchedFor := wanted != "" || signing.Allowed != nil
	if err == nil && !verified.HasSameReports && !isVouchedFor {
		err = refuse("its evidence gives its figures, but not its reports. They have been changed, or another version wrote them; " +
			"give --digest, or verify it with that version")
	}
	return verified, digest, err
}

func (u *unpacked) verify(render Render) (verified Verified, err error) {
	if err := u.checkSums(); err != nil {
		return verified, err
	}
	claimed, err := u.readClaim()
	if err != nil {
		return verified, err
	}
	verified.Verdict, err = recompute(u.batch, claimed.Trial, claimed.AsOf)
	if err != nil {
		return verified, err
	}
	if err := claimed.holdAgainst(verified.Verdict); err != nil {
		return verified, err
	}
	asWritten := verified.Verdict
	if versionName.MatchString(claimed.Figures.Version) {
		asWritten.Figures.Version = claimed.Figures.Version
	}
	verified.HasSameReports, err = u.hasReportsOf(asWritten, render)
	isOfThisVersion := claimed.Figures.Version == version.String()
	if err == nil && isOfThisVersion && !verified.HasSameReports {
		err = refuse("its evidence does not give the report that it holds")
	}
	return verified, err
}

var versionName = regexp.MustCompile(`^[\w.+~-]{1,64}$`)

func tooLarge(what string, limit int64) error {
	return refuse(what + " is larger than " + units.Format(float64(limit), units.Bytes) + "; if you expect that, raise --max-size")
}

func damaged(err error) error {
	return refuse("it is damaged, or is no bundle (" + err.Error() + "); ask for it again")
}

func unpack(bundle io.Reader, limit int64) (*unpacked, error) {
	const forHeaders = 1 << 20
	zipped, err := gzip.NewReader(bundle)
	if err != nil {
		return nil, damaged(err)
	}
	content := io.LimitReader(zipped, limit+forHeaders)
	archive := tar.NewReader(content)
	u := &unpacked{files: map[string][]byte{}, sums: map[string][]byte{}}
	left := limit
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, damaged(err)
		}
		name := path.Clean(header.Name)
		isRepeated := u.sums[name] != nil
		isPart := header.Typeflag == tar.TypeReg && slices.Contains(bundleFiles, name)
		left -= header.Size
		switch {
		case name == "." && header.Typeflag == tar.TypeDir:
			continue
		case isRepeated || !isPart:
			return nil, refuse("it holds " + plaintext.Quote(header.Name) + ", which is no part of a bundle, or is there twice")
		case left < 0:
			return nil, tooLarge("what it holds", limit)
		case name != resultsFile && header.Size > limit/8:
			return nil, tooLarge(name, limit/8)
		}
		if err := u.readFile(name, archive); err != nil {
			return nil, damaged(err)
		}
	}
	if _, err := io.Copy(io.Discard, content); err != nil { // gzip's own sum is at the end
		return nil, damaged(err)
	}
	return u, nil
}

func (u *unpacked) readFile(name string, file io.Reader) (err error) {
	sum := sha256.New()
	file = io.TeeReader(file, sum)
	if name == resultsFile {
		u.batch, u.badLines = store.ReadExport(file, name, "unnamed")
		_, err = io.Copy(io.Discard, file) // the sum is of all of it, even after a bad line
	} else {
		u.files[name], err = io.ReadAll(file)
	}
	u.sums[name] = sum.Sum(nil)
	return err
}

func (u *unpacked) checkSums() error {
	listed := strings.Split(string(u.files[sumsFile]), "\n")
	for _, name := range bundleFiles {
		if u.sums[name] == nil {
			return refuse("it lacks " + name)
		}
		line := fmt.Sprintf("%x  %s", u.sums[name], name)
		if name != sumsFile && !slices.Contains(listed, line) {
			return refuse(name + " has been changed: it does not have the digest that " + sumsFile + " gives")
		}
	}
	if u.badLines != nil {
		return refuse(u.badLines.Error())
	}
	return nil
}

// claim is the part of a verdict that every version must compute alike.
type claim struct {
	Status  results.Status `json:"status"`
	Clauses []Clause       `json:"clauses"`
	AsOf    time.Time      `json:"as_of"`
	Trial   store.Trial    `json:"trial"`
	Figures struct {
		Version string `json:"version"`
	} `json:"availability"`
}

// readClaim reads the bundle's own verdict, and makes sure that it is about the bundle's terms.
func (u *unpacked) readClaim() (claimed claim, err error) {
	err = json.Unmarshal(u.files[verdictFile], &claimed)
	err = errors.Join(err, store.CheckTrial(claimed.Trial, claimed.AsOf))
	if err != nil {
		return claimed, refuse(verdictFile + " cannot be read: " + plaintext.Line(err.Error(), 300))
	}
	terms := u.files[termsFile]
	frozen := claimed.Trial.Current()
	if frozen.Terms != string(terms) || frozen.TermsDigest != digestOf(terms) {
		return claimed, refuse(termsFile + " is not the terms that the trial froze")
	}
	if _, err := termsOf(claimed.Trial); err != nil {
		return claimed, refuse("its terms cannot be read; a newer hpcanary may: " + plaintext.Line(err.Error(), 300))
	}
	return claimed, nil
}

// holdAgainst refuses a claim that differs from the verdict which the evidence gives.
func (c claim) holdAgainst(verdict Verdict) error {
	if verdict.Status != c.Status || len(verdict.Clauses) != len(c.Clauses) {
		return refuse(fmt.Sprintf("its report says %s, and its evidence gives %s", plaintext.Quote(string(c.Status)), verdict.Status))
	}
	for i, clause := range verdict.Clauses {
		said := c.Clauses[i]
		isSameTerm := said.Kind == clause.Kind && said.Subject == clause.Subject && said.Target == clause.Target
		isSameOutcome := said.Status == clause.Status && isAlike(said.Figure, clause.Figure)
		if !isSameTerm || !isSameOutcome {
			return refuse(fmt.Sprintf("its evidence gives another figure for %s of %s than its report does", clause.Kind, clause.Subject))
		}
	}
	return nil
}

// laterKeys matches the keys that the first release's report.json lacks.
var laterKeys = regexp.MustCompile(
	`(?m)^ *"(?:severity|degraded_seconds|blocked_seconds)": .*,\n|^( *"state": "\w+",\n) *"targets": \[\],\n`,
)

// hasReportsOf reports whether the bundle's two reports are, byte for byte, those of the verdict.
func (u *unpacked) hasReportsOf(verdict Verdict, render Render) (bool, error) {
	asJSON, page, err := reportsOf(verdict, render)
	if verdict.Figures.Rules.AreFirstEdition() && !bytes.Equal(asJSON, u.files[verdictFile]) {
		asJSON = laterKeys.ReplaceAll(asJSON, []byte("$1"))
	}
	return bytes.Equal(asJSON, u.files[verdictFile]) && bytes.Equal(page, u.files[pageFile]), err
}

// isAlike allows for the last bits, in which processors differ.
func isAlike(a, b *float64) bool {
	if a == nil || b == nil {
		return a == b
	}
	return math.Abs(*a-*b) <= 1e-13*math.Abs(*a)
}

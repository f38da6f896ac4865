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

// ErrRefused marks a bundle that is at fault, and not this host.
var ErrRefused = errors.New("the bundle is refused")

func refuse(why string) error { return fmt.Errorf("%w: %s", ErrRefused, why) }

// unpacked is a bundle in memory, with its results compressed.
type unpacked struct {
	files map[string][]byte
	// sums are lines of sha256sum.
	sums     []string
	batch    *store.Batch
	badLines error
}

// Verified is a bundle's verdict, computed again.
type Verified struct {
	Verdict
	// HasSameReports is false for reports that another version may have worded and drawn differently.
	HasSameReports bool
}

// Verify reads a bundle of at most limit bytes unpacked, and computes its verdict again. It writes
// none of the bundle's files anywhere. Wanted, if not empty, is the digest that was handed over.
func Verify(bundle io.ReadSeeker, wanted string, limit int64, render Render) (verdict Verified, digest string, err error) {
	whole := sha256.New()
	if size, err := io.Copy(whole, io.LimitReader(bundle, limit+1)); err != nil {
		return verdict, "", err
	} else if size > limit {
		return verdict, "", tooLarge("the file", limit)
	}
	digest = fmt.Sprintf("%x", whole.Sum(nil))
	if wanted != "" && wanted != digest {
		return verdict, digest, refuse("its digest is " + digest + ", and not the one that was handed over; it is another bundle, or has been changed")
	}
	if _, err := bundle.Seek(0, io.SeekStart); err != nil {
		return verdict, digest, err
	}
	var writer string
	u, err := unpack(bundle, limit)
	if err == nil {
		err = u.checkSums()
	}
	if err == nil {
		verdict.Verdict, writer, err = u.checkClaim()
	}
	if err == nil {
		verdict.HasSameReports, err = u.hasReportsOf(verdict.Verdict, render)
	}
	if err == nil && !verdict.HasSameReports && writer == version.String() {
		err = refuse("its evidence does not give the report that it holds")
	}
	return verdict, digest, err
}

func tooLarge(what string, limit int64) error {
	return refuse(what + " is larger than " + units.Format(float64(limit), units.Bytes) + "; if you expect that, raise --max-size")
}

func unpack(bundle io.Reader, limit int64) (*unpacked, error) {
	damaged := func(err error) error {
		return refuse("it is damaged, or is no bundle (" + err.Error() + "); ask for it again")
	}
	zipped, err := gzip.NewReader(bundle)
	if err != nil {
		return nil, damaged(err)
	}
	const padding = 1 << 20
	content := io.LimitReader(zipped, limit+padding)
	u := &unpacked{files: map[string][]byte{}}
	files := tar.NewReader(content)
	left := limit
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, damaged(err)
		}
		name := path.Clean(header.Name)
		_, isRepeated := u.files[name]
		left -= header.Size
		switch {
		case name == "." && header.Typeflag == tar.TypeDir:
			continue
		case isRepeated || header.Typeflag != tar.TypeReg || !slices.Contains([]string{termsFile, verdictFile, pageFile, resultsFile, sumsFile}, name):
			return nil, refuse("it holds " + plaintext.Quote(header.Name) + ", which is no part of a bundle, or is there twice")
		case left < 0:
			return nil, tooLarge("what it holds", limit)
		case name != resultsFile && header.Size > limit/8:
			return nil, tooLarge(name, limit/8)
		}
		if err := u.take(name, files); err != nil {
			return nil, damaged(err)
		}
	}
	if _, err := io.Copy(io.Discard, content); err != nil { // gzip's own sum is at the end
		return nil, damaged(err)
	}
	return u, nil
}

func (u *unpacked) take(name string, file io.Reader) (err error) {
	sum := sha256.New()
	file = io.TeeReader(file, sum)
	u.files[name] = nil
	if name == resultsFile {
		u.batch, u.badLines = store.ReadExport(file, name, "unnamed")
		_, err = io.Copy(io.Discard, file)
	} else {
		u.files[name], err = io.ReadAll(file)
	}
	u.sums = append(u.sums, fmt.Sprintf("%x  %s", sum.Sum(nil), name))
	return err
}

func (u *unpacked) checkSums() error {
	listed := strings.Split(string(u.files[sumsFile]), "\n")
	for _, name := range []string{sumsFile, termsFile, verdictFile, pageFile, resultsFile} {
		at := slices.IndexFunc(u.sums, func(line string) bool { return strings.HasSuffix(line, "  "+name) })
		if at < 0 {
			return refuse("it lacks " + name)
		} else if name != sumsFile && !slices.Contains(listed, u.sums[at]) {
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

// checkClaim also returns the version that the bundle says it was written by.
func (u *unpacked) checkClaim() (Verdict, string, error) {
	var claimed claim
	err := json.Unmarshal(u.files[verdictFile], &claimed)
	err = errors.Join(err, store.CheckTrial(claimed.Trial, claimed.AsOf))
	if err != nil {
		return Verdict{}, "", refuse(verdictFile + " cannot be read: " + plaintext.Line(err.Error(), 300))
	}
	if current := claimed.Trial.Current(); current.Terms != string(u.files[termsFile]) || current.TermsDigest != fmt.Sprintf("%x", sha256.Sum256(u.files[termsFile])) {
		return Verdict{}, "", refuse(termsFile + " is not the terms that the trial froze")
	} else if _, err := ReadTerms(termsFile, u.files[termsFile]); err != nil {
		return Verdict{}, "", refuse("its terms cannot be read; a newer hpcanary may: " + plaintext.Line(err.Error(), 300))
	}
	verdict, err := recompute(u.batch, claimed.Trial, claimed.AsOf)
	if err != nil {
		return verdict, "", err
	}
	if verdict.Status != claimed.Status || len(verdict.Clauses) != len(claimed.Clauses) {
		return verdict, "", refuse(fmt.Sprintf("its report says %s, and its evidence gives %s", plaintext.Quote(string(claimed.Status)), verdict.Status))
	}
	for i, clause := range verdict.Clauses {
		if said := claimed.Clauses[i]; said.Kind != clause.Kind || said.Subject != clause.Subject || said.Status != clause.Status || !isAlike(said.Figure, clause.Figure) || said.Target != clause.Target {
			return verdict, "", refuse(fmt.Sprintf("its evidence gives another figure for %s of %s than its report does", clause.Kind, clause.Subject))
		}
	}
	return verdict, claimed.Figures.Version, nil
}

// laterKeys are those that the first release's report.json lacks.
var laterKeys = regexp.MustCompile(
	`(?m)^ *"(?:severity|degraded_seconds|blocked_seconds)": .*,\n|^( *"state": "\w+",\n) *"targets": \[\],\n`,
)

func (u *unpacked) hasReportsOf(verdict Verdict, render Render) (bool, error) {
	var page bytes.Buffer
	text, err := json.MarshalIndent(verdict, "", "  ")
	err = errors.Join(err, render(&page, verdict))
	if verdict.Figures.Rules.AreFirstEdition() && !bytes.Equal(text, u.files[verdictFile]) {
		text = laterKeys.ReplaceAll(text, []byte("$1"))
	}
	return bytes.Equal(text, u.files[verdictFile]) && bytes.Equal(page.Bytes(), u.files[pageFile]), err
}

// isAlike allows for the last bits, in which processors differ.
func isAlike(a, b *float64) bool {
	if a == nil || b == nil {
		return a == b
	}
	return math.Abs(*a-*b) <= 1e-13*math.Abs(*a)
}

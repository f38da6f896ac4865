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
	"log/slog"
	"os"
	"time"

	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// The files of a bundle. The sums are in the form of sha256sum, and come last.
const (
	resultsFile = "results.jsonl"
	termsFile   = "terms.yaml"
	verdictFile = "report.json"
	pageFile    = "report.html"
	sumsFile    = "SHA256SUMS"
)

// Render writes a verdict as a page.
type Render func(io.Writer, Verdict) error

// WriteBundle packs the evidence with the verdict that it alone gives, and returns the SHA-256 of all that it wrote.
func WriteBundle(out io.Writer, state *store.Store, record store.Trial, now time.Time, render Render) (verdict Verdict, digest string, err error) {
	evidence, err := os.CreateTemp(state.Dir(), "bundle-")
	if err != nil {
		evidence, err = os.CreateTemp("", "hpcanary-bundle-")
		if err != nil {
			return verdict, "", err
		}
	}
	defer evidence.Close()
	_ = os.Remove(evidence.Name()) // it lasts while it is open
	var checks []string
	for _, frozen := range record.Current().Checks {
		checks = append(checks, frozen.Check)
	}
	if !record.Ended.IsZero() {
		now = record.Ended
	}
	rules := store.Imported{Vantage: record.Vantage, Rules: record.Current().Rules}
	from, err := report.Source{Store: state, Vantage: record.Vantage, Rules: rules.Rules, Checks: checks, Now: now}.Reach(record.Created)
	if err != nil {
		return verdict, "", err
	}
	if err := store.WriteExport(evidence, state, rules, checks, results.Period{From: from, To: now.Add(time.Millisecond)}); err != nil {
		return verdict, "", err
	}
	size, err := evidence.Seek(0, io.SeekCurrent)
	if err != nil {
		return verdict, "", err
	}
	batch, err := store.ReadExport(io.NewSectionReader(evidence, 0, size), resultsFile, record.Vantage)
	if err == nil {
		verdict, err = recompute(batch, record, now)
	}
	var page bytes.Buffer
	text, jsonErr := json.MarshalIndent(verdict, "", "  ")
	err = errors.Join(err, jsonErr)
	if err == nil {
		err = render(&page, verdict)
	}
	if err != nil {
		return verdict, "", err
	}
	whole := sha256.New()
	err = pack(io.MultiWriter(out, whole), verdict.AsOf, []member{
		{termsFile, inMemory([]byte(record.Current().Terms))}, {verdictFile, inMemory(text)}, {pageFile, inMemory(page.Bytes())}, {resultsFile, io.NewSectionReader(evidence, 0, size)},
	})
	return verdict, fmt.Sprintf("%x", whole.Sum(nil)), err
}

type member struct {
	name    string
	content *io.SectionReader
}

func inMemory(content []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
}

func pack(out io.Writer, dated time.Time, members []member) (err error) {
	zipped := gzip.NewWriter(out)
	files := tar.NewWriter(zipped)
	var sums []byte
	add := func(one member) {
		sum := sha256.New()
		err = errors.Join(err, files.WriteHeader(&tar.Header{Name: one.name, Size: one.content.Size(), Mode: 0o644, ModTime: dated}))
		if err == nil {
			_, err = io.Copy(io.MultiWriter(files, sum), one.content)
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sum.Sum(nil), one.name)
	}
	for _, one := range members {
		add(one)
	}
	add(member{sumsFile, inMemory(sums)})
	return errors.Join(err, files.Close(), zipped.Close())
}

// recompute judges the evidence in a store of its own, by the same code as judged it live.
func recompute(batch *store.Batch, record store.Trial, now time.Time) (Verdict, error) {
	folder, err := os.MkdirTemp("", "hpcanary-verify-")
	if err != nil {
		return Verdict{}, err
	}
	defer os.RemoveAll(folder)
	state, err := store.Open(folder, slog.New(slog.DiscardHandler))
	if err != nil {
		return Verdict{}, err
	}
	defer state.Close()
	if _, err := state.Import(batch, nil); err != nil {
		return Verdict{}, err
	}
	return Judge(state, record, now)
}

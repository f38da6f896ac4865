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

// bundleFiles are all that a bundle holds.
var bundleFiles = []string{sumsFile, termsFile, verdictFile, pageFile, resultsFile}

// Render writes a verdict as a page.
type Render func(io.Writer, Verdict) error

// WriteBundle packs the evidence, with the verdict that this evidence alone gives. It returns the SHA-256 of all that it wrote.
func WriteBundle(out io.Writer, state *store.Store, record store.Trial, now time.Time, render Render) (Verdict, string, error) {
	if !record.Ended.IsZero() {
		now = record.Ended
	}
	scratch, err := openScratchFile(state)
	if err != nil {
		return Verdict{}, "", err
	}
	defer scratch.Close()
	size, err := exportEvidence(scratch, state, record, now)
	if err != nil {
		return Verdict{}, "", err
	}
	batch, err := store.ReadExport(io.NewSectionReader(scratch, 0, size), resultsFile, record.Vantage)
	if err != nil {
		return Verdict{}, "", err
	}
	verdict, err := recompute(batch, record, now)
	if err != nil {
		return verdict, "", err
	}
	asJSON, page, err := reportsOf(verdict, render)
	if err != nil {
		return verdict, "", err
	}
	whole := sha256.New()
	err = pack(io.MultiWriter(out, whole), verdict.AsOf, []bundleFile{
		inMemory(termsFile, []byte(record.Current().Terms)),
		inMemory(verdictFile, asJSON),
		inMemory(pageFile, page),
		{name: resultsFile, content: io.NewSectionReader(scratch, 0, size)},
	})
	return verdict, fmt.Sprintf("%x", whole.Sum(nil)), err
}

// openScratchFile returns a file that has no name, and so is gone once it is closed. It is in the state folder if that can be written.
func openScratchFile(state *store.Store) (*os.File, error) {
	file, err := os.CreateTemp(state.Dir(), "bundle-")
	if err != nil {
		file, err = os.CreateTemp("", "hpcanary-bundle-")
	}
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // it lasts while it is open
	return file, nil
}

// exportEvidence writes the results of the trial's checks, from as far back as its figures rest on, and returns their size.
func exportEvidence(to *os.File, state *store.Store, record store.Trial, now time.Time) (size int64, err error) {
	revision := record.Current()
	var checks []string
	for _, frozen := range revision.Checks {
		checks = append(checks, frozen.Check)
	}
	terms, err := termsOf(record)
	if err != nil {
		return 0, err
	}
	source := report.Source{Store: state, Vantage: record.Vantage, Joined: terms.Vantages, Rules: revision.Rules, Checks: checks, Now: now}
	from, err := source.ExportStart(record.Created)
	if err != nil {
		return 0, err
	}
	rules := store.ImportedRules{Vantage: record.Vantage, Rules: revision.Rules}
	period := results.Period{From: from, To: now.Add(time.Millisecond)}
	if err := store.WriteExport(to, state, rules, checks, period); err != nil {
		return 0, err
	}
	return to.Seek(0, io.SeekCurrent)
}

// reportsOf gives the contents of the verdictFile and of the pageFile.
func reportsOf(verdict Verdict, render Render) (asJSON, page []byte, err error) {
	asJSON, err = json.MarshalIndent(verdict, "", "  ")
	if err != nil {
		return nil, nil, err
	}
	var rendered bytes.Buffer
	err = render(&rendered, verdict)
	return asJSON, rendered.Bytes(), err
}

type bundleFile struct {
	name    string
	content *io.SectionReader
}

func inMemory(name string, content []byte) bundleFile {
	return bundleFile{name: name, content: io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))}
}

// pack writes the files as a .tar.gz, and adds their sums.
func pack(out io.Writer, dated time.Time, files []bundleFile) (err error) {
	zipped := gzip.NewWriter(out)
	archive := tar.NewWriter(zipped)
	var sums []byte
	add := func(file bundleFile) {
		header := &tar.Header{Name: file.name, Size: file.content.Size(), Mode: 0o644, ModTime: dated}
		err = errors.Join(err, archive.WriteHeader(header))
		sum := sha256.New()
		if err == nil {
			_, err = io.Copy(io.MultiWriter(archive, sum), file.content)
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sum.Sum(nil), file.name)
	}
	for _, file := range files {
		add(file)
	}
	add(inMemory(sumsFile, sums))
	return errors.Join(err, archive.Close(), zipped.Close())
}

// recompute judges the evidence in a temporary store, so that the same code judges it as during the trial.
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

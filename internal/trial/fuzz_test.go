package trial

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/store"
)

const (
	fuzzTerms = `name: t
duration: 1h
availability: {c: {at_least: 99%, longest_outage: 1m, max_unknown: 5%}}
on_outage: {action: extend, longer_than: 50m, max_duration: 70m}
workload: [{check: s, nodes: [1, 2], for: 1m}]
values: [{check: s, value: run, at_most: 1s}, {check: s, value: v, at_least: 1e300, variation: 1%, within_peers: 5%}]
coverage: {nodes: "c[1-3]"}
exclude: {responsible: outside, reasons: resolve}`
	fuzzRound = `"check": "s", "origin": "trial", "start": "2027-03-09T02:01:00Z", "valid_until": "2027-03-09T03:00:00Z", ` +
		`"notes": {"trial": "t", "shape": "1-nodes-1m", "token": "a"}`
	fuzzEvidence = `{"check": "c", "status": "fail", "reason": "timeout", ` +
		`"start": "2027-03-09T02:00:00Z", "valid_until": "2027-03-09T03:00:00Z", "phases": {"a": 1}}
{"target": "c1", "status": "pass", "values": {"v": 1e-1}, ` + fuzzRound + `}
{"target": "c2", "status": "pass", "values": {"v": 1e-1}, ` + fuzzRound + `}
{"target": "c3", "status": "fail", "values": {"v": 1e30}, ` + fuzzRound + `}
{"status": "pass", "phases": {"run": 1}, ` + fuzzRound + `}
{"record": "maintenance", "id": "m", "from": "2027-03-09T02:00:00Z", "to": "2027-03-09T02:10:00Z", "declared": "2027-03-01T00:00:00Z"}`
)

func fuzzRecord() store.Trial {
	return store.Trial{
		Name:    "t",
		Vantage: "v",
		Created: time.Date(2027, 3, 9, 2, 0, 0, 0, time.UTC),
		Revisions: []store.Revision{{
			Terms:       fuzzTerms,
			TermsDigest: digestOf([]byte(fuzzTerms)),
			Rules:       config.DefaultRules(),
			Checks:      []store.FrozenCheck{{Check: "c"}, {Check: "s"}},
		}},
	}
}

// judgeIfRead wants a verdict that can be written, from any evidence that can be read.
func judgeIfRead(t *testing.T, lines, terms string) {
	t.Helper()
	batch, err := store.ReadExport(strings.NewReader(lines), "in", "v")
	if err != nil {
		return
	}
	record := fuzzRecord()
	record.Revisions[0].Terms = terms
	verdict, err := recompute(batch, record, record.Created.Add(2*time.Hour))
	if _, jsonErr := json.Marshal(verdict); err != nil || jsonErr != nil {
		t.Error(err, jsonErr)
	}
}

func FuzzEvidence(f *testing.F) {
	f.Add(fuzzEvidence)
	f.Fuzz(func(t *testing.T, lines string) { judgeIfRead(t, lines, fuzzTerms) })
}

func FuzzTerms(f *testing.F) {
	f.Add(fuzzTerms)
	f.Fuzz(func(t *testing.T, text string) {
		terms, err := ReadTerms("terms", []byte(text))
		if err != nil {
			return
		}
		judgeIfRead(t, fuzzEvidence, text)
		if terms.Duration <= 0 || terms.Name == "" {
			t.Errorf("it took %+v", terms)
		}
	})
}

// FuzzUnpack changes the tar, since any change to the compressed file only spoils gzip's own sum.
func FuzzUnpack(f *testing.F) {
	var packed bytes.Buffer
	_ = pack(&packed, time.Time{}, []bundleFile{
		inMemory(termsFile, []byte("name: t")),
		inMemory(verdictFile, nil),
		inMemory(pageFile, nil),
		inMemory(resultsFile, nil),
	})
	unzipped, _ := gzip.NewReader(&packed)
	seed, _ := io.ReadAll(unzipped)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, content []byte) {
		var packed bytes.Buffer
		zipper, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
		_, _ = zipper.Write(content)
		_ = zipper.Close()
		_, _, err := Verify(bytes.NewReader(packed.Bytes()), "", Signing{}, 1<<20, nil)
		if !errors.Is(err, ErrRefused) || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("want a clean refusal, got %q", err)
		}
	})
}

// FuzzBundle packs a changed claim with the right sums, as a forger would.
func FuzzBundle(f *testing.F) {
	claim, _ := json.Marshal(Verdict{Status: "pass", Trial: fuzzRecord(), AsOf: fuzzRecord().Created.Add(2 * time.Hour)})
	f.Add(string(claim))
	f.Fuzz(func(t *testing.T, claim string) {
		var packed bytes.Buffer
		_ = pack(&packed, time.Time{}, []bundleFile{
			inMemory(termsFile, []byte(fuzzTerms)),
			inMemory(resultsFile, []byte(fuzzEvidence)),
			inMemory(verdictFile, []byte(claim)),
			inMemory(pageFile, nil),
		})
		renderNothing := func(io.Writer, Verdict) error { return nil }
		verdict, _, err := Verify(bytes.NewReader(packed.Bytes()), "", Signing{}, 1<<24, renderNothing)
		if err == nil && verdict.Status.Up() {
			t.Errorf("evidence of an outage was verified as %s", verdict.Status)
		}
	})
}

package trial

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/archive"
	"hpcanary/internal/rules"
	"hpcanary/internal/store"
)

const (
	fuzzTerms    = "name: t\nduration: 1h\navailability: {c: {at_least: 99%}}\nworkload: [{check: s, nodes: [1, 2], for: 1m}]\nvalues: [{check: s, value: run, at_most: 1s}]"
	fuzzEvidence = `{"check": "c", "status": "fail", "reason": "timeout", "start": "2027-03-09T02:00:00Z", "valid_until": "2027-03-09T03:00:00Z", "phases": {"a": 1}}
{"check": "s", "target": "c1", "status": "pass", "origin": "trial", "start": "2027-03-09T02:01:00Z", "valid_until": "2027-03-09T03:00:00Z", "notes": {"trial": "t", "token": "a"}}
{"record": "maintenance", "id": "m", "from": "2027-03-09T02:00:00Z", "to": "2027-03-09T02:10:00Z", "declared": "2027-03-01T00:00:00Z"}`
)

func fuzzRecord() store.Trial {
	return store.Trial{
		Name: "t", Vantage: "v", Created: time.Date(2027, 3, 9, 2, 0, 0, 0, time.UTC),
		Revisions: []store.Revision{{Terms: fuzzTerms, TermsDigest: fmt.Sprintf("%x", sha256.Sum256([]byte(fuzzTerms))), Rules: rules.Default()}},
	}
}

func FuzzImport(f *testing.F) {
	f.Add(fuzzEvidence)
	f.Fuzz(func(t *testing.T, lines string) {
		if batch, err := archive.Read(strings.NewReader(lines), "in", "v"); err == nil {
			verdict, _ := recompute(batch, fuzzRecord(), fuzzRecord().Created.Add(2*time.Hour))
			if _, err := json.Marshal(verdict); err != nil {
				t.Error(err)
			}
		}
	})
}

func FuzzTerms(f *testing.F) {
	f.Add(fuzzTerms)
	f.Fuzz(func(t *testing.T, text string) {
		if terms, err := ReadTerms("terms", []byte(text)); err == nil && (terms.Duration <= 0 || terms.Name == "") {
			t.Errorf("it took %+v", terms)
		}
	})
}

// FuzzBundle packs a changed claim with the right sums, as a forger would.
func FuzzBundle(f *testing.F) {
	claim, _ := json.Marshal(Verdict{Status: "pass", Trial: fuzzRecord(), AsOf: fuzzRecord().Created.Add(2 * time.Hour)})
	f.Add(string(claim))
	f.Fuzz(func(t *testing.T, claim string) {
		var packed bytes.Buffer
		zipper, sums := gzip.NewWriter(&packed), ""
		files := tar.NewWriter(zipper)
		add := func(name, content string) {
			_ = files.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Typeflag: tar.TypeReg})
			_, _ = io.WriteString(files, content)
			sums += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(content)), name)
		}
		for _, file := range [][2]string{{termsFile, fuzzTerms}, {resultsFile, fuzzEvidence}, {verdictFile, claim}, {pageFile, ""}} {
			add(file[0], file[1])
		}
		add(sumsFile, sums)
		_, _ = files.Close(), zipper.Close()
		if verdict, _, err := Verify(bytes.NewReader(packed.Bytes()), "", 1<<24, func(io.Writer, Verdict) error { return nil }); err == nil && verdict.Status.Up() {
			t.Errorf("evidence of an outage was verified as %s", verdict.Status)
		}
	})
}

package results

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestJSONFormKeepsNamesAndPhaseOrder(t *testing.T) {
	const record = `{"check":"login","target":"192.0.2.12","status":"fail","reason":"timeout","phase":"auth",` +
		`"message":"no answer","start":"2027-03-09T02:03:00Z","valid_until":"2027-03-09T02:05:20Z","seconds":20,` +
		`"phases":{"connect":0.0006,"handshake":0.011,"auth":19.99},"values":{},"notes":{},"origin":"scheduled","vantage":"mon1"}`
	var result Result
	if err := json.Unmarshal([]byte(record), &result); err != nil {
		t.Fatal(err)
	}
	again, err := json.Marshal(result)
	if err != nil || string(again) != record {
		t.Fatalf("got %s, %v", again, err)
	}
}

func TestEntriesMustBeAnObject(t *testing.T) {
	for _, bad := range []string{`[1]`, `{"a":"text"}`, `3`} {
		if err := json.Unmarshal([]byte(bad), new(Measures)); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func TestPercentilesOfUnsortedSamples(t *testing.T) {
	var samples []float64
	for i := range 100 {
		samples = append(samples, float64(i*37%100+1))
	}
	got := Percentiles(samples, 0, 0.07, 0.5, 0.99, 1)
	if want := []float64{1, 7, 50, 99, 100}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if Percentiles(nil, 0.5) != nil {
		t.Error("no samples gave a percentile")
	}
}

func TestEveryReasonIsInTheManual(t *testing.T) {
	source, err := os.ReadFile("reason.go")
	if err != nil {
		t.Fatal(err)
	}
	manual, err := os.ReadFile("../docs/reasons.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`= "(\w+)"`).FindAllStringSubmatch(string(source), -1) {
		if !strings.Contains(string(manual), "| `"+match[1]+"` |") {
			t.Errorf("docs/reasons.md has no row for %s", match[1])
		}
	}
}

package store

import (
	"strings"
	"testing"
)

const (
	someRules  = `{"record": "rules", "timezone": "UTC", "scheduled": "down", "unknown": "excluded", "month_day": 1`
	someWindow = `{"record": "maintenance", "id": "m", "from": "2027-03-09T02:00:00Z", ` +
		`"to": "2027-03-09T03:00:00Z", "declared": "2027-03-01T00:00:00Z"`
	someStep = `{"record": "clock_step", "at": "2027-03-09T02:00:00Z"`
)

func TestARecordCannotBringWhatAReportWouldPrintOrTripOver(t *testing.T) {
	for line, want := range map[string]string{
		someRules + `, "vantage": "v", "excused_reasons": ["\u001b[2J"]}`:                 "control characters",
		someRules + `, "vantage": "v", "services": [{"service": "s", "members": ["s"]}]}`: "listed before it",
		someWindow + `, "vantage": "\u001b[2J"}`:                                          "not a name",
		someWindow + `, "ended": "9999-01-01T00:00:00Z"}`:                                 "not from 1971",
		someStep + `, "vantage": "\u001b[2J"}`:                                            "not a name",
		someStep + `, "seconds": -1e300}`:                                                 "over a century",
	} {
		if _, err := ReadExport(strings.NewReader(line), "in", "v"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", line, want, err)
		}
	}
}

func TestBrokenJSONAndABadTimeAreNamedWithTheirFix(t *testing.T) {
	for line, want := range map[string]string{
		`{"check": "c", "seconds": NaN}`: "in:1: it is not valid JSON (invalid character 'N'",
		someStep + `,}`:                  "correct it, and write one record a line",
		`{"record": "clock_step", "at": "2027-03-09 02:00:00Z"}`: `"2027-03-09 02:00:00Z" is not a time in RFC 3339; write it as in`,
	} {
		if _, err := ReadExport(strings.NewReader(line), "in", "v"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", line, want, err)
		}
	}
}

func TestARecordWithoutAVantageIsThisProbers(t *testing.T) {
	batch, err := ReadExport(strings.NewReader(someRules+"}\n"+someStep+"}"), "in", "v")
	if err != nil || batch.Overlay.Rules[0].Vantage != "v" || batch.Overlay.Steps[0].Vantage != "v" {
		t.Errorf("got %+v, %v", batch, err)
	}
}

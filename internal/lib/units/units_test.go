package units

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"hpcanary/results"
)

func TestParse(t *testing.T) {
	reads := func(text string, dimension Dimension, want float64) {
		t.Helper()
		if got, err := Parse(text, dimension); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	reads("100us", Seconds, 0.0001)
	reads(" 5 min ", Seconds, 300)
	reads("1h30m", Seconds, 5400)
	reads("-1m30s", Seconds, -90)
	reads("1D", Seconds, 86400)
	reads("00:05:00", Seconds, 300)
	reads("1-12:00:00", Seconds, 129600)
	reads("10 GBIT/SEC", BytesPerSecond, 1.25e9)
	reads("5GB/s", BytesPerSecond, 5e9)
	reads("10 Gbit/s", BytesPerSecond, 1.25e9)
	reads("10Gbps", BytesPerSecond, 1.25e9)
	reads("1GiB/s", BytesPerSecond, 1<<30)
	reads("4mib", Bytes, 4<<20)
	reads("99,5 %", Ratio, 0.995)
	reads("0.9", Ratio, 0.9)
	reads("1.5e3", Count, 1500)
	reads("4", results.Nodes, 4)

	refuses := func(text string, dimension Dimension, cause string) {
		t.Helper()
		if _, err := Parse(text, dimension); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want an error with %q", text, err, cause)
		}
	}
	refuses("30", Seconds, "no unit")
	refuses("1M", Seconds, "minutes or months")
	refuses("1 M 2d", Seconds, "minutes or months")
	refuses("1m30", Seconds, "no unit")
	refuses("10:00", Seconds, "hours and minutes")
	refuses("5GB/h", BytesPerSecond, "wrong unit")
	refuses("95", Ratio, "no unit")
	refuses("5GB", BytesPerSecond, "wrong unit")
	refuses("5s", Bytes, "wrong unit")
	refuses("10Gb/s", BytesPerSecond, "bits or bytes")
	refuses("1,500s", Seconds, "thousands")
	refuses("1e999s", Seconds, "range")
	refuses("4s", results.Nodes, "wrong unit; write a plain number")
	refuses("1 2", Count, "is not")
	refuses("", Seconds, "is not")
	refuses("NaN", Count, "is not")
}

func TestFormat(t *testing.T) {
	prints := func(value float64, dimension Dimension, want string) {
		t.Helper()
		if got := Format(value, dimension); got != want {
			t.Errorf("%v: got %s, want %s", value, got, want)
		}
	}
	prints(0.0000019, Seconds, "1.9us")
	prints(0.9996, Seconds, "1s")
	prints(0.04123, Seconds, "41.2ms")
	prints(668, Seconds, "11m08s")
	prints(9*3600+120, Seconds, "9h02m")
	prints(7*86400, Seconds, "7d")
	prints(999_999, BytesPerSecond, "1MB/s")
	prints(0.9997, Ratio, "99.9%")
	prints(0.29, Ratio, "29%")
	prints(5951, Count, "5951")
}

func TestParseMoment(t *testing.T) {
	now := time.Date(2027, 3, 9, 12, 0, 0, 0, time.FixedZone("east", 3600))
	for text, want := range map[string]string{
		"2d":                         "2027-03-07T11:00:00Z",
		"2027-03-01":                 "2027-02-28T23:00:00Z",
		"2027-03-01 14:30":           "2027-03-01T13:30:00Z",
		"2027-03-01T14:30:00Z":       "2027-03-01T14:30:00Z",
		"NOW":                        "2027-03-09T11:00:00Z",
		"2 days ago":                 "2027-03-07T11:00:00Z",
		"-2d":                        "2027-03-07T11:00:00Z",
		"+2h":                        "2027-03-09T13:00:00Z",
		"in 2h":                      "2027-03-09T13:00:00Z",
		"@1804590000":                "2027-03-09T11:00:00Z",
		"today":                      "2027-03-08T23:00:00Z",
		"Tomorrow 8:00":              "2027-03-10T07:00:00Z",
		"yesterday":                  "2027-03-07T23:00:00Z",
		"2027/3/1":                   "2027-02-28T23:00:00Z",
		"20270301":                   "2027-02-28T23:00:00Z",
		"1 Mar 2027":                 "2027-02-28T23:00:00Z",
		"01-Oct-2027":                "2027-09-30T23:00:00Z",
		"March 1, 2027, 14:30":       "2027-03-01T13:30:00Z",
		" 2027-03-01  14:30:15 UTC ": "2027-03-01T14:30:15Z",
		"2027-03-01t14:30:00.5z":     "2027-03-01T14:30:00Z",
		"2027-03-01 14:30 -0500":     "2027-03-01T19:30:00Z",
		"2027-03-01T14:30+05:30":     "2027-03-01T09:00:00Z",
	} {
		if got, err := ParseMoment(text, now); err != nil || got.UTC().Format(time.RFC3339) != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	london, _ := LoadZone("Europe/London")
	for text, cause := range map[string]string{
		"03/04/2027":           "the day or the month",
		"3.4.27 14:00":         "the day or the month",
		"14:00:00":             "not a time",
		"7":                    "not a time",
		"":                     "not a time",
		"2027-02-30":           "not a time",
		"2027-03-01 25:00":     "not a time",
		"2027-03-01 14:00 EST": "not a time",
		"2027-03-28 01:30":     "skip or repeat",
		"2027-10-31 01:30":     "skip or repeat",
	} {
		if got, err := ParseMoment(text, now.In(london)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestLoadZone(t *testing.T) {
	for name, want := range map[string]string{
		"utc":              "UTC",
		"america/new_york": "America/New_York",
		"EUROPE/LONDON":    "Europe/London",
		"local":            "",
		"Local":            "",
		"Europe/Lundon":    "",
	} {
		zone, err := LoadZone(name)
		isWrongZone := err == nil && !strings.EqualFold(zone.String(), want)
		if (err != nil) != (want == "") || isWrongZone {
			t.Errorf("%s: got %v, %v", name, zone, err)
		}
	}
}

func TestStopwatchAddsUpARepeatedPhase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var watch Stopwatch
		for _, phase := range []string{"connect", "read", "connect"} {
			watch.Begin(phase)
			time.Sleep(time.Second)
		}
		got := watch.Stop()
		if len(got) != 2 || got[0].Value != 2 || got[1].Value != 1 {
			t.Errorf("got %v", got)
		}
	})
}

func TestAMonthAgoIsNotReadAsAMinuteAgo(t *testing.T) {
	for text, isClear := range map[string]bool{"1M": false, "+1M": false, "3 M ago": false, "1m": true, "5 MIN": true, "9 MAR 2027": true} {
		if moment, err := ParseMoment(text, time.Now()); (err == nil) != isClear {
			t.Errorf("%s: got %s, %v", text, moment, err)
		}
	}
}

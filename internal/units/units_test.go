package units

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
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
	reads("5GB/s", BytesPerSecond, 5e9)
	reads("10 Gbit/s", BytesPerSecond, 1.25e9)
	reads("10Gbps", BytesPerSecond, 1.25e9)
	reads("1GiB/s", BytesPerSecond, 1<<30)
	reads("4mib", Bytes, 4<<20)
	reads("99,5 %", Ratio, 0.995)
	reads("0.9", Ratio, 0.9)
	reads("1.5e3", Count, 1500)

	refuses := func(text string, dimension Dimension, cause string) {
		t.Helper()
		if _, err := Parse(text, dimension); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want an error with %q", text, err, cause)
		}
	}
	refuses("30", Seconds, "no unit")
	refuses("1m30", Seconds, "no unit")
	refuses("95", Ratio, "no unit")
	refuses("5GB", BytesPerSecond, "wrong unit")
	refuses("5s", Bytes, "wrong unit")
	refuses("10Gb/s", BytesPerSecond, "bits or bytes")
	refuses("1,500s", Seconds, "thousands")
	refuses("1e999s", Seconds, "range")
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
		"2d": "2027-03-07T11:00:00Z", "2027-03-01": "2027-02-28T23:00:00Z",
		"2027-03-01 14:30": "2027-03-01T13:30:00Z", "2027-03-01T14:30:00Z": "2027-03-01T14:30:00Z",
	} {
		if got, err := ParseMoment(text, now); err != nil || got.UTC().Format(time.RFC3339) != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	if _, err := ParseMoment("03/04/2027", now); err == nil {
		t.Error("an ambiguous date was accepted")
	}
}

func TestStopwatchAddsUpARepeatedPhase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var watch Stopwatch
		for _, phase := range []string{"connect", "read", "connect"} {
			watch.Begin(phase)
			time.Sleep(time.Second)
		}
		if got := watch.Stop(); len(got) != 2 || got[0].Value != 2 || got[1].Value != 1 {
			t.Errorf("got %v", got)
		}
	})
}

package payload

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// expectSendable fails on a value that JSON cannot hold, which would cost a node its whole report.
func expectSendable(t *testing.T, values results.Measures) {
	t.Helper()
	if _, err := json.Marshal(values); err != nil {
		t.Error(err)
	}
}

func FuzzPlugin(f *testing.F) {
	f.Add("DISK OK | 'a b'=1.5ms;2;3 c=U /=1e3KB\nmore | d=5%\nrate 2.5e1\n", 0)
	f.Add("CRITICAL\n", 2)
	f.Fuzz(func(t *testing.T, stdout string, code int) {
		var result results.Result
		plugin := Command{IsPlugin: new(true)}
		finding := plugin.judge(process.Output{Stdout: stdout, Code: code}, &result)
		values := result.Values
		isJudgedRightly := finding.Status.Valid() && finding.Status.Up() == (code == 0 || code == 1)
		hasBadName := slices.ContainsFunc(values, func(value results.Entry[float64]) bool {
			return value.Name == "" || notForName.MatchString(value.Name)
		})
		if !isJudgedRightly || len(values) > 50 || hasBadName {
			t.Errorf("got %+v, %v", finding, values)
		}

		benchmark := Command{Expect: "OK", Values: []ValuePattern{{Name: "rate", Pattern: `^rate (\S+)`, Scale: 1e9}}}
		missing := benchmark.extract(stdout, &values)
		_, hasRate := values.Get("rate")
		if missing == nil && (!hasRate || !strings.Contains(stdout, "OK")) {
			t.Errorf("nothing was missed, and the values are %v", values)
		}
		expectSendable(t, values)
	})
}

func FuzzMPI(f *testing.F) {
	pairs := []string{"0 1 done 2e-06 1.2e+09", "0 1 ping 0 0", "0 1 done 2e-06 inf", "0 1 done 2e-06 1.2e+09srun:", "1 1 done 1 1"}
	for _, pair := range pairs {
		f.Add("hpcanary-mpi rank 0 of 2 c1\nhpcanary-mpi rank 1 of 2 c2\nhpcanary-mpi pair " + pair + "\n")
	}
	f.Fuzz(func(t *testing.T, output string) {
		found, _ := readMPI(output, 2)
		for _, link := range found {
			latency, _ := link.Values.Get("latency")
			bandwidth, _ := link.Values.Get("bandwidth")
			if link.Status.Up() != (latency > 0 && bandwidth > 0) || link.Target == "c1~c1" || link.Target == "c2~c2" {
				t.Errorf("got %+v", link)
			}
			expectSendable(t, link.Values)
		}
	})
}

func FuzzLustreTargets(f *testing.F) {
	f.Add("OBDS:\n0: s-OST0000_UUID ACTIVE\n1: s-OST0001_UUID INACTIVE\n10: s-OST000a_UUID ACTIVE\n",
		"s-OST0000_UUID  100  99  1  99% /s[OST:0] S\n"+
			"s-OST0001_UUID  100  1  99  1% /s[OST:1]\n"+
			"s-OST000a_UUID : Resource temporarily unavailable\n")
	f.Fuzz(func(t *testing.T, listing, usage string) {
		for _, target := range readTargets(listing, usage) {
			// The name becomes part of a file's name, and the index is passed to lfs.
			isNameSafe := strings.Trim(target.name, "OSTMD0123456789abcdef") == ""
			isIndexSafe := target.index != "" && strings.Trim(target.index, "0123456789") == ""
			mayAnswer := strings.Contains(usage, target.name) && strings.Contains(listing, " ACTIVE")
			if !isNameSafe || !isIndexSafe || (target.answers && !mayAnswer) {
				t.Errorf("got %+v", target)
			}
		}
	})
}

func FuzzVitals(f *testing.F) {
	f.Add("0.50 0.40 0.30 1/200 7\nMemTotal: 8 kB\nMemAvailable: 2 kB\nclock=1800000000.250000000\n")
	f.Add("MemTotal: 8 kB\nMemAvailable: " + strings.Repeat("9", 307) + " kB\n")
	f.Fuzz(func(t *testing.T, text string) {
		values := ParseVitals(text, time.Unix(1800000000, 0))
		isImpossible := func(value results.Entry[float64]) bool { return value.Value < 0 && value.Name != "clock_offset" }
		if slices.ContainsFunc(values, isImpossible) {
			t.Errorf("got %v", values)
		}
		expectSendable(t, values)
	})
}

func FuzzPorts(f *testing.F) {
	f.Add("ACTIVE", "200 Gb/sec (4X HDR)", "p/counters/symbol_error:3\np/counters/link_downed:N/A (no PMA)\n")
	f.Add("INIT", "2.5 Gb/sec (1X SDR)", "p/counters/symbol_error:7")
	f.Fuzz(func(t *testing.T, state, rate, saved string) {
		read := func() ports {
			return ports{{name: "mlx5_0:1", folder: "p", state: state, rate: rate, counts: map[string]uint64{"symbol_error": 7}}}
		}
		before := read()
		before.restoreCounts(saved)
		got := read().judge(before, []string{"mlx5_0:1"})
		if got.Status.Up() && (!strings.HasPrefix(state, "ACTIVE") || before[0].counts["symbol_error"] < 7) {
			t.Errorf("got %+v", got.Finding)
		}
		expectSendable(t, got.Values)
	})
}

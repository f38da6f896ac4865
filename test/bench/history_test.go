package bench

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/store"
	"hpcanary/results"
	"hpcanary/test/harness"
)

// withHistory has ten checks at a result a minute up to now, with an outage of each about once a week. One is down now.
func withHistory(b *testing.B, days int) *harness.Prober {
	b.Helper()
	config := "vantage: v\nkeep_results: forever\nchecks:"
	random := rand.New(rand.NewPCG(1, 1))
	p := harness.NewProber(b, "")
	state, err := store.Open(p.Dir+"/state", slog.New(slog.DiscardHandler))
	if err != nil {
		b.Fatal(err)
	}
	now := time.Now().Truncate(time.Minute)
	for number := range 10 {
		config += fmt.Sprintf("\n  c%d: {kind: tcp, targets: ['127.0.0.1:1'], cron: '0 0 29 2 *'}", number)
		for left, failing := days*1440, 0; left >= 0; left, failing = left-1, failing-1 {
			if random.IntN(7*1440) == 0 || (number == 0 && left == 5) {
				failing = 10
			}
			at := now.Add(-time.Duration(left) * time.Minute)
			result := results.Result{Check: fmt.Sprint("c", number), Vantage: "v", Origin: results.Scheduled, Start: at, ValidUntil: at.Add(time.Hour), Seconds: float64(1000+random.IntN(9000)) / 1e5}
			result.Status = results.Pass
			if failing > 0 {
				result.Finding = harness.Failure(results.ReasonRefused, "connect", "it refused the connection")
			}
			state.Add(result)
			if left%1024 == 0 {
				state.SetLatestRound([]results.Result{result})
				err = errors.Join(err, state.Flush())
			}
		}
	}
	err = errors.Join(err, state.Summarise(b.Context()), state.Close())
	if err != nil {
		b.Fatal(err)
	}
	p.Configure(config)
	return p
}

// medianOf gives the seconds that work takes.
func medianOf(runs int, work func()) float64 {
	var seconds []float64
	for range runs {
		began := time.Now()
		work()
		seconds = append(seconds, time.Since(began).Seconds())
	}
	return results.Percentiles(seconds, 0.5)[0]
}

// costOfCommand has the median time and the peak memory.
func costOfCommand(p *harness.Prober, args ...string) (seconds, memory float64) {
	seconds = medianOf(21, func() {
		cmd := exec.Command("/usr/bin/time", append([]string{"-f", "peak %M", harness.Binary}, args...)...)
		cmd.Dir = p.Dir
		done := harness.Execute(p.T, cmd)
		if _, err := fmt.Sscan(done.Stderr[strings.LastIndex(done.Stderr, "peak ")+len("peak "):], &memory); err != nil || done.Code == 3 {
			p.T.Fatal(done)
		}
	})
	return seconds, memory
}

func BenchmarkBesideAShorterHistory(b *testing.B) {
	costs := func(days int) (found [4]float64) {
		p := withHistory(b, days)
		found[0], _ = costOfCommand(p, "status")
		found[1], found[2] = costOfCommand(p, "report", fmt.Sprintf("--from=%dd", days))
		daemon := p.StartDaemon()
		defer daemon.Stop("TERM")
		url := "http://" + daemon.Address() + "/"
		harness.Eventually(b, "the history to be read", func() bool { return !strings.Contains(harness.Get(b, url), "still reading") })
		found[3] = medianOf(51, func() { harness.Get(b, url) })
		return found
	}
	day := costs(1)
	tenth := costs(36)
	year := costs(365)
	b.ReportMetric(year[0]/day[0], "status-year/day")
	b.ReportMetric(year[3]/day[3], "page-year/day")
	b.ReportMetric(1000*year[0], "status-ms")
	b.ReportMetric(1000*year[3], "page-ms")
	b.ReportMetric(year[1]/tenth[1], "report-times-the-time")
	b.ReportMetric(year[2]/tenth[2], "report-times-the-memory")
	b.ReportMetric(0, "ns/op")
}

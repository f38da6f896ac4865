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

const minutesADay = 24 * 60

// newProberWithHistory has ten checks with a result each minute up to now, and an outage of each about once a week.
// The first check is down now.
func newProberWithHistory(b *testing.B, days int) *harness.Prober {
	b.Helper()
	p := harness.NewProber(b, "")
	state, err := store.Open(p.Dir+"/state", slog.New(slog.DiscardHandler))
	if err != nil {
		b.Fatal(err)
	}
	config := "vantage: v\nkeep_results: forever\nchecks:"
	random := rand.New(rand.NewPCG(1, 1))
	now := time.Now().Truncate(time.Minute)
	for number := range 10 {
		check := fmt.Sprint("c", number)
		config += "\n  " + check + ": {kind: tcp, targets: ['127.0.0.1:1'], cron: '0 0 29 2 *'}"
		outageLeft := 0
		for minutesAgo := days * minutesADay; minutesAgo >= 0; minutesAgo-- {
			isPresentOutage := number == 0 && minutesAgo == 5
			if random.IntN(7*minutesADay) == 0 || isPresentOutage {
				outageLeft = 10
			}
			at := now.Add(-time.Duration(minutesAgo) * time.Minute)
			result := results.Result{
				Check:      check,
				Vantage:    "v",
				Origin:     results.Scheduled,
				Start:      at,
				ValidUntil: at.Add(time.Hour),
				Seconds:    float64(1000+random.IntN(9000)) / 1e5,
			}
			result.Status = results.Pass
			if outageLeft > 0 {
				result.Finding = harness.Failure(results.ReasonRefused, "connect", "it refused the connection")
				outageLeft--
			}
			state.Add(result)
			if minutesAgo%1024 == 0 {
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

// medianSeconds times so many runs of the work.
func medianSeconds(runs int, work func()) float64 {
	var seconds []float64
	for range runs {
		began := time.Now()
		work()
		seconds = append(seconds, time.Since(began).Seconds())
	}
	return results.Percentiles(seconds, 0.5)[0]
}

// commandCost is the median time of a command, and its peak memory.
type commandCost struct{ seconds, kibibytes float64 }

func costOfCommand(p *harness.Prober, runs int, args ...string) (cost commandCost) {
	timed := append([]string{"-f", "peak %M", harness.Binary}, args...)
	cost.seconds = medianSeconds(runs, func() {
		cmd := exec.Command("/usr/bin/time", timed...)
		cmd.Dir = p.Dir
		done := harness.Execute(p.T, cmd)
		peak := done.Stderr[strings.LastIndex(done.Stderr, "peak ")+len("peak "):]
		_, err := fmt.Sscan(peak, &cost.kibibytes)
		if err != nil || done.Code == 3 {
			p.T.Fatal(done)
		}
	})
	return cost
}

// historyCosts are the costs of reading a history of some length.
type historyCosts struct {
	status, report commandCost
	pageSeconds    float64
}

func costsOfHistory(b *testing.B, days int) (costs historyCosts) {
	p := newProberWithHistory(b, days)
	costs.status = costOfCommand(p, 21, "status")
	costs.report = costOfCommand(p, 21, "report", fmt.Sprintf("--from=%dd", days))

	daemon := p.StartDaemon()
	defer daemon.Stop("TERM")
	url := "http://" + daemon.Address() + "/"
	harness.Eventually(b, "the history to be read", func() bool {
		return !strings.Contains(harness.Get(b, url), "still reading")
	})
	costs.pageSeconds = medianSeconds(51, func() { harness.Get(b, url) })
	return costs
}

func BenchmarkBesideAShorterHistory(b *testing.B) {
	day := costsOfHistory(b, 1)
	tenth := costsOfHistory(b, 36)
	year := costsOfHistory(b, 365)
	b.ReportMetric(year.status.seconds/day.status.seconds, "status-year/day")
	b.ReportMetric(year.pageSeconds/day.pageSeconds, "page-year/day")
	b.ReportMetric(1000*year.status.seconds, "status-ms")
	b.ReportMetric(1000*year.pageSeconds, "page-ms")
	b.ReportMetric(year.report.seconds/tenth.report.seconds, "report-times-the-time")
	b.ReportMetric(year.report.kibibytes/tenth.report.kibibytes, "report-times-the-memory")
	b.ReportMetric(0, "ns/op")
}

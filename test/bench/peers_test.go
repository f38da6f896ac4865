package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

// peersOf gives the config's lines for the probers v and w, at these addresses.
func peersOf(v, w string) string {
	return fmt.Sprintf("peers: {v: {url: 'http://%s'}, w: {url: 'http://%s'}}\n", v, w)
}

// exactCPU is that of a process's threads, without its children's.
func exactCPU(pid int) (total time.Duration) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		first, _, _ := strings.Cut(string(text), " ")
		nanos, _ := strconv.ParseInt(first, 10, 64)
		total += time.Duration(nanos)
	}
	return total
}

// A prober that is alone and two that are peers run the same checks at the same time.
func BenchmarkBesideAProberWithoutAPeer(b *testing.B) {
	serveFarSide(b, usualPort)
	hook := harness.NewWebhook(b)
	for _, size := range []struct{ checks, targets int }{{10, 3}, {100, 10}, {1, targetCount}} {
		b.Run(fmt.Sprint(size.checks, "x", size.targets), func(b *testing.B) {
			var targets []string
			for number := range size.targets {
				targets = append(targets, targetAddress(number, usualPort))
			}
			config := "alerts: {hook: {kind: webhook, url: '" + hook.URL + "'}}\nchecks:\n"
			for number := range size.checks {
				config += fmt.Sprintf("  c%d: {kind: tcp, every: %s, targets: [%s]}\n", number, round, strings.Join(targets, ", "))
			}
			v, w := harness.OwnLoopbackHost()+":9470", harness.OwnLoopbackHost()+":9470"
			var pids []int
			for _, head := range []string{
				"listen: 127.0.0.1:0\n",
				"vantage: v\nlisten: " + v + "\n" + peersOf(v, w),
				"vantage: w\nlisten: " + w + "\n" + peersOf(v, w),
			} {
				p := harness.NewProber(b, "")
				p.Write("hpcanary.yaml", "state_dir: state\n"+head+config)
				pids = append(pids, p.StartDaemon().Cmd.Process.Pid)
			}
			time.Sleep(2 * round)
			used := func() (alone, paired time.Duration) {
				return exactCPU(pids[0]), (exactCPU(pids[1]) + exactCPU(pids[2])) / 2
			}
			aloneBefore, pairedBefore := used()
			time.Sleep(window)
			alone, paired := used()
			b.ReportMetric(float64(paired-pairedBefore)/float64(alone-aloneBefore), "times-the-CPU")
			b.ReportMetric((alone-aloneBefore).Seconds()*1000/window.Seconds(), "alone-ms/s")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// The day is that of ten checks with a result each minute. The time runs from the start of the prober that has missed it.
func BenchmarkBesideAPeersDay(b *testing.B) {
	v, w := harness.OwnLoopbackHost()+":9470", harness.OwnLoopbackHost()+":9470"
	ahead := newProberWithHistory(b, 1)
	config := strings.Replace(ahead.Read("hpcanary.yaml"), "127.0.0.1:0", v, 1) + peersOf(v, w)
	ahead.Write("hpcanary.yaml", config)
	ahead.StartDaemon()
	behind := harness.NewProber(b, "")
	behind.Write("hpcanary.yaml", strings.NewReplacer("listen: "+v, "listen: "+w, "vantage: v", "vantage: w").Replace(config))
	countAt := func(p *harness.Prober) int { return strings.Count(p.Run("export").Stdout, `"vantage":"v"`) }
	want := countAt(ahead) - 1 // the rules are the exporter's own
	began := time.Now()
	behind.StartDaemon()
	harness.Eventually(b, "the day to come", func() bool { return countAt(behind) >= want })
	b.ReportMetric(time.Since(began).Seconds(), "seconds")
	b.ReportMetric(float64(want), "results")
	b.ReportMetric(0, "ns/op")
}

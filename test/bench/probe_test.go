package bench

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// inRounds starts the work for each target in each round, with that gap after each hundred, until stop is closed.
func inRounds(port int, gap time.Duration, stop <-chan struct{}, work func(target string)) {
	for roundStart := time.Now(); ; roundStart = roundStart.Add(round) {
		for number := range targetCount {
			if number%targetsPerSlot == 0 {
				slotStart := roundStart.Add(time.Duration(number/targetsPerSlot) * gap)
				select {
				case <-stop:
					return
				case <-time.After(time.Until(slotStart)):
				}
			}
			go work(targetAddress(number, port))
		}
	}
}

// bareLoop is the least that a prober could do: it makes each call, and throws the answer away. It never returns.
func bareLoop(kind string) {
	const timeout = 5 * time.Second
	inRounds(bareLoopPort, slot, nil, func(target string) {
		if kind == "dns" {
			client := &dns.Client{Timeout: timeout}
			question := new(dns.Msg).SetQuestion(queryName, dns.TypeA)
			_, _, _ = client.Exchange(question, target)
			return
		}
		conn, err := net.DialTimeout("tcp", target, timeout)
		if err == nil {
			_ = conn.Close()
		}
	})
}

// costOfPeer starts another prober, measures it, and kills it. It may be called from any goroutine.
func costOfPeer(b *testing.B, far *farSide, cmd *exec.Cmd) probeCost {
	b.Helper()
	err := cmd.Start()
	if err != nil {
		b.Error(err)
		return probeCost{}
	}
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	return far.costOf(b, cmd.Process.Pid, targetCount)
}

func costOfBareLoop(b *testing.B, far *farSide, kind string) probeCost {
	b.Helper()
	loop := exec.Command(os.Args[0])
	loop.Env = []string{"HPCANARY_BARE_LOOP=" + kind}
	return costOfPeer(b, far, loop)
}

// costOfBlackbox does not count the exporter's caller. It spreads the requests over the whole round, as Prometheus does.
func costOfBlackbox(b *testing.B, far *farSide, kind string) probeCost {
	b.Helper()
	const address = "127.0.0.1:9115"
	p := harness.NewProber(b, "")
	p.Write("blackbox.yml", `modules:
  tcp: {prober: tcp, tcp: {preferred_ip_protocol: ip4}}
  dns: {prober: dns, dns: {preferred_ip_protocol: ip4, query_type: A, query_name: `+queryName+`}}`)

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 200, DisableCompression: true}}
	stop := make(chan struct{})
	defer close(stop)
	go inRounds(usualPort, 2*slot, stop, func(target string) {
		response, err := client.Get("http://" + address + "/probe?module=" + kind + "&target=" + target)
		if err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	})
	exporter := exec.Command("prometheus-blackbox-exporter", "--config.file="+p.Dir+"/blackbox.yml", "--web.listen-address="+address)
	return costOfPeer(b, far, exporter)
}

// newProberOfMany has one check, named many, of the kind tcp or dns.
func newProberOfMany(b *testing.B, kind string, targets int) *harness.Prober {
	b.Helper()
	var addresses []string
	for number := range targets {
		addresses = append(addresses, targetAddress(number, usualPort))
	}
	list := "[" + strings.Join(addresses, ", ") + "]"
	keys := "targets: " + list
	if kind == "dns" {
		keys = "query: " + queryName + ", servers: " + list
	}
	return harness.NewProber(b, fmt.Sprintf("checks: {many: {kind: %s, every: %s, %s}}", kind, round, keys))
}

// costOfOurs includes a scrape of /metrics every 15 s. A peer runs in the half of each round that hpcanary
// leaves idle, so that the machine's changes of speed fall on both.
func costOfOurs(b *testing.B, far *farSide, kind string, targets int, peers ...func()) probeCost {
	b.Helper()
	p := newProberOfMany(b, kind, targets)
	daemon := p.StartDaemon()
	var background sync.WaitGroup
	stop := make(chan struct{})
	url := "http://" + daemon.Address() + "/metrics"
	background.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(15 * time.Second):
				harness.Get(b, url)
			}
		}
	})
	for _, peer := range peers {
		far.awaitEndOfRound()
		background.Go(peer)
	}
	cost := far.costOf(b, daemon.Cmd.Process.Pid, targets)
	close(stop)
	background.Wait()
	daemon.Stop("TERM")

	stored := p.JSON("history", "many")
	stored.ExpectAllPass()
	databaseSize := len(p.Read("state/hpcanary.db"))
	cost.storedBytes = float64(databaseSize) / float64(len(stored.Results))
	return cost
}

func BenchmarkBesideThePeersProbe(b *testing.B) {
	far := serveFarSide(b, usualPort)
	bareLoopFar := serveFarSide(b, bareLoopPort)
	for _, kind := range []string{"dns", "tcp"} {
		b.Run(kind, func(b *testing.B) {
			var bare probeCost
			measureBareLoop := func() { bare = costOfBareLoop(b, bareLoopFar, kind) }
			ours := costOfOurs(b, far, kind, targetCount, measureBareLoop)
			blackbox := costOfBlackbox(b, far, kind)
			b.ReportMetric(ours.micros/bare.micros, "of-bare-loop")
			b.ReportMetric(ours.micros/blackbox.micros, "of-blackbox")
			b.ReportMetric(ours.micros, "us/probe")
			b.ReportMetric(ours.megabytes, "peak-MB")
			b.ReportMetric(ours.storedBytes, "bytes/result")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func BenchmarkBesideATenthOfTheTargets(b *testing.B) {
	far := serveFarSide(b, usualPort)
	few := costOfOurs(b, far, "tcp", targetCount/10)
	many := costOfOurs(b, far, "tcp", targetCount)
	b.ReportMetric(10*many.micros/few.micros, "times-the-CPU")
	b.ReportMetric(many.megabytes/few.megabytes, "times-the-memory")
	b.ReportMetric(0, "ns/op")
}

// plannedStart works out when a target's probe should have begun. Its result is valid until two rounds and a timeout
// after the start of its round.
func plannedStart(result results.Result, number int) time.Time {
	const timeout = 5 * time.Second
	roundStart := result.ValidUntil.Add(-timeout - 2*round)
	return roundStart.Add(time.Duration(number/targetsPerSlot) * slot)
}

// Half of the queries get no answer, and wait for their timeout. The others must still start on time.
func BenchmarkBesideThePlanWithHalfHanging(b *testing.B) {
	far := serveFarSide(b, usualPort)
	far.hangs.Store(true)
	p := newProberOfMany(b, "dns", targetCount)
	daemon := p.StartDaemon()
	time.Sleep(2*round + window)
	used := usageOf(daemon.Cmd.Process.Pid)
	daemon.Stop("TERM")

	var millisLate []float64
	hung := 0
	lastPlanned := map[string]time.Time{}
	for _, result := range p.JSON("history", "many").Results {
		number, isTarget := targetNumber(result.Target)
		if !isTarget {
			continue
		}
		planned := plannedStart(result, number)
		millisLate = append(millisLate, 1000*result.Start.Sub(planned).Abs().Seconds())
		last, wasSeen := lastPlanned[result.Target]
		if wasSeen && planned.Sub(last) > round+slot {
			b.Fatalf("%s missed a round", result.Target)
		}
		lastPlanned[result.Target] = planned
		if result.Reason == results.ReasonTimeout {
			hung++
		}
	}
	if len(millisLate) < 3*targetCount || hung < len(millisLate)*4/10 {
		b.Fatalf("only %d results, of which %d hung", len(millisLate), hung)
	}
	b.ReportMetric(results.Percentiles(millisLate, 0.99)[0], "p99-late-ms")
	b.ReportMetric(used.megabytes, "peak-MB")
	b.ReportMetric(0, "ns/op")
}

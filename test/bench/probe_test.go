package bench

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// Every prober starts its targets a hundred at a time, within the first half of each round.
const (
	benchRound, benchSlot = 10 * time.Second, 50 * time.Millisecond
	benchWindow           = 6 * benchRound
	benchTargets          = 10_000
	benchName             = "login.bench.test."
)

// The bare loop has a far side of its own, as it runs at the same time as ours.
const usualPort, barePort = 5300, 5301

func benchTarget(number, port int) string {
	return fmt.Sprintf("127.1.%d.%d:%d", number/250, number%250+1, port)
}

// farSide answers on every loopback address, and counts the probes that reach it. Its own CPU is no prober's.
type farSide struct {
	probes atomic.Int64
	// hangs makes every second DNS target silent.
	hangs atomic.Bool
}

func serveFarSide(b *testing.B, port int) *farSide {
	b.Helper()
	links, _ := net.Interfaces()
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			b.Skip("it listens on every address, so it runs only under scripts/bench")
		}
	}
	far := &farSide{}
	listener, err := net.Listen("tcp4", fmt.Sprint(":", port))
	socket, socketErr := net.ListenUDP("udp4", &net.UDPAddr{Port: port})
	err = cmp.Or(err, socketErr)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _, _ = listener.Close(), socket.Close() })
	_ = socket.SetReadBuffer(4 << 20)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			far.probes.Add(1)
			_ = conn.Close()
		}
	}()
	record, _ := dns.NewRR(benchName + " 60 A 192.0.2.1")
	server := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		far.probes.Add(1)
		if !far.hangs.Load() || question.Id%2 == 0 {
			reply := new(dns.Msg).SetReply(question)
			reply.Answer = []dns.RR{record}
			_ = w.WriteMsg(reply)
		}
	})}
	go func() { _ = server.ActivateAndServe() }()
	return far
}

// usage is a process's CPU time and its peak memory in MB.
func usage(pid int) (cpu time.Duration, megabytes float64) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	fields := strings.Fields(string(stat))
	user, _ := strconv.Atoi(fields[13])
	system, _ := strconv.Atoi(fields[14])
	kibibytes, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return time.Duration(user+system) * 10 * time.Millisecond, kibibytes * 1024 / 1e6
}

// costOf gives microseconds of CPU a probe over whole rounds, after two to warm up, and requires that the prober kept its rate.
func (f *farSide) costOf(b *testing.B, pid, targets int) (micros, megabytes float64) {
	b.Helper()
	time.Sleep(2 * benchRound)
	before, _ := usage(pid)
	counted := f.probes.Load()
	time.Sleep(benchWindow)
	after, megabytes := usage(pid)
	counted = f.probes.Load() - counted
	if float64(counted) < 0.97*float64(targets)*float64(benchWindow/benchRound) {
		b.Errorf("it made only %d probes", counted)
	}
	return float64((after - before).Microseconds()) / float64(counted), megabytes
}

// inRounds starts work for each target on the benchmark's plan, until stop is closed.
func inRounds(port int, slot time.Duration, stop <-chan struct{}, work func(target string)) {
	for round := time.Now(); ; round = round.Add(benchRound) {
		for number := range benchTargets {
			if number%100 == 0 {
				select {
				case <-stop:
					return
				case <-time.After(time.Until(round.Add(time.Duration(number/100) * slot))):
				}
			}
			go work(benchTarget(number, port))
		}
	}
}

// bareLoop only makes the call. The test binary runs it in place of any test.
func bareLoop(kind string) {
	inRounds(barePort, benchSlot, nil, func(target string) {
		if kind == "dns" {
			_, _, _ = (&dns.Client{Timeout: 5 * time.Second}).Exchange(new(dns.Msg).SetQuestion(benchName, dns.TypeA), target)
		} else if conn, err := net.DialTimeout("tcp", target, 5*time.Second); err == nil {
			_ = conn.Close()
		}
	})
}

// awaitEndOfRound passes over the first round, which is not on the schedule.
func (f *farSide) awaitEndOfRound() {
	time.Sleep(benchRound)
	for moved, tries := false, 0; tries < 200; tries++ {
		before := f.probes.Load()
		time.Sleep(2 * benchSlot)
		if moves := f.probes.Load() > before; moved && !moves {
			return
		} else if moves {
			moved = true
		}
	}
}

func measurePeer(b *testing.B, cmd *exec.Cmd, measure func(pid int) float64) float64 {
	b.Helper()
	if err := cmd.Start(); err != nil {
		b.Error(err)
		return 0
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	return measure(cmd.Process.Pid)
}

// costOfBlackbox leaves out its caller, and spreads the requests over the whole round, as Prometheus does.
func costOfBlackbox(b *testing.B, far *farSide, kind string) float64 {
	b.Helper()
	p := harness.NewProber(b, "")
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 200, DisableCompression: true}}
	p.Write("blackbox.yml", "modules:\n  tcp: {prober: tcp, tcp: {preferred_ip_protocol: ip4}}\n  dns: {prober: dns, dns: {preferred_ip_protocol: ip4, query_type: A, query_name: "+benchName+"}}")
	return measurePeer(b, exec.Command("prometheus-blackbox-exporter", "--config.file="+p.Dir+"/blackbox.yml", "--web.listen-address=127.0.0.1:9115"), func(pid int) float64 {
		stop := make(chan struct{})
		defer close(stop)
		go inRounds(usualPort, 2*benchSlot, stop, func(target string) {
			if response, err := client.Get("http://127.0.0.1:9115/probe?module=" + kind + "&target=" + target); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
			}
		})
		micros, _ := far.costOf(b, pid, benchTargets)
		return micros
	})
}

func benchProber(b *testing.B, kind string, targets int) *harness.Prober {
	b.Helper()
	var list []string
	for number := range targets {
		list = append(list, benchTarget(number, usualPort))
	}
	keys := map[string]string{"tcp": "targets", "dns": "query: " + benchName + ", servers"}[kind]
	return harness.NewProber(b, fmt.Sprintf("checks: {many: {kind: %s, every: %s, %s: [%s]}}", kind, benchRound, keys, strings.Join(list, ", ")))
}

// costOfOurs has /metrics scraped every 15 s, and counts that too. A peer runs in the half of each round that
// ours leaves idle, so that the machine's changes of speed fall on both.
func costOfOurs(b *testing.B, far *farSide, kind string, targets int, peers ...func()) (micros, megabytes, bytes float64) {
	b.Helper()
	p := benchProber(b, kind, targets)
	daemon := p.StartDaemon()
	var others sync.WaitGroup
	stop := make(chan struct{})
	url := "http://" + daemon.Address() + "/metrics"
	others.Go(func() {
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
		others.Go(peer)
	}
	micros, megabytes = far.costOf(b, daemon.Cmd.Process.Pid, targets)
	close(stop)
	others.Wait()
	daemon.Stop("TERM")
	stored := p.JSON("history", "many")
	stored.ExpectAllPass()
	return micros, megabytes, float64(len(p.Read("state/hpcanary.db"))) / float64(len(stored.Results))
}

func BenchmarkBesideThePeersProbe(b *testing.B) {
	far := serveFarSide(b, usualPort)
	bareFar := serveFarSide(b, barePort)
	for _, kind := range []string{"dns", "tcp"} {
		b.Run(kind, func(b *testing.B) {
			loop, bare := exec.Command(os.Args[0]), 0.0
			loop.Env = []string{"HPCANARY_BARE_LOOP=" + kind}
			ours, megabytes, bytes := costOfOurs(b, far, kind, benchTargets, func() {
				bare = measurePeer(b, loop, func(pid int) float64 { micros, _ := bareFar.costOf(b, pid, benchTargets); return micros })
			})
			b.ReportMetric(ours/bare, "of-bare-loop")
			b.ReportMetric(ours/costOfBlackbox(b, far, kind), "of-blackbox")
			b.ReportMetric(ours, "us/probe")
			b.ReportMetric(megabytes, "peak-MB")
			b.ReportMetric(bytes, "bytes/result")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func BenchmarkBesideATenthOfTheTargets(b *testing.B) {
	far := serveFarSide(b, usualPort)
	few, fewMB, _ := costOfOurs(b, far, "tcp", benchTargets/10)
	many, manyMB, _ := costOfOurs(b, far, "tcp", benchTargets)
	b.ReportMetric(10*many/few, "times-the-CPU")
	b.ReportMetric(manyMB/fewMB, "times-the-memory")
	b.ReportMetric(0, "ns/op")
}

// Half of the queries get no answer, and wait for their timeout. A result's plan follows from its valid_until.
func BenchmarkBesideThePlanWithHalfHanging(b *testing.B) {
	serveFarSide(b, usualPort).hangs.Store(true)
	p := benchProber(b, "dns", benchTargets)
	daemon := p.StartDaemon()
	time.Sleep(2*benchRound + benchWindow)
	_, megabytes := usage(daemon.Cmd.Process.Pid)
	daemon.Stop("TERM")
	const timeout = 5 * time.Second
	var lateness []float64
	hung, lastPlan := 0, map[string]time.Time{}
	for _, result := range p.JSON("history", "many").Results {
		var high, low int
		if read, _ := fmt.Sscanf(result.Target, "127.1.%d.%d:", &high, &low); read == 2 {
			planned := result.ValidUntil.Add(time.Duration((high*250+low-1)/100)*benchSlot - timeout - 2*benchRound)
			lateness = append(lateness, 1000*result.Start.Sub(planned).Abs().Seconds())
			if last, seen := lastPlan[result.Target]; seen && planned.Sub(last) > benchRound+benchSlot {
				b.Fatalf("%s missed a round", result.Target)
			}
			lastPlan[result.Target] = planned
			if result.Reason == results.ReasonTimeout {
				hung++
			}
		}
	}
	if len(lateness) < 3*benchTargets || hung < len(lateness)*4/10 {
		b.Fatalf("only %d results, of which %d hung", len(lateness), hung)
	}
	b.ReportMetric(results.Percentiles(lateness, 0.99)[0], "p99-late-ms")
	b.ReportMetric(megabytes, "peak-MB")
	b.ReportMetric(0, "ns/op")
}

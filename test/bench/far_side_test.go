package bench

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// Every prober starts its targets a hundred at a time, one slot apart, and so within the first half of each round.
const (
	targetCount    = 10_000
	targetsPerSlot = 100
	slot           = 50 * time.Millisecond
	round          = 10 * time.Second
	// window is how long a prober is measured for.
	window = 6 * round
)

const queryName = "login.bench.test."

// The bare loop has a far side of its own, as it runs at the same time as hpcanary.
const (
	usualPort    = 5300
	bareLoopPort = 5301
)

// targetAddress gives each target an address of its own on loopback.
func targetAddress(number, port int) string {
	return fmt.Sprintf("127.1.%d.%d:%d", number/250, number%250+1, port)
}

// targetNumber undoes targetAddress.
func targetNumber(address string) (number int, ok bool) {
	var high, low int
	_, err := fmt.Sscanf(address, "127.1.%d.%d:", &high, &low)
	return high*250 + low - 1, err == nil
}

// needsOnlyLoopback skips a benchmark that listens on every address, unless the machine has no other network.
func needsOnlyLoopback(b *testing.B) {
	b.Helper()
	links, _ := net.Interfaces()
	for _, link := range links {
		isUp := link.Flags&net.FlagUp != 0
		isLoopback := link.Flags&net.FlagLoopback != 0
		if isUp && !isLoopback {
			b.Skip("it listens on every address, so it runs only under scripts/bench")
		}
	}
}

// farSide answers TCP and DNS on every loopback address, and counts the probes that reach it.
// It runs in this process, so that its CPU counts for no prober.
type farSide struct {
	probes atomic.Int64
	// hangs leaves half of the DNS queries without an answer.
	hangs atomic.Bool
}

func serveFarSide(b *testing.B, port int) *farSide {
	b.Helper()
	needsOnlyLoopback(b)
	far := &farSide{}

	listener, err := net.Listen("tcp4", fmt.Sprint(":", port))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = listener.Close() })
	go far.serveTCP(listener)

	socket, err := net.ListenUDP("udp4", &net.UDPAddr{Port: port})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetReadBuffer(4 << 20)
	go far.serveDNS(socket)
	return far
}

func (f *farSide) serveTCP(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		f.probes.Add(1)
		_ = conn.Close()
	}
}

func (f *farSide) serveDNS(socket net.PacketConn) {
	record, _ := dns.NewRR(queryName + " 60 A 192.0.2.1")
	answer := func(w dns.ResponseWriter, question *dns.Msg) {
		f.probes.Add(1)
		if f.hangs.Load() && question.Id%2 != 0 {
			return
		}
		reply := new(dns.Msg).SetReply(question)
		reply.Answer = []dns.RR{record}
		_ = w.WriteMsg(reply)
	}
	server := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(answer)}
	_ = server.ActivateAndServe()
}

// awaitEndOfRound returns once probes have come and then stopped. It passes over the first round, which is not on the schedule.
func (f *farSide) awaitEndOfRound() {
	time.Sleep(round)
	wasBusy := false
	for range 200 {
		before := f.probes.Load()
		time.Sleep(2 * slot)
		isBusy := f.probes.Load() > before
		if wasBusy && !isBusy {
			return
		}
		wasBusy = isBusy
	}
}

// usage is a process's CPU time so far, and its peak memory.
type usage struct {
	cpu       time.Duration
	megabytes float64
}

var peakMemoryLine = regexp.MustCompile(`VmHWM:\s*(\d+)`)

func usageOf(pid int) usage {
	const tick = 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat))
	userTicks, _ := strconv.Atoi(fields[13])
	systemTicks, _ := strconv.Atoi(fields[14])

	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	peak := peakMemoryLine.FindStringSubmatch(string(status))[1]
	kibibytes, _ := strconv.ParseFloat(peak, 64)
	return usage{cpu: time.Duration(userTicks+systemTicks) * tick, megabytes: kibibytes * 1024 / 1e6}
}

// probeCost is what a prober spends.
type probeCost struct {
	// micros is the microseconds of CPU for one probe.
	micros float64
	// megabytes is the peak memory.
	megabytes float64
	// storedBytes is the room that one result takes. It is measured only for hpcanary.
	storedBytes float64
}

// costOf measures a prober over whole rounds, after two to warm up, and requires that it kept its rate.
func (f *farSide) costOf(b *testing.B, pid, targets int) probeCost {
	b.Helper()
	time.Sleep(2 * round)
	before := usageOf(pid)
	probesBefore := f.probes.Load()
	time.Sleep(window)
	after := usageOf(pid)
	probes := float64(f.probes.Load() - probesBefore)

	planned := float64(targets) * float64(window/round)
	if probes < 0.97*planned {
		b.Errorf("it made only %.0f probes", probes)
	}
	cpu := after.cpu - before.cpu
	return probeCost{micros: float64(cpu.Microseconds()) / probes, megabytes: after.megabytes}
}

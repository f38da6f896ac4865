package lab

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// limitEveryPort stands for a fabric of that rate. The lab's own is as fast as its CPUs happen to be.
func limitEveryPort(l *harness.Lab, rate string) {
	l.T.Helper()
	l.On("sw", "for node in c1 c2 c3 c4; do tc qdisc replace dev port-$node root tbf rate "+rate+" burst 32k latency 100ms; done")
}

func TestLabB1TheWholeFabricFallsToATenth(t *testing.T) {
	l := &alertingLab{Lab: harness.NewLab(t)}
	l.ConfigureEagerChecks("fabric: {kind: fabric, size: 512KiB, every: 2s, incident: {settle: 2s}, suites: [s]}")
	l.addReceiver()
	limitEveryPort(l.Lab, "80mbit")
	l.daemon = l.StartDaemon()
	l.AwaitRounds("fabric", 9).ExpectAllPass()
	harness.Contains(t, l.Get(l.daemon, "/checks/fabric"), "Against its own past", `<path class="band"`)

	began := time.Now()
	fault := l.BeginFault("B1")
	limitEveryPort(l.Lab, "8mbit")
	l.recordAlert(fault, l.nextAlert("opened degraded fabric"), `bandwidth has gone from \S+MB/s to \S+B/s, since`)
	history := l.JSON("history", "fabric").Results
	slowRounds := 0
	for _, result := range history[:slices.IndexFunc(history, results.Result.IsFault)] {
		if bandwidth, has := result.Values.Get(results.ValueBandwidth); has && bandwidth < 1.5e6 {
			slowRounds++
		}
	}
	if slowRounds > 3 {
		t.Errorf("it was degraded only after %d slow rounds", slowRounds)
	}

	l.daemon.Stop("KILL")
	sweep := l.Run("probe", "--suite=s", "--nodes=all")
	harness.Contains(t, harness.OneLine(sweep.Stdout), "NO-GO", "Compared with the usual levels", "times slower than usual")
	l.daemon = l.StartDaemon()
	l.AwaitRounds("fabric", 2)
	l.JSON("status").Expect("fabric", "warn slowed")

	harness.Contains(t, l.MustRun("baseline"), "slowed since")
	harness.Lacks(t, l.MustRun("baseline", "--accept", "fabric"), "slowed since")
	l.nextAlert("recovered degraded fabric")
	l.expectNoDowntime(began)
}

// importRates gives a site's command a past of so many days, with a result each half hour. Its next results go on from there.
// The rates scatter by a tenth, swing by a third each day, and one in 200 is a tenth of what it should be.
func importRates(l *harness.Lab, days int, shareAt func(day float64) float64) {
	l.T.Helper()
	random := rand.New(rand.NewPCG(19, 19))
	first := time.Now().Add(-time.Duration(days) * 24 * time.Hour)
	var lines strings.Builder
	var usual float64
	for at := first; at.Before(time.Now()); at = at.Add(30 * time.Minute) {
		day := at.Sub(first).Hours() / 24
		usual = 5e9 * shareAt(day) * math.Exp(0.3*math.Sin(2*math.Pi*day))
		rate := usual * math.Exp(0.1*random.NormFloat64())
		if random.IntN(200) == 0 {
			rate /= 10
		}
		result := results.Result{Check: "ior", Start: at, ValidUntil: at.Add(time.Hour), Origin: results.Scheduled, Vantage: "v"}
		result.Status = results.Pass
		result.Values.Set("rate", rate)
		_ = json.NewEncoder(&lines).Encode(result)
	}
	l.Write("past.jsonl", lines.String())
	const check = "vantage: v\nchecks:\n" +
		"  ior: {kind: command, command: echo %.0f, every: 2s, values: {rate: {pattern: '(\\d+)', unit: B/s}}}\n"
	l.Configure(fmt.Sprintf(check, usual))
	l.MustRun("import", "past.jsonl")
}

func TestLabB2B3ADecayIsToldAndNoiseIsNot(t *testing.T) {
	const generated = "a generated past, imported"
	l := &alertingLab{Lab: harness.NewLab(t)}
	importRates(l.Lab, 27, func(float64) float64 { return 1 })
	l.addReceiver()
	fault := l.BeginFault("B3").WithStandIn(generated)
	l.daemon = l.StartDaemon()
	l.AwaitRounds("ior", 4).ExpectAllPass()
	fault.RecordOutput("baseline", l.MustRun("baseline"), `ior rate .*? as usual`)
	l.daemon.Stop("TERM")

	l.MustScript("rm -r state")
	importRates(l.Lab, 27, func(day float64) float64 { return math.Pow(0.98, max(day-3, 0)) })
	l.addReceiver()
	fault = l.BeginFault("B2").WithStandIn(generated)
	l.daemon = l.StartDaemon()
	l.recordAlert(fault, l.nextAlert("opened degraded ior"), `rate has gone from \S+ to \S+, since`)
}

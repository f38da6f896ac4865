package e2e

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

func TestACommandEndsWhenTheDaemonIsKilled(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "")
	p.Configure("checks: {slow: {kind: command, command: 'sleep 170 & echo $! >" + p.Dir + "/child; wait', timeout: 3m}}")
	daemon := p.StartDaemon()
	harness.Eventually(t, "the command to start", func() bool { return p.Read("child") != "" })
	daemon.Stop("KILL")
	hasEnded := func() bool { return p.Script("ps -o stat= -p $(cat child) | grep -qv Z").Code != 0 }
	if !harness.Poll(50*time.Millisecond, time.Minute, hasEnded) {
		t.Error("the command's child is still running")
	}
}

func TestSamplesThatWaitOutlastARestart(t *testing.T) {
	t.Parallel()
	carbon := harness.OwnLoopbackHost() + ":2003"
	victoria := harness.NewWebhook(t)
	victoria.Refuses.Store(true)
	p := newPortProber(t)
	p.AddToConfig(fmt.Sprintf("outputs: {graphite: {address: %s, every: 1s}, victoriametrics: {url: %s, every: 1s}}", carbon, victoria.URL))
	daemon := p.StartDaemon()
	harness.Eventually(t, "samples to wait", func() bool { return victoria.Refused.Load() >= 5 })
	daemon.Stop("KILL")
	killedAt := time.Now().Unix()

	listener, err := net.Listen("tcp", carbon)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var mu sync.Mutex
	earlier := map[int64]bool{}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			lines, _ := io.ReadAll(conn)
			_ = conn.Close()
			var name, value string
			var at int64
			_, _ = fmt.Sscan(string(lines), &name, &value, &at)
			mu.Lock()
			if at < killedAt {
				earlier[at] = true
			}
			mu.Unlock()
		}
	}()
	victoria.Refuses.Store(false)
	p.Configure(strings.ReplaceAll(strings.SplitN(p.Read("hpcanary.yaml"), "\n", 3)[2], "every: 1s}", "every: 1h}"))
	p.StartDaemon()
	harness.Eventually(t, "the samples from before the kill", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(earlier) >= 2 && len(victoria.Bodies()) >= 4
	})
}

// oldResults are two days of them, from long ago.
func oldResults(every time.Duration) string {
	raw := newGenerator(1, 1)
	raw.addRounds("port", every, 1, func(at time.Time) []results.Result {
		var result results.Result
		result.Status = results.Pass
		result.Notes.Set("token", at.String())
		return []results.Result{result}
	})
	return raw.String()
}

func TestAnExportThatWindowsHasSavedIsRead(t *testing.T) {
	t.Parallel()
	p := newPortProber(t)
	p.Write("plain.jsonl", oldResults(time.Hour))
	p.MustScript(`sed 's/$/\r/' plain.jsonl | iconv -t UTF-16 >windows.jsonl`)
	harness.Lacks(t, p.MustRun("import", "windows.jsonl"), "Imported 0 ")
	harness.Contains(t, p.MustRun("import", "plain.jsonl"), "Imported 0 ")
}

func TestAConfigThatWouldSwellIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "")
	var aliased, flat strings.Builder
	aliased.WriteString("x-long: &long " + strings.Repeat("x", 600_000) + "\nchecks:\n")
	for i := range 2000 {
		fmt.Fprintf(&aliased, "  c%d: {kind: command, command: *long}\n", i)
	}
	for i := 0; flat.Len() < 8_000_000; i++ {
		fmt.Fprintf(&flat, "%x: 1\n", i)
	}
	for config, limit := range map[string]string{aliased.String(): "32 MiB", flat.String(): "250000"} {
		p.Configure(config)
		harness.ExpectError(t, p.Script("ulimit -v 1500000; hpcanary validate"), limit)
	}
}

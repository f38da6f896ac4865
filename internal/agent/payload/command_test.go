package payload

import (
	"context"
	"fmt"
	"testing"
	"time"

	"hpcanary/results"
)

func expectCommand(t *testing.T, command Command, want string) {
	t.Helper()
	result := command.Execute(t.Context(), t.TempDir(), nil)
	if got := fmt.Sprint(result.Status, " ", result.Reason, " ", []results.Entry[float64](result.Values)); got != want {
		t.Errorf("want %s, got %s: %s", want, got, result.Message)
	}
}

func TestCommandIsReadAsAPlugin(t *testing.T) {
	twoLines := `echo "OK | /=2MB;5;9 'in use'=50% n=U"; echo "more | t=20ms c=7c"`
	expectCommand(t, Command{Line: twoLines}, "pass  [{root 2e+06} {in_use 0.5} {t 0.02} {c 7}]")
	expectCommand(t, Command{Line: "echo 'DISK WARNING - 9% free'; exit 1"}, "warn exit []")
	expectCommand(t, Command{Line: "echo 'nearly full | n=1;0;5'; exit 1"}, "warn exit [{n 1}]")
	expectCommand(t, Command{Line: "exit 1", IsPlugin: new(true)}, "warn exit []")
	expectCommand(t, Command{Line: "echo 'down | n=0'; exit 2"}, "fail exit [{n 0}]")
	expectCommand(t, Command{Line: "echo 'UNKNOWN: no such sensor'; exit 3"}, "unknown exit []")
}

func TestACommandThatIsNoPluginFailsUnlessItExitsZero(t *testing.T) {
	for _, line := range []string{
		"exit 1", "exit 3", "no-such-program", "kill -SEGV $$", "echo 'WARNING: no such module' >&2; exit 1",
		"echo 'a.c:1: warning: unused'; exit 1", "echo 'IOR-4.0'; echo 'WARNING: incorrect data on read'; exit 1",
		"echo 'WARNING: no OpenFabrics device could be opened.'; echo 'test FAILED'; exit 1",
		"echo 'WARNING: no such device'; echo 'test FAILED' >&2; exit 1",
	} {
		expectCommand(t, Command{Line: line}, "fail exit []")
	}
	expectCommand(t, Command{Line: "echo 'n=1000 | time=3.2s'; echo residual FAILED; exit 1"}, "fail exit [{time 3.2}]")
	expectCommand(t, Command{Line: "echo 'WARNING: incorrect data on read'; exit 1", IsPlugin: new(false)}, "fail exit []")
	expectCommand(t, Command{Line: "no-such-program", OnProber: true}, "unknown exit []")
	expectCommand(t, Command{Line: "exit 1", OnProber: true}, "warn exit []")
	expectCommand(t, Command{Line: "exit 7", OnProber: true}, "fail exit []")
}

func TestOneWrongResultAmongRightOnesFails(t *testing.T) {
	expectCommand(t, Command{Line: "echo '... PASSED'; echo '... FAILED'", Expect: "PASSED", Reject: "FAILED"}, "fail mismatch []")
	expectCommand(t, Command{Line: "echo '... PASSED'; echo FAILED >&2", Reject: "FAILED"}, "fail mismatch []")
	expectCommand(t, Command{Line: "echo '... PASSED'", Expect: "PASSED", Reject: "FAILED"}, "pass  []")
}

// The outputs are made up, in the shapes that HPL, the OSU benchmarks and IOR print.
func TestPatternsTurnOutputIntoValues(t *testing.T) {
	hpl := Command{Expect: "PASSED", Values: []ValuePattern{{Name: "gflops", Pattern: `^WR\S+(?:\s+\S+){5}\s+(\S+)`, Scale: 1}}}
	hpl.Line = "echo 'WR11C2R4 1000 192 2 2 0.31 2.1500e+00'; echo '...... PASSED'"
	expectCommand(t, hpl, "pass  [{gflops 2.15}]")
	hpl.Line = "echo 'WR11C2R4 1000 192 2 2 0.31 2.1500e+00'; echo '...... FAILED'"
	expectCommand(t, hpl, "fail mismatch [{gflops 2.15}]")

	osu := Command{Values: []ValuePattern{{Name: "latency", Pattern: `^\d+\s+(\S+)`, Scale: 1e-6}}}
	osu.Line = `printf '4 1.80\n8   1.90\n'`
	expectCommand(t, osu, "pass  [{latency 1.9e-06}]")

	ior := Command{Values: []ValuePattern{{Name: "write_rate", Pattern: `Max Write:\s+(\S+)`, Scale: 1 << 20}}}
	ior.Line = "echo 'Max Write: 2.00 MiB/sec'"
	expectCommand(t, ior, "pass  [{write_rate 2.097152e+06}]")
	ior.Line = "echo 'Max Write: nan MiB/sec'"
	expectCommand(t, ior, "fail mismatch []")
}

func TestTheLastOfManyMatchesCounts(t *testing.T) {
	digit := ValuePattern{Name: "n", Pattern: `^(\d)`, Scale: 1}
	expectCommand(t, Command{Line: "yes 1 | head -n 100001; echo 2", Values: []ValuePattern{digit}}, "pass  [{n 2}]")
}

func TestACommandThatNeverEndsFails(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	endless := Command{Line: "yes 'OK | n=1'"}
	got := endless.Execute(ctx, "", nil)
	if got.Reason != results.ReasonTimeout || len(got.Values) > 0 {
		t.Errorf("got %+v", got)
	}
}

package trial

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

var epoch = time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)

var findings = map[rune]results.Finding{
	'.': {Status: results.Pass}, 'x': {Status: results.Fail, Reason: results.ReasonRefused}, 'd': {Status: results.Fail, Reason: results.ReasonResolve},
	'?': {Status: results.Unknown, Reason: results.ReasonProber}, 'c': {Status: results.Unknown, Reason: results.ReasonLost}, 'w': {Status: results.Warn, Reason: results.ReasonBusy},
}

// bench is a store with made-up evidence for a trial of ten hours.
type bench struct {
	*testing.T
	state *store.Store
	made  int
	ended time.Time
	gaps  []results.Period
}

func newBench(t *testing.T) *bench {
	t.Helper()
	state, err := store.Open(t.TempDir(), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	return &bench{T: t, state: state, ended: epoch.Add(100 * time.Hour)}
}

func (b *bench) add(result results.Result, at time.Duration) {
	result.Vantage = fmt.Sprint("v", b.made)
	result.Start = epoch.Add(at)
	result.ValidUntil = epoch.Add(at + time.Hour)
	b.state.Add(result)
}

// hours takes a letter of findings for each hour. A space is none.
func (b *bench) hours(letters string) *bench {
	for hour, letter := range letters {
		if finding, known := findings[letter]; known {
			b.add(results.Result{Check: "login", Origin: results.Scheduled, Finding: finding}, time.Duration(hour)*time.Hour)
		}
	}
	return b
}

// jobs takes a letter for each job, and for each node of a job its value: 0 fails, and -1 passes without any.
func (b *bench) jobs(letters string, values ...[]float64) *bench {
	for i, letter := range letters {
		notes := results.Notes{{Name: results.NoteTrial, Value: "t"}, {Name: results.NoteShape, Value: "3-nodes"}}
		for node := range 3 * min(len(values), 1) {
			target := results.Result{Check: "hpl", Origin: results.Trial, Target: fmt.Sprint("c", node), Finding: findings['.'], Notes: notes}
			target.Values = (results.Measures{{Name: "gflops", Value: values[i][node]}})
			if values[i][node] == 0 {
				target.Finding = findings['x']
				target.Values = nil
			} else if values[i][node] < 0 {
				target.Values = nil
			}
			b.add(target, time.Duration(i)*time.Minute)
		}
		b.add(results.Result{Check: "hpl", Origin: results.Trial, Finding: findings[letter], Notes: append(notes, results.Entry[string]{Name: "token", Value: fmt.Sprint(i)})}, time.Duration(i)*time.Minute)
	}
	return b
}

// expect takes the status of the trial and of each clause, and then starts afresh.
func (b *bench) expect(want, clauses string) Verdict {
	b.Helper()
	terms, err := ReadTerms("terms", []byte("name: t\nduration: 10h\n"+clauses))
	if err != nil || b.state.Flush() != nil {
		b.Fatal(err)
	}
	record := store.Trial{Name: "t", Vantage: fmt.Sprint("v", b.made), Created: epoch, Ended: b.ended, Gaps: b.gaps, Revisions: []store.Revision{
		{Terms: terms.Text, Rules: terms.Over(config.DefaultRules()), Checks: []store.FrozenCheck{{Check: "login"}, {Check: "hpl"}}},
	}}
	verdict, err := Judge(b.state, record, epoch.Add(100*time.Hour))
	got := string(verdict.Status) + ":"
	for _, clause := range verdict.Clauses {
		got += " " + string(clause.Status)
	}
	b.made++
	if got != want || err != nil {
		b.Errorf("want %s, got %s: %+v, %v", want, got, verdict.Clauses, err)
	}
	return verdict
}

func TestUnknownTimeThatCouldTurnAClauseLeavesItUnproven(t *testing.T) {
	b := newBench(t)
	terms := "availability: {login: {at_least: 80%, longest_outage: 2h}}"
	b.hours("..xx......").expect("pass: pass pass", terms)
	b.hours("..xx..x...").expect("fail: fail pass", terms)
	b.hours("..xx.. ...").expect("unknown: unknown pass", terms)
	b.hours("..x?......").expect("pass: pass pass", terms)
	b.hours("..x?x.....").expect("unknown: unknown unknown", terms)
	b.hours("..xxx.....").expect("fail: fail fail", terms)
	b.hours("          ").expect("unknown: unknown unknown", terms)
	b.hours("... ......").expect("unknown: unknown unknown", "availability: {login: {at_least: 50%, max_unknown: 5%}}")
	b.hours("..ddd.....").expect("pass: pass pass", terms+"\nexclude: {reasons: [resolve]}")
}

func TestTheClockStartsWithAResultAndOutagesMayMoveItsEnd(t *testing.T) {
	b := newBench(t)
	expect := func(letters, action, want string, from, to time.Duration) {
		t.Helper()
		verdict := b.hours(letters).expect(want, "availability: {login: {at_least: 90%}}\non_outage: "+action)
		if verdict.Clock.From.Sub(epoch) != from*time.Hour || verdict.Clock.To.Sub(epoch) != to*time.Hour {
			t.Errorf("%s: got %+v", letters, verdict.Clock)
		}
	}
	expect("  ..........xxx", "count", "pass: pass", 2, 12)
	expect("..xxx........x", "extend", "pass: pass pass", 0, 13)
	expect("..xx.x.x.....", "{action: extend, longer_than: 1h}", "fail: fail pass", 0, 12)
	expect("..xxx..........", "restart", "pass: pass pass", 5, 15)
	expect("........x.......x........", "restart", "fail: pass fail", 17, 20)
}

func TestANoteExcusesOnlyAPartyThatTheTermsExclude(t *testing.T) {
	b := newBench(t)
	for exclude, want := range map[string]string{"": "fail: fail", "exclude: {responsible: outside}": "pass: pass"} {
		note := health.Note{Check: "login", Vantage: fmt.Sprint("v", b.made), Period: results.Period{From: epoch, To: epoch.Add(5 * time.Hour)}, Responsible: "outside"}
		if err := b.state.AddOverlay(store.Overlay{Notes: []health.Note{note}}); err != nil {
			t.Fatal(err)
		}
		b.hours("..xxx.....").expect(want, "availability: {login: {at_least: 99%}}\n"+exclude)
	}
}

func TestJobSuccess(t *testing.T) {
	b := newBench(t)
	terms := "workload: [{check: hpl, nodes: 3, at_least: 75%, min_runs: 4}]"
	b.jobs("...xw").expect("pass: pass", terms)
	b.jobs("...w").expect("unknown: unknown", terms)
	b.jobs("x").expect("unknown: unknown", terms)
	b.jobs("xx").expect("fail: fail", terms)
	b.jobs("...xc").expect("fail: fail", terms)
	b.jobs("...x??").expect("unknown: unknown", terms)
}

func TestAWorkloadThatWasNotWatchedIsUnproven(t *testing.T) {
	b := newBench(t)
	terms := "workload: [{check: hpl, nodes: 3}]"
	cutOff := func(at time.Duration) *bench {
		b.add(results.Result{Check: "hpl", Origin: results.Trial, Finding: findings['x'], Notes: results.Notes{{Name: results.NoteTrial, Value: "t"}, {Name: results.NoteShape, Value: "3-nodes"}}}, at)
		return b
	}
	cutOff(time.Hour).jobs("..").expect("unknown: unknown", terms)
	cutOff(9*time.Hour+40*time.Minute).jobs("..").expect("pass: pass", terms)
	cutOff(30*time.Second).jobs("..").expect("pass: pass", terms)
	b.gaps = []results.Period{{From: epoch.Add(time.Hour), To: epoch.Add(2 * time.Hour)}}
	b.jobs("..").expect("unknown: unknown", terms)
	b.jobs("..").expect("pass: pass", "workload: [{check: hpl, nodes: 3, max_unknown: 11%}]")
	b.gaps, b.ended = nil, time.Time{}
	b.jobs("..").expect("unknown: unknown", terms)
}

func TestOnlyTheTermsExcuseAJob(t *testing.T) {
	b := newBench(t)
	terms := "workload: [{check: hpl, nodes: 3}]\n"
	early := results.Period{From: epoch, To: epoch.Add(5 * time.Hour)}
	under := func(overlay store.Overlay) *bench {
		if err := b.state.AddOverlay(overlay); err != nil {
			t.Fatal(err)
		}
		return b.jobs("..x.")
	}
	maintenance := func() *bench {
		return under(store.Overlay{Windows: []health.Window{{ID: fmt.Sprint("m", b.made), Vantage: fmt.Sprint("v", b.made), Period: early, Declared: epoch}}})
	}
	maintenance().expect("fail: fail", terms)
	if verdict := maintenance().expect("pass: pass", terms+"scheduled: excluded"); verdict.Jobs[0].Excused != 1 {
		t.Errorf("got %+v", verdict.Jobs)
	}
	under(store.Overlay{Notes: []health.Note{{Check: "login", Vantage: fmt.Sprint("v", b.made), Period: early, Responsible: "outside"}}}).hours("xxx.......").
		expect("fail: pass fail", terms+"availability: {login: {at_least: 99%}}\nexclude: {responsible: outside}")
}

func TestFailedRunsThatNoClauseJudgesLeaveABoundUnproven(t *testing.T) {
	b := newBench(t)
	terms := "values: [{check: login, value: " + health.WholeTime + ", at_most: 1s}]\n"
	b.hours("..........").expect("pass: pass", terms)
	b.hours("...xxxxxxx").expect("unknown: unknown", terms)
	b.hours("...xxxxxxx").expect("pass: pass pass", terms+"availability: {login: {at_least: 20%}}")
}

func TestANodeThatPassesWithoutTheValueLeavesItUnproven(t *testing.T) {
	b := newBench(t)
	terms := "workload: [{check: hpl, nodes: 3}]\nvalues: [{check: hpl, value: gflops, at_least: 90}]"
	b.jobs("..", []float64{100, 100, 100}, []float64{100, -1, 100}).expect("unknown: pass unknown", terms)
	b.jobs(".", []float64{80, -1, 100}).expect("fail: pass fail", terms)
}

func TestValuesPeersAndCoverage(t *testing.T) {
	b := newBench(t)
	terms := "workload: [{check: hpl, nodes: 3, at_least: 1%}]\nvalues: [{check: hpl, value: gflops, at_least: 90, variation: 2%, within_peers: 5%}]\ncoverage: {nodes: 'c[0-2]'}"
	even := []float64{100, 95, 120}
	lagging := []float64{100, 94, 100}
	b.jobs("...", even, even, even).expect("pass: pass pass pass pass pass", terms)
	b.jobs("..", even, even).expect("unknown: pass pass unknown pass pass", terms)
	b.jobs("...", even, even, []float64{89.9, 95, 130}).expect("fail: pass fail pass pass pass", terms)
	b.jobs("...", even, even, []float64{110, 105, 130}).expect("fail: pass pass fail pass pass", terms)
	b.jobs("...", lagging, lagging, lagging).expect("fail: pass pass pass fail pass", terms)
	b.jobs("...").expect("unknown: pass unknown unknown unknown unknown", terms)
	dead := []float64{100, 0, 100}
	if verdict := b.jobs("xxx", dead, dead, dead).expect("fail: fail pass pass unknown fail", terms); len(verdict.Nodes) != 1 || verdict.Nodes[0].Node != "c1" || verdict.Nodes[0].Failures != 3 {
		t.Errorf("got %+v", verdict.Nodes)
	}
}

const exampleConfig = `clusters: {c: {batch: slurm}}
services: {users: {all_of: [login, batch]}}
checks:
  login: {kind: tcp, targets: [a:22]}
  batch: {kind: job}
  nodes: {kind: nodes}
  soak: {kind: soak}
  hpl: {kind: command, from: compute, command: xhpl, values: {gflops: 'x (\d+)'}}`

func bind(t *testing.T, text []byte) error {
	t.Helper()
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte(exampleConfig), 0o600); err != nil {
		t.Fatal(err)
	}
	plan, err := probes.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	terms, err := ReadTerms("terms", text)
	if err != nil {
		return err
	}
	return terms.Bind(plan)
}

func TestTheExamplesFitAConfigAndBadTermsSayWhy(t *testing.T) {
	for _, name := range []string{"burn-in", "thirty-days"} {
		if text, err := os.ReadFile("../../examples/" + name + ".yaml"); err != nil || bind(t, text) != nil {
			t.Errorf("%s: %v, %v", name, err, bind(t, text))
		}
	}
	for clauses, words := range map[string]string{
		"": "could not fail", "availability: {logn: {at_least: 9%}}": "did you mean login?", "availability: {login: {at_least: 0%}}": "never be missed",
		"workload: [{check: login, nodes: 1}]": "does not run in a job", "workload: [{check: batch, nodes: 1, for: 1m}]": "leave out for",
		"workload: [{check: soak, nodes: 1, for: 1h}]": "do not fit", "workload: [{check: soak, nodes: 9}]\nmax_nodes: 8": "could never run",
		"values: [{check: batch, value: gflops, at_least: 1}]": "does not measure", "values: [{check: batch, value: queue, at_most: 1GB}]": "another unit",
	} {
		if err := bind(t, []byte("name: t\nduration: 1h\n"+clauses)); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: want %q, got %v", clauses, words, err)
		}
	}
}

func TestANoteExcusesNoJobThatFailsAfterTheIncidentHasChanged(t *testing.T) {
	b := newBench(t)
	for later, want := range map[rune]string{'x': "pass: pass pass", 'd': "fail: pass fail"} {
		for i, letter := range []rune{'x', 'x', later} {
			b.add(results.Result{Check: "hpl", Origin: results.Scheduled, Finding: findings[letter]}, time.Duration(i)*30*time.Second)
		}
		b.add(results.Result{Check: "hpl", Origin: results.Scheduled, Finding: findings['.']}, time.Hour)
		note := health.Note{Check: "hpl", Vantage: fmt.Sprint("v", b.made), Period: results.Period{From: epoch, To: epoch.Add(31 * time.Second)}, Responsible: "outside"}
		if err := b.state.AddOverlay(store.Overlay{Notes: []health.Note{note}}); err != nil {
			t.Fatal(err)
		}
		b.jobs("..x.").expect(want, "availability: {hpl: {at_least: 1%}}\nworkload: [{check: hpl, nodes: 3}]\nexclude: {responsible: outside}")
	}
}

func TestBoundsInTwoUnitsAreRefused(t *testing.T) {
	for bounds, isRefused := range map[string]bool{"at_least: 5, at_most: 10GB/s": true, "at_least: 1s, at_most: 10GB/s": true, "at_least: 0, at_most: 1s": false, "at_least: 5MB/s, at_most: 1GB/s": false} {
		if _, err := ReadTerms("terms", []byte("name: t\nduration: 1h\nvalues: [{check: c, value: v, "+bounds+"}]")); (err != nil) != isRefused {
			t.Errorf("%s: %v", bounds, err)
		}
	}
}

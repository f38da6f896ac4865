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

// findings are by the letter that stands for each in a test.
var findings = map[rune]results.Finding{
	'.': {Status: results.Pass},
	'x': {Status: results.Fail, Reason: results.ReasonRefused},
	'd': {Status: results.Fail, Reason: results.ReasonResolve},
	'?': {Status: results.Unknown, Reason: results.ReasonProber},
	'c': {Status: results.Unknown, Reason: results.ReasonLost},
	'w': {Status: results.Warn, Reason: results.ReasonBusy},
}

// fixture is a store with made-up evidence for a trial of ten hours.
type fixture struct {
	*testing.T
	state *store.Store
	// cases counts the calls of expect. Each case has a vantage of its own, and so sees none of the others' evidence.
	cases int
	ended time.Time
	gaps  []results.Period
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	state, err := store.Open(t.TempDir(), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	return &fixture{T: t, state: state, ended: epoch.Add(100 * time.Hour)}
}

func (f *fixture) vantage() string { return fmt.Sprintf("v%d", f.cases) }

// outsideNote puts an outage of the check on an outside party.
func (f *fixture) outsideNote(check string, period results.Period) store.Overlay {
	return store.Overlay{Notes: []health.Note{{Check: check, Vantage: f.vantage(), Period: period, Responsible: "outside"}}}
}

func workloadNotes() results.Notes {
	return results.Notes{{Name: results.NoteTrial, Value: "t"}, {Name: results.NoteShape, Value: "3-nodes"}}
}

func (f *fixture) add(result results.Result, at time.Duration) {
	result.Vantage = f.vantage()
	result.Start = epoch.Add(at)
	result.ValidUntil = epoch.Add(at + time.Hour)
	f.state.Add(result)
}

// hours takes a letter of findings for each hour. A space is none.
func (f *fixture) hours(letters string) *fixture {
	for hour, letter := range letters {
		if finding, known := findings[letter]; known {
			f.add(results.Result{Check: "login", Origin: results.Scheduled, Finding: finding}, time.Duration(hour)*time.Hour)
		}
	}
	return f
}

// jobs takes a letter for each job, and for each node of a job its value: 0 fails, and -1 passes without any.
func (f *fixture) jobs(letters string, values ...[]float64) *fixture {
	for i, letter := range letters {
		at := time.Duration(i) * time.Minute
		for node := range 3 * min(len(values), 1) {
			target := results.Result{Check: "hpl", Origin: results.Trial, Target: fmt.Sprint("c", node), Notes: workloadNotes()}
			target.Finding = findings['.']
			switch value := values[i][node]; {
			case value == 0:
				target.Finding = findings['x']
			case value > 0:
				target.Values = results.Measures{{Name: "gflops", Value: value}}
			}
			f.add(target, at)
		}
		verdict := results.Result{Check: "hpl", Origin: results.Trial, Finding: findings[letter], Notes: workloadNotes()}
		verdict.Notes.Set(results.NoteToken, fmt.Sprint(i))
		f.add(verdict, at)
	}
	return f
}

// expect takes the status of the trial and of each clause, and then starts afresh.
func (f *fixture) expect(want, clauses string) Verdict {
	f.Helper()
	terms, err := ReadTerms("terms", []byte("name: t\nduration: 10h\n"+clauses))
	must(f.T, err)
	must(f.T, f.state.Flush())
	revision := store.Revision{
		Terms:  terms.Text,
		Rules:  terms.ApplyTo(config.DefaultRules()),
		Checks: []store.FrozenCheck{{Check: "login"}, {Check: "hpl"}},
	}
	record := store.Trial{Name: "t", Vantage: f.vantage(), Created: epoch, Ended: f.ended, Gaps: f.gaps}
	record.Revisions = []store.Revision{revision}
	verdict, err := Judge(f.state, record, epoch.Add(100*time.Hour))
	got := string(verdict.Status) + ":"
	for _, clause := range verdict.Clauses {
		got += " " + string(clause.Status)
	}
	f.cases++
	if got != want || err != nil {
		f.Errorf("want %s, got %s: %+v, %v", want, got, verdict.Clauses, err)
	}
	return verdict
}

func TestUnknownTimeThatCouldTurnAClauseLeavesItUnproven(t *testing.T) {
	f := newFixture(t)
	terms := "availability: {login: {at_least: 80%, longest_outage: 2h}}"
	f.hours("..xx......").expect("pass: pass pass", terms)
	f.hours("..xx..x...").expect("fail: fail pass", terms)
	f.hours("..xx.. ...").expect("unknown: unknown pass", terms)
	f.hours("..x?......").expect("pass: pass pass", terms)
	f.hours("..x?x.....").expect("unknown: unknown unknown", terms)
	f.hours("..xxx.....").expect("fail: fail fail", terms)
	f.hours("          ").expect("unknown: unknown unknown", terms)
	f.hours("... ......").expect("unknown: unknown unknown", "availability: {login: {at_least: 50%, max_unknown: 5%}}")
	f.hours("..ddd.....").expect("pass: pass pass", terms+"\nexclude: {reasons: [resolve]}")
}

func TestTheClockStartsWithAResultAndOutagesMayMoveItsEnd(t *testing.T) {
	f := newFixture(t)
	expect := func(letters, action, want string, from, to time.Duration) {
		t.Helper()
		verdict := f.hours(letters).expect(want, "availability: {login: {at_least: 90%}}\non_outage: "+action)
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
	f := newFixture(t)
	for exclude, want := range map[string]string{"": "fail: fail", "exclude: {responsible: outside}": "pass: pass"} {
		must(t, f.state.AddOverlay(f.outsideNote("login", results.Period{From: epoch, To: epoch.Add(5 * time.Hour)})))
		f.hours("..xxx.....").expect(want, "availability: {login: {at_least: 99%}}\n"+exclude)
	}
}

func TestJobSuccess(t *testing.T) {
	f := newFixture(t)
	terms := "workload: [{check: hpl, nodes: 3, at_least: 75%, min_runs: 4}]"
	f.jobs("...xw").expect("pass: pass", terms)
	f.jobs("...w").expect("unknown: unknown", terms)
	f.jobs("x").expect("unknown: unknown", terms)
	f.jobs("xx").expect("fail: fail", terms)
	f.jobs("...xc").expect("fail: fail", terms)
	f.jobs("...x??").expect("unknown: unknown", terms)
}

func TestAWorkloadThatWasNotWatchedIsUnproven(t *testing.T) {
	f := newFixture(t)
	terms := "workload: [{check: hpl, nodes: 3}]"
	cutOff := func(at time.Duration) *fixture {
		f.add(results.Result{Check: "hpl", Origin: results.Trial, Finding: findings['x'], Notes: workloadNotes()}, at)
		return f
	}
	cutOff(time.Hour).jobs("..").expect("unknown: unknown", terms)
	cutOff(9*time.Hour+40*time.Minute).jobs("..").expect("pass: pass", terms)
	cutOff(30*time.Second).jobs("..").expect("pass: pass", terms)
	f.gaps = []results.Period{{From: epoch.Add(time.Hour), To: epoch.Add(2 * time.Hour)}}
	f.jobs("..").expect("unknown: unknown", terms)
	f.jobs("..").expect("pass: pass", "workload: [{check: hpl, nodes: 3, max_unknown: 11%}]")
	f.gaps = nil
	f.ended = time.Time{}
	f.jobs("..").expect("unknown: unknown", terms)
}

func TestOnlyTheTermsExcuseAJob(t *testing.T) {
	f := newFixture(t)
	terms := "workload: [{check: hpl, nodes: 3}]\n"
	early := results.Period{From: epoch, To: epoch.Add(5 * time.Hour)}
	under := func(overlay store.Overlay) *fixture {
		if err := f.state.AddOverlay(overlay); err != nil {
			t.Fatal(err)
		}
		return f.jobs("..x.")
	}
	maintenance := func() *fixture {
		window := health.Window{ID: fmt.Sprint("m", f.cases), Vantage: f.vantage(), Period: early, Declared: epoch}
		return under(store.Overlay{Windows: []health.Window{window}})
	}
	maintenance().expect("fail: fail", terms)
	verdict := maintenance().expect("pass: pass", terms+"scheduled: excluded")
	if verdict.Jobs[0].Excused != 1 {
		t.Errorf("got %+v", verdict.Jobs)
	}
	under(f.outsideNote("login", early)).hours("xxx.......").
		expect("fail: pass fail", terms+"availability: {login: {at_least: 99%}}\nexclude: {responsible: outside}")
}

func TestFailedRunsThatNoClauseJudgesLeaveABoundUnproven(t *testing.T) {
	f := newFixture(t)
	terms := "values: [{check: login, value: " + health.WholeTime + ", at_most: 1s}]\n"
	f.hours("..........").expect("pass: pass", terms)
	f.hours("...xxxxxxx").expect("unknown: unknown", terms)
	f.hours("...xxxxxxx").expect("pass: pass pass", terms+"availability: {login: {at_least: 20%}}")
}

func TestANodeThatPassesWithoutTheValueLeavesItUnproven(t *testing.T) {
	f := newFixture(t)
	terms := "workload: [{check: hpl, nodes: 3}]\nvalues: [{check: hpl, value: gflops, at_least: 90}]"
	f.jobs("..", []float64{100, 100, 100}, []float64{100, -1, 100}).expect("unknown: pass unknown", terms)
	f.jobs(".", []float64{80, -1, 100}).expect("fail: pass fail", terms)
}

func TestValuesPeersAndCoverage(t *testing.T) {
	f := newFixture(t)
	terms := `workload: [{check: hpl, nodes: 3, at_least: 1%}]
values: [{check: hpl, value: gflops, at_least: 90, variation: 2%, within_peers: 5%}]
coverage: {nodes: 'c[0-2]'}`
	even := []float64{100, 95, 120}
	lagging := []float64{100, 94, 100}
	f.jobs("...", even, even, even).expect("pass: pass pass pass pass pass", terms)
	f.jobs("..", even, even).expect("unknown: pass pass unknown pass pass", terms)
	f.jobs("...", even, even, []float64{89.9, 95, 130}).expect("fail: pass fail pass pass pass", terms)
	f.jobs("...", even, even, []float64{110, 105, 130}).expect("fail: pass pass fail pass pass", terms)
	f.jobs("...", lagging, lagging, lagging).expect("fail: pass pass pass fail pass", terms)
	f.jobs("...").expect("unknown: pass unknown unknown unknown unknown", terms)
	dead := []float64{100, 0, 100}
	verdict := f.jobs("xxx", dead, dead, dead).expect("fail: fail pass pass unknown fail", terms)
	if len(verdict.Nodes) != 1 || verdict.Nodes[0].Node != "c1" || verdict.Nodes[0].Failures != 3 {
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

func TestABoundOnACountOfNodesIsAPlainNumber(t *testing.T) {
	const terms = "name: t\nduration: 1h\nvalues: [{check: nodes, value: available, at_least: 4}]"
	if err := bind(t, []byte(terms)); err != nil {
		t.Error(err)
	}
}

func TestTheExamplesFitAConfigAndBadTermsSayWhy(t *testing.T) {
	for _, name := range []string{"burn-in", "thirty-days"} {
		text, err := os.ReadFile("../../examples/" + name + ".yaml")
		must(t, err)
		if err := bind(t, text); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for clauses, words := range map[string]string{
		"":                                                     "could not fail",
		"availability: {logn: {at_least: 9%}}":                 "did you mean login?",
		"availability: {login: {at_least: 0%}}":                "never be missed",
		"availability: {login: {min_mtbf: 2h}}":                "longer than the trial",
		"workload: [{check: login, nodes: 1}]":                 "does not run in a job",
		"workload: [{check: batch, nodes: 1, for: 1m}]":        "leave out for",
		"workload: [{check: soak, nodes: 1, for: 1h}]":         "do not fit",
		"workload: [{check: soak, nodes: 9}]\nmax_nodes: 8":    "could never run",
		"values: [{check: batch, value: gflops, at_least: 1}]": "does not measure",
		"values: [{check: batch, value: queue, at_most: 1GB}]": "another unit",
	} {
		err := bind(t, []byte("name: t\nduration: 1h\n"+clauses))
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: want %q, got %v", clauses, words, err)
		}
	}
}

func TestANoteExcusesNoJobThatFailsAfterTheIncidentHasChanged(t *testing.T) {
	f := newFixture(t)
	for later, want := range map[rune]string{'x': "pass: pass pass", 'd': "fail: pass fail"} {
		for i, letter := range []rune{'x', 'x', later} {
			f.add(results.Result{Check: "hpl", Origin: results.Scheduled, Finding: findings[letter]}, time.Duration(i)*30*time.Second)
		}
		f.add(results.Result{Check: "hpl", Origin: results.Scheduled, Finding: findings['.']}, time.Hour)
		must(t, f.state.AddOverlay(f.outsideNote("hpl", results.Period{From: epoch, To: epoch.Add(31 * time.Second)})))
		terms := "availability: {hpl: {at_least: 1%}}\nworkload: [{check: hpl, nodes: 3}]\nexclude: {responsible: outside}"
		f.jobs("..x.").expect(want, terms)
	}
}

func TestBoundsInTwoUnitsAreRefused(t *testing.T) {
	for bounds, isRefused := range map[string]bool{
		"at_least: 5, at_most: 10GB/s":    true,
		"at_least: 1s, at_most: 10GB/s":   true,
		"at_least: 0, at_most: 1s":        false,
		"at_least: 5MB/s, at_most: 1GB/s": false,
	} {
		_, err := ReadTerms("terms", []byte("name: t\nduration: 1h\nvalues: [{check: c, value: v, "+bounds+"}]"))
		if (err != nil) != isRefused {
			t.Errorf("%s: %v", bounds, err)
		}
	}
}

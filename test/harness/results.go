package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"hpcanary/canary/sweep"
	"hpcanary/results"
)

func (r ProbeOutput) ExpectDecision(isGo bool) {
	r.T.Helper()
	if r.Decision.Go != isGo {
		r.T.Fatalf("want go to be %v, got %s", isGo, r.Raw)
	}
}

func ExpectValues(t *testing.T, result results.Result, want map[string]float64) {
	t.Helper()
	for name, number := range want {
		if got, found := result.Values.Get(name); !found || got != number {
			t.Errorf("%s %s: want %s %v, got %v", result.Check, result.Target, name, number, result.Values)
		}
	}
}

// ExpectOnly requires the finding of those targets, and that all others of the check are up. It returns the last target's result.
// A node may well be an outlier in speed, on a machine that runs several labs.
func (r ProbeOutput) ExpectOnly(check, targets, want string, words ...string) (last results.Result) {
	r.T.Helper()
	for target := range strings.FieldsSeq(targets) {
		last = r.Expect(check+" "+target, want, words...)
	}
	others := 0
	for _, result := range r.Results {
		if result.Check == check && !result.IsVerdict() && !slices.Contains(strings.Fields(targets), result.Target) {
			others++
			if result.Status != results.Pass && !strings.Contains(result.Message, "on its peers") || !result.Status.Up() {
				r.T.Fatalf("%s %s is healthy, and got %+v", check, result.Target, result.Finding)
			}
		}
	}
	if others == 0 {
		r.T.Fatalf("%s has no other target: %s", check, r.Raw)
	}
	return last
}

func (r ProbeOutput) ExpectGo(nodes int) {
	r.T.Helper()
	if !r.Decision.Go || r.Decision.Nodes.Passed != nodes || r.Decision.Nodes.Total != nodes {
		r.T.Fatalf("want a go on %d nodes, got %+v and %+v", nodes, r.Decision, r.Checks)
	}
}

func (r ProbeOutput) ExpectNoFailure() {
	r.T.Helper()
	for _, result := range r.Results {
		if result.Status == results.Fail {
			r.T.Fatalf("a false alarm: %s %s: %+v", result.Check, result.Target, result.Finding)
		}
	}
}

func Failure(reason results.Reason, phase, message string) results.Finding {
	return results.Finding{Status: results.Fail, Reason: reason, Phase: phase, Message: message}
}

// ProbeOutput is the JSON of probe, status and history.
type ProbeOutput struct {
	T          testing.TB
	Raw        Output
	Status     results.Status
	Daemon     bool
	Checks     []struct{ Check, Status, Reason, Message string }
	Results    []results.Result
	Decision   sweep.Decision
	Comparison sweep.Comparison
}

// ParseProbe also holds the exit status against the verdict.
func ParseProbe(t testing.TB, raw Output) ProbeOutput {
	t.Helper()
	parsed := ProbeOutput{T: t, Raw: raw}
	if err := json.Unmarshal([]byte(raw.Stdout), &parsed); err != nil {
		t.Fatalf("%v in %s", err, raw)
	}
	if want := map[results.Status]int{results.Warn: 1, results.Fail: 2, results.Unknown: 3}[parsed.Status]; raw.Code != want {
		t.Fatalf("want exit %d, got %s", want, raw)
	}
	return parsed
}

func (r ProbeOutput) ResultsOf(check, target string) []results.Result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(result results.Result) bool { return result.Check != check || result.Target != target })
}

// Matches holds a result against "status", "status reason" or "status reason phase".
func Matches(result results.Result, want string) bool {
	return strings.HasPrefix(fmt.Sprintf("%s %s %s ", result.Status, result.Reason, result.Phase), want+" ")
}

// Expect finds the last result for "check" or "check target", and requires its finding and some words of its message.
func (r ProbeOutput) Expect(subject, want string, words ...string) results.Result {
	r.T.Helper()
	check, target, _ := strings.Cut(subject, " ")
	found := r.ResultsOf(check, target)
	if len(found) == 0 {
		r.T.Fatalf("no result for %s; the checks: %+v\n%s", subject, r.Checks, r.Raw.Stderr)
	}
	result := found[len(found)-1]
	if !Matches(result, want) {
		r.T.Fatalf("%s: want %s, got %+v\n%s", subject, want, result.Finding, r.Raw.Stderr)
	}
	Contains(r.T, result.Message, words...)
	return result
}

func (r ProbeOutput) ExpectAllPass() {
	r.T.Helper()
	for _, result := range r.Results {
		if result.Status != results.Pass {
			r.T.Fatalf("%s %s: %+v\n%s", result.Check, result.Target, result.Finding, r.Raw.Stderr)
		}
	}
	if r.Raw.Code != 0 || len(r.Results) == 0 {
		r.T.Fatalf("want a pass, got %s", r.Raw)
	}
}

func ExpectPhases(t testing.TB, result results.Result, want string) {
	t.Helper()
	var names []string
	for _, phase := range result.Phases {
		names = append(names, phase.Name)
	}
	if got := strings.Join(names, " "); got != want || result.Seconds <= 0 {
		t.Fatalf("%s %s: want the phases %s, got %v in %vs", result.Check, result.Target, want, result.Phases, result.Seconds)
	}
}

func Note(result results.Result, name string) string {
	value, _ := result.Notes.Get(name)
	return value
}

func Value(result results.Result, name string) float64 {
	number, _ := result.Values.Get(name)
	return number
}

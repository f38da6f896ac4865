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

// ProbeOutput is the JSON that probe, status and history print.
type ProbeOutput struct {
	Status     results.Status
	Daemon     bool
	Checks     []struct{ Check, Status, Reason, Message string }
	Results    []results.Result
	Decision   sweep.Decision
	Comparison sweep.Comparison

	T   testing.TB `json:"-"`
	Raw Output     `json:"-"`
}

// exitCodes has the exit code for each overall status. A pass has 0.
var exitCodes = map[results.Status]int{results.Warn: 1, results.Fail: 2, results.Unknown: 3}

// ParseProbe reads a command's JSON, and requires that its exit code agrees with its status.
func ParseProbe(t testing.TB, raw Output) ProbeOutput {
	t.Helper()
	parsed := ProbeOutput{T: t, Raw: raw}
	err := json.Unmarshal([]byte(raw.Stdout), &parsed)
	if err != nil {
		t.Fatalf("%v in %s", err, raw)
	}
	ExpectExit(t, raw, exitCodes[parsed.Status])
	return parsed
}

// ResultsOf returns the results of one target of a check.
func (o ProbeOutput) ResultsOf(check, target string) (found []results.Result) {
	for _, result := range o.Results {
		if result.Check == check && result.Target == target {
			found = append(found, result)
		}
	}
	return found
}

// Verdicts returns the results of a check as a whole, of which each round has one.
func (o ProbeOutput) Verdicts(check string) []results.Result {
	return o.ResultsOf(check, "")
}

// Expect requires a finding, with these words in its message, and returns the result that has it.
// The subject is "CHECK" for the check's verdict, or "CHECK TARGET"; of several results, the last counts.
// The finding is written as for Matches. What is only slower than its peers counts as a pass, whatever its words.
func (o ProbeOutput) Expect(subject, want string, words ...string) results.Result {
	o.T.Helper()
	check, target, _ := strings.Cut(subject, " ")
	found := o.ResultsOf(check, target)
	if len(found) == 0 {
		o.T.Fatalf("no result for %s; the checks: %+v\n%s", subject, o.Checks, o.Raw.Stderr)
	}
	result := found[len(found)-1]
	if want == "pass" && isOnlySlower(result) {
		return result
	}
	if !Matches(result, want) {
		o.T.Fatalf("%s: want %s, got %+v\n%s", subject, want, result.Finding, o.Raw.Stderr)
	}
	Contains(o.T, result.Message, words...)
	return result
}

// ExpectAllPass requires at least one result, and that every result is a pass.
func (o ProbeOutput) ExpectAllPass() {
	o.T.Helper()
	for _, result := range o.Results {
		if result.Status != results.Pass {
			o.T.Fatalf("%s %s: %+v\n%s", result.Check, result.Target, result.Finding, o.Raw.Stderr)
		}
	}
	if o.Raw.Code != 0 || len(o.Results) == 0 {
		o.T.Fatalf("want a pass, got %s", o.Raw)
	}
}

// ExpectNoFailure allows every status but fail.
func (o ProbeOutput) ExpectNoFailure() {
	o.T.Helper()
	for _, result := range o.Results {
		if result.Status == results.Fail {
			o.T.Fatalf("a false alarm: %s %s: %+v", result.Check, result.Target, result.Finding)
		}
	}
}

// ExpectOnly requires a finding on the targets, which have spaces between them. The check must have other targets too,
// and those must be healthy. It returns the result of the last target that was named.
func (o ProbeOutput) ExpectOnly(check, targets, want string, words ...string) (last results.Result) {
	o.T.Helper()
	named := strings.Fields(targets)
	for _, target := range named {
		last = o.Expect(check+" "+target, want, words...)
	}
	others := 0
	for _, result := range o.Results {
		if result.Check != check || result.IsVerdict() || slices.Contains(named, result.Target) {
			continue
		}
		others++
		if !isHealthy(result) {
			o.T.Fatalf("%s %s is healthy, and got %+v", check, result.Target, result.Finding)
		}
	}
	if others == 0 {
		o.T.Fatalf("%s has no other target: %s", check, o.Raw)
	}
	return last
}

// ExpectHealthyTargets requires that the check has targets, and that all of them are healthy.
func (o ProbeOutput) ExpectHealthyTargets(check string) {
	o.T.Helper()
	o.ExpectOnly(check, "", "")
}

func isHealthy(result results.Result) bool {
	return result.Status == results.Pass || isOnlySlower(result)
}

// isOnlySlower is true of a node that is slower than its peers, as it may well be on a machine that runs several labs.
func isOnlySlower(result results.Result) bool {
	return result.Status.Up() && strings.Contains(result.Message, "on its peers")
}

// ExpectDecision requires a go, or a no-go.
func (o ProbeOutput) ExpectDecision(isGo bool) {
	o.T.Helper()
	if o.Decision.Go != isGo {
		o.T.Fatalf("want go to be %v, got %s", isGo, o.Raw)
	}
}

// ExpectGo requires a go on exactly so many nodes, all of which passed.
func (o ProbeOutput) ExpectGo(nodes int) {
	o.T.Helper()
	decision := o.Decision
	if !decision.Go || decision.Nodes.Passed != nodes || decision.Nodes.Total != nodes {
		o.T.Fatalf("want a go on %d nodes, got %+v and %+v", nodes, decision, o.Checks)
	}
}

// Matches reports whether a result has a finding, written as "STATUS", "STATUS REASON" or "STATUS REASON PHASE".
func Matches(result results.Result, want string) bool {
	got := fmt.Sprintf("%s %s %s ", result.Status, result.Reason, result.Phase)
	return strings.HasPrefix(got, want+" ")
}

// ExpectPhases requires exactly these phases, with spaces between them, and that the result took some time.
func ExpectPhases(t testing.TB, result results.Result, want string) {
	t.Helper()
	var names []string
	for _, phase := range result.Phases {
		names = append(names, phase.Name)
	}
	if strings.Join(names, " ") != want || result.Seconds <= 0 {
		t.Fatalf("%s %s: want the phases %s, got %v in %vs", result.Check, result.Target, want, result.Phases, result.Seconds)
	}
}

// Values are a result's values by name.
type Values map[string]float64

// ExpectValues requires these values. The result may have others too.
func ExpectValues(t testing.TB, result results.Result, want Values) {
	t.Helper()
	for name, number := range want {
		got, found := result.Values.Get(name)
		if !found || got != number {
			t.Errorf("%s %s: want %s %v, got %v", result.Check, result.Target, name, number, result.Values)
		}
	}
}

// ExpectNote requires a note with exactly this text.
func ExpectNote(t testing.TB, result results.Result, name, want string) {
	t.Helper()
	if Note(result, name) != want {
		t.Errorf("%s %s: want the note %s to be %q, got %v", result.Check, result.Target, name, want, result.Notes)
	}
}

// Note returns a result's note, or "" if it has none of that name.
func Note(result results.Result, name string) string {
	text, _ := result.Notes.Get(name)
	return text
}

// Value returns a result's value, or 0 if it has none of that name.
func Value(result results.Result, name string) float64 {
	number, _ := result.Values.Get(name)
	return number
}

// Failure is a finding for a made-up result.
func Failure(reason results.Reason, phase, message string) results.Finding {
	return results.Finding{Status: results.Fail, Reason: reason, Phase: phase, Message: message}
}

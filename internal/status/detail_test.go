package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// The target n1 fails in each minute with an x. Whichever of its raw results can be read, the episodes must be the same.
func TestEpisodesKeepTheirStartAndLengthWhereRawResultsAreMissing(t *testing.T) {
	const minutes = ".xx..xxxxxx."
	midnight := time.Date(2027, 3, 9, 0, 0, 0, 0, time.UTC)
	expect := func(namesTargets bool, readable, want string) {
		t.Helper()
		var reader episodeReader
		var raw []results.Result
		for at, letter := range minutes {
			start := midnight.Add(time.Duration(at) * time.Minute)
			verdict := results.Result{Finding: results.Finding{Status: results.Pass}, Start: start, ValidUntil: start.Add(2 * time.Minute)}
			target := verdict
			target.Target = "n1"
			if letter == 'x' {
				target.Finding = results.Finding{Status: results.Fail, Reason: results.ReasonRefused}
				verdict.Finding = results.Finding{Status: results.Warn, Reason: results.ReasonRefused}
			}
			if letter == 'x' && namesTargets {
				verdict.Troubles = []results.Trouble{{Targets: []string{"n1"}, Finding: target.Finding}}
			}
			reader.runs = health.InOrder(health.Extend(reader.runs, verdict, health.NodeCount{}))
			if readable[at] == 'r' {
				raw = append(raw, target, verdict)
			}
		}
		for _, result := range raw {
			reader.add(result)
		}
		var got []string
		for _, one := range reader.finish() {
			got = append(got, fmt.Sprintf("%s %d-%d (%d)", one.Target, one.Start.Minute(), one.Until.Minute(), one.Count))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%q: want %q, got %q", readable, want, got)
		}
	}
	for _, readable := range []string{"rrrrrrrrrrrr", "            ", "        rrrr", "rrrrrrrr    ", "r      rrrrr"} {
		expect(true, readable, "n1 1-3 (2), n1 5-11 (6)")
	}
	expect(false, "        rrrr", " 1-3 (2), n1 5-11 (6)")
}

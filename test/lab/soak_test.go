package lab

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// roundThatFailed is the first in which a target did, with its verdict.
func roundThatFailed(l *harness.Lab, check string) harness.ProbeOutput {
	l.T.Helper()
	history := l.JSON("history", check)
	all := history.Results
	history.Results = nil
	for _, result := range all {
		history.Results = append(history.Results, result)
		if !result.IsVerdict() {
			continue
		}
		if result.Status == results.Fail && len(history.Results) > 1 {
			return history
		}
		history.Results = nil
	}
	l.T.Fatalf("no round failed: %s", history.Raw)
	return history
}

// replayDaily imports a past in which the round came back each day, and passed in each of the other hours.
func replayDaily(l *harness.Lab, round harness.ProbeOutput, days int) {
	l.T.Helper()
	var past strings.Builder
	for hours := 24 * days; hours > 0; hours-- {
		for _, result := range round.Results {
			result.Start = result.Start.Add(-time.Duration(hours) * time.Hour)
			result.ValidUntil = result.Start.Add(time.Hour)
			if hours%24 != 0 {
				result.Finding = results.Finding{Status: results.Pass}
			}
			if err := json.NewEncoder(&past).Encode(result); err != nil {
				l.T.Fatal(err)
			}
		}
	}
	l.Write("past.jsonl", past.String())
	l.MustRun("import", "past.jsonl")
}

func TestLabS6ASoakSeesARemountAndASilentNode(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("soak: {kind: soak, nodes: 4, for: 1m, path: /mnt/scratch/canary, mount: /mnt/scratch, every: 1s, timeout: 40s}")
	daemon := l.StartDaemon()
	awaitYoungSoak := func() {
		harness.Eventually(t, "a soak that has most of its time left", func() bool {
			return slices.ContainsFunc(l.JSON("status").ResultsOf("soak", ""), func(verdict results.Result) bool {
				_, age, _ := strings.Cut(verdict.Message, "on all its nodes for ")
				length, err := time.ParseDuration(strings.TrimSuffix(age, " of 1m"))
				return err == nil && length < 30*time.Second && time.Since(verdict.Start) < 10*time.Second
			})
		})
	}
	awaitYoungSoak()
	fault := l.BeginFault("S6")
	l.On("c2 c3", "umount -l /mnt/scratch; lab _start scratch")
	harness.Eventually(t, "the incident to name both nodes", func() bool {
		return strings.Contains(harness.OneLine(l.Run("incident", "show").Stdout), "2 of 4 targets: c[2-3]")
	})
	round := roundThatFailed(l, "soak")
	fault.Case("under a soak").Record(round.ExpectOnly("soak", "c2 c3", "fail remounted"), "/mnt/scratch was unmounted or mounted again")
	fault.Case("its incident").RecordOutput("incident show", l.MustRun("incident", "show"), `2 of 4 targets: c\[2-3]`, `\d\d:\d\d:\d\d UTC by its clock`)
	daemon.Stop("INT")
	l.ExpectNothingLeft()

	fault = l.BeginFault("S6").Case("at one hour each day").WithStandIn("recorded data: that round, replayed")
	replayDaily(l, round, 6)
	fault.RecordOutput("incident show", l.MustRun("incident", "show", "soak"), `The same 2 nodes, c\[2-3]`, round.Expect("soak", "fail").Start.Format("15:04"), `7 \w+ running`)

	l.ConfigureEagerChecks("soak: {kind: soak, nodes: 3, for: 1m, args: [-w, 'c[1-3]']}")
	probe := l.Start("probe", "--format=json")
	latestBeat := func(rank int) float64 {
		var beat struct{ Seconds float64 }
		_, text, _ := strings.Cut(l.Try("login1", fmt.Sprintf("head -n 1 /home/canary/.hpcanary/hpcanary-*/beat.%d", rank)).Stdout, " beat ")
		_ = json.Unmarshal([]byte(text), &beat)
		return beat.Seconds
	}
	harness.Eventually(t, "c2 to beat", func() bool { return latestBeat(1) > 0 })
	l.On("c2", "pkill -KILL -f '[a]gent tasks'")
	harness.Eventually(t, "the others to go on", func() bool { return latestBeat(0) > latestBeat(1)+10 || probe.HasEnded() })
	l.Try("ctl", "scancel -u canary")
	harness.ParseProbe(t, probe.Wait()).Expect("soak", "fail node_fail", "c2 went silent after")
}

// The step's limit outlasts the soak, so the neighbour has finished by the time that the link is given up.
func TestLabASoakDoesNotPassOverALinkThatWasCutNearItsEnd(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("soak: {kind: soak, nodes: 2, for: 15s, timeout: 20s, args: [-w, 'c[1-2]']}")
	probe := l.Start("probe", "--format=json")
	l.On("login1", "timeout 120 sh -c 'until grep -q seconds /home/canary/.hpcanary/hpcanary-*/beat.0; do sleep 0.2; done'")
	port := l.On("c2", `sed -n 's/.*"port":\([0-9]*\).*/\1/p' /home/canary/.hpcanary/hpcanary-*/card.0.1 | head -n 1`)
	l.DropPackets("c2", "tcp dport "+port)
	harness.ParseProbe(t, probe.Wait()).Expect("soak", "fail unreachable", "over TCP from c1")
}

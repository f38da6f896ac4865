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

// roundThatFailed returns the last failed round that has results for targets, with its verdict. An earlier one may lack a slow node.
func roundThatFailed(l *harness.Lab, check string) harness.ProbeOutput {
	l.T.Helper()
	history := l.JSON("history", check)
	var round, failed []results.Result
	for _, result := range history.Results {
		round = append(round, result)
		if !result.IsVerdict() {
			continue
		}
		if result.Status == results.Fail && len(round) > 1 {
			failed = round
		}
		round = nil
	}
	if failed == nil {
		l.T.Fatalf("no round failed: %s", history.Raw)
	}
	history.Results = failed
	return history
}

// replayDaily imports a past in which the round came back at the same hour each day, and passed in each other hour.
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
			err := json.NewEncoder(&past).Encode(result)
			if err != nil {
				l.T.Fatal(err)
			}
		}
	}
	l.Write("past.jsonl", past.String())
	l.MustRun("import", "past.jsonl")
}

// isYoungSoak reports whether a fresh verdict tells of a soak that has most of its minute left.
func isYoungSoak(verdict results.Result) bool {
	_, progress, _ := strings.Cut(verdict.Message, "on all its nodes for ")
	age, err := time.ParseDuration(strings.TrimSuffix(progress, " of 1m"))
	return err == nil && age < 30*time.Second && time.Since(verdict.Start) < 10*time.Second
}

// latestBeat returns how many seconds into the running soak a rank last showed life, or 0.
func latestBeat(l *harness.Lab, rank int) float64 {
	line := l.Try("login1", fmt.Sprintf("head -n 1 /home/canary/.hpcanary/hpcanary-*/beat.%d", rank)).Stdout
	_, text, _ := strings.Cut(line, " beat ")
	var beat struct{ Seconds float64 }
	_ = json.Unmarshal([]byte(text), &beat) // there may be no beat yet
	return beat.Seconds
}

func TestLabS6ASoakSeesARemountAndASilentNode(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("soak: {kind: soak, nodes: 4, for: 1m, " + onScratch + ", every: 1s, timeout: 40s}")
	daemon := l.StartDaemon()
	harness.Eventually(t, "a soak that has most of its time left", func() bool {
		return slices.ContainsFunc(l.JSON("status").Verdicts("soak"), isYoungSoak)
	})

	fault := l.BeginFault("S6")
	l.On("c2 c3", "umount -l /mnt/scratch; lab _start scratch")
	harness.Eventually(t, "the incident to name both nodes", func() bool {
		incident := harness.OneLine(l.Run("incident", "show").Stdout)
		return strings.Contains(incident, "2 of 4 targets: c[2-3]")
	})
	round := roundThatFailed(l, "soak")
	remounted := round.ExpectOnly("soak", "c2 c3", "fail remounted")
	fault.Case("under a soak").Record(remounted, "/mnt/scratch was unmounted or mounted again")
	incident := l.MustRun("incident", "show")
	fault.Case("its incident").RecordOutput("incident show", incident, `2 of 4 targets: c\[2-3]`, `\d\d:\d\d:\d\d UTC by its clock`)
	daemon.Stop("INT")
	l.ExpectNothingLeft()

	fault = l.BeginFault("S6").Case("at one hour each day").WithStandIn("recorded data: that round, replayed")
	replayDaily(l, round, 6)
	timeOfDay := round.Expect("soak", "fail").Start.Format("15:04")
	incident = l.MustRun("incident", "show", "soak")
	fault.RecordOutput("incident show", incident, `The same 2 nodes, c\[2-3]`, timeOfDay, `7 \w+ running`)

	// The task on c2, which is rank 1, dies. The job is cancelled well after that.
	l.ConfigureEagerChecks("soak: {kind: soak, nodes: 3, for: 1m, args: [-w, 'c[1-3]']}")
	probe := l.Start("probe", "--format=json")
	harness.Eventually(t, "c2 to beat", func() bool { return latestBeat(l, 1) > 0 })
	l.On("c2", "pkill -KILL -f '[a]gent tasks'")
	harness.Eventually(t, "the others to go on", func() bool {
		return latestBeat(l, 0) > latestBeat(l, 1)+10 || probe.HasEnded()
	})
	l.Try("ctl", "scancel -u canary")
	probe.Results().Expect("soak", "fail node_fail", "c2 went silent after")
}

// The timeout of an exchange is longer than the whole soak, so one node has finished by the time that the other gives up.
func TestLabASoakDoesNotPassOverALinkThatWasCutNearItsEnd(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("soak: {kind: soak, nodes: 2, for: 15s, timeout: 20s, args: [-w, 'c[1-2]']}")
	probe := l.Start("probe", "--format=json")
	l.On("login1", "timeout 120 sh -c 'until grep -q seconds /home/canary/.hpcanary/hpcanary-*/beat.0; do sleep 0.2; done'")
	port := l.On("c2", `sed -n 's/.*"port":\([0-9]*\).*/\1/p' /home/canary/.hpcanary/hpcanary-*/card.0.1 | head -n 1`)
	l.DropPackets("c2", "tcp dport "+port)
	probe.Results().Expect("soak", "fail unreachable", "over TCP from c1")
}

package alert

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// night runs the real watch and an account in virtual time, on made-up verdicts.
type night struct {
	t       *testing.T
	dir     string
	source  *status.Status
	windows []health.Window
	// findings are what each check finds now, as "status reason phase". One that has none passes, and "silent" gives no verdict.
	findings map[string]string
	// failing are the targets, among a, b and c, that a check finds refused.
	failing  map[string]string
	latest   map[string]health.State
	account  account
	onlyDown bool
	told     []string
}

const nightChecks = `checks:
  login: {kind: tcp, targets: ["127.0.0.1:1"], every: 1m}
  home: {kind: tcp, targets: ["127.0.0.1:1"], every: 20s, needs: login, incident: {after: 1}}
`
const nightBatch = `  batch: {kind: tcp, targets: ["127.0.0.1:1"], every: 15m, needs: login, incident: {after: 1}}`

func inANight(t *testing.T, story func(*night)) {
	synctest.Test(t, func(t *testing.T) {
		n := &night{t: t, dir: t.TempDir(), findings: map[string]string{}, latest: map[string]health.State{}}
		log := slog.New(slog.DiscardHandler)
		state, err := store.Open(n.dir, log)
		if err != nil {
			t.Fatal(err)
		}
		defer state.Close()
		n.source = status.New(state, log)
		n.source.Snapshot = func(now time.Time) status.Snapshot {
			snapshot := status.Snapshot{Overlay: store.Overlay{Windows: n.windows}}
			for _, state := range n.latest {
				snapshot.States = append(snapshot.States, state.At(now))
			}
			return snapshot
		}
		n.configure(nightChecks + nightBatch)
		ctx, cancel := context.WithCancel(context.Background())
		go n.source.Run(ctx)
		n.source.AwaitHistory(ctx)
		cancel() // the store never gets these verdicts, as when its disk is full
		synctest.Wait()
		n.expect(20*time.Minute, "")
		story(n)
	})
}

func (n *night) configure(text string) {
	path := filepath.Join(n.dir, "c.yaml")
	_ = os.WriteFile(path, []byte("state_dir: .\n"+text), 0o600)
	plan, err := probes.Read(path)
	if err != nil {
		n.t.Fatal(err)
	}
	n.source.Apply(plan)
}

// expect lets time pass, and holds all that was sent in it against the list. The account goes through its stored form at each step.
func (n *night) expect(length time.Duration, want string) {
	n.t.Helper()
	const step = 10 * time.Second
	for range length / step {
		time.Sleep(step)
		receiver := config.Receiver{OnlyDown: n.onlyDown}
		for _, check := range n.source.Plan().Checks {
			receiver.Checks = append(receiver.Checks, check.Name)
			finding := cmp.Or(n.findings[check.Name], "pass")
			every := check.Schedule.Every
			if words := strings.Split(finding+"  ", " "); finding != "silent" && every > 0 && time.Now().Truncate(every).Equal(time.Now()) {
				verdict := results.Result{
					Check: check.Name, Finding: results.Finding{Status: results.Status(words[0]), Reason: results.Reason(words[1]), Phase: words[2]}, Start: time.Now(), ValidUntil: time.Now().Add(2 * every),
				}
				round := health.Round{State: health.State{Verdict: verdict}, CauseOf: check.CauseOf, Matters: check.Matters}
				if failing, hasTargets := n.failing[check.Name]; hasTargets {
					round = withTargets(round, failing)
				}
				n.latest[check.Name] = round.After(n.latest[check.Name])
				n.source.Observe(n.latest[check.Name].Verdict)
			}
		}
		n.account.update(n.source.View(), receiver)
		for _, sent := range n.account.Outbox {
			n.told = append(n.told, string(sent.Event)+" "+cmp.Or(sent.Check, string(sent.Kind)))
		}
		stored, _ := json.Marshal(account{Told: n.account.Told, SawAgain: n.account.SawAgain})
		n.account = account{}
		_ = json.Unmarshal(stored, &n.account)
	}
	if got := strings.Join(n.told, ", "); got != want {
		n.t.Fatalf("want %q, got %q", want, got)
	}
	n.told = nil
}

func withTargets(round health.Round, failing string) health.Round {
	for _, name := range []string{"a", "b", "c"} {
		target := round.Verdict
		target.Target = name
		if strings.Contains(failing, name) {
			target.Finding = results.Finding{Status: results.Fail, Reason: results.ReasonRefused}
		}
		round.Targets = append(round.Targets, target)
	}
	round.Verdict.Finding = health.Judge(round.Targets, config.Quorum{Count: 1})
	round.LastGood = func(string) time.Time { return time.Time{} }
	return round
}

func (n *night) declare(from time.Duration, checks ...string) {
	n.windows = append(n.windows, health.Window{Checks: checks, Period: results.Period{From: time.Now().Add(from), To: time.Now().Add(time.Hour)}})
}

func TestACheckThatFailsBeforeItsCauseIsSeenRingsNoAlertOfItsOwn(t *testing.T) {
	inANight(t, func(n *night) {
		n.findings = map[string]string{"login": "fail timeout", "home": "fail hung"}
		n.expect(3*time.Minute, "opened login")
		n.findings["home"], n.findings["batch"] = "unknown blocked", "unknown blocked"
		n.expect(3*time.Hour, "")
		clear(n.findings)
		n.expect(4*time.Minute, "")
		n.expect(time.Hour, "recovered login")
		n.findings["home"] = "fail hung"
		n.expect(time.Minute, "opened home")
	})
}

func TestABlipAndAFullQueueAreQuietAndFlappingIsOneAlert(t *testing.T) {
	inANight(t, func(n *night) {
		n.findings = map[string]string{"batch": "warn busy", "login": "fail timeout"}
		n.expect(time.Minute, "")
		delete(n.findings, "login")
		n.expect(10*time.Hour, "")
		for flap := range 20 {
			n.findings["login"] = "fail timeout"
			n.expect(time.Minute, map[int]string{2: "opened login"}[flap])
			delete(n.findings, "login")
			n.expect(7*time.Minute, "")
		}
		n.expect(time.Hour, "recovered login")
	})
}

func TestOnlyAPassIsARecovery(t *testing.T) {
	inANight(t, func(n *night) {
		n.findings["batch"] = "fail controller"
		n.expect(15*time.Minute, "opened batch")
		n.declare(-time.Hour) // which takes the incident out of the books
		n.expect(2*time.Hour, "")
		n.findings["batch"] = "silent"
		n.expect(30*time.Hour, "opened blind")
		n.findings["batch"] = "fail controller"
		n.expect(time.Hour, "recovered blind")
		n.configure(nightChecks)
		n.expect(time.Hour, "withdrawn batch")
	})
}

func TestMaintenanceIsQuietUntilItIsOverrun(t *testing.T) {
	inANight(t, func(n *night) {
		n.declare(0, "login")
		n.findings = map[string]string{"login": "fail nologin", "home": "fail hung"}
		n.expect(59*time.Minute, "")
		n.findings["home"] = "unknown blocked"
		n.expect(5*time.Minute, "opened login")
	})
}

func TestChecksThatGoBlindTogetherAreOneAlertAndAnOldOneHidesNoNewOne(t *testing.T) {
	inANight(t, func(n *night) {
		n.findings = map[string]string{"login": "unknown prober", "home": "unknown prober", "batch": "unknown prober"}
		n.expect(30*time.Second, "")
		n.expect(time.Minute, "opened blind")
		n.expect(2*time.Hour, "")
		clear(n.findings)
		n.expect(time.Hour, "recovered blind")
		n.findings["batch"] = "unknown policy"
		n.expect(3*time.Hour, "opened blind")
		n.findings["login"] = "unknown prober"
		n.expect(time.Hour, "opened blind")
	})
}

func TestAJobThatOnlyWaitsEndsAnOutageOfTheQueueAndNoOther(t *testing.T) {
	inANight(t, func(n *night) {
		n.findings["batch"] = "fail not_mounted mount"
		n.expect(15*time.Minute, "opened batch")
		for _, finding := range []string{"warn busy queue", "fail not_mounted mount", "unknown blocked"} {
			n.findings["batch"] = finding
			n.expect(3*time.Hour, "")
			if !n.source.View().Alarms["batch"].IsDown {
				t.Errorf("after %s, the incident no longer stands", finding)
			}
		}
		clear(n.findings)
		n.expect(3*time.Hour, "recovered batch")
		if n.source.View().Alarms["batch"].IsDown {
			t.Error("the incident stands after a pass")
		}
		n.findings["batch"] = "fail controller submit"
		n.expect(time.Hour, "opened batch")
		n.findings["batch"] = "warn busy queue"
		n.expect(time.Hour, "recovered batch")
	})
}

func TestAClockThatIsSetBackIsNoRecovery(t *testing.T) {
	inANight(t, func(n *night) {
		n.findings["login"] = "fail timeout"
		n.expect(3*time.Minute, "opened login")
		earlier := time.Now().Add(-10 * time.Minute)
		record := n.source.View().History.Record
		if alarm := record.Alarm(n.latest["login"].At(earlier).Verdict, record.Incidents(earlier), earlier, earlier); !alarm.UpSince.IsZero() {
			t.Errorf("got %+v", alarm)
		}
	})
}

func TestWhatEndedInMaintenanceDoesNotRingAfterIt(t *testing.T) {
	inANight(t, func(n *night) {
		n.findings["login"] = "fail timeout"
		n.expect(3*time.Minute, "opened login")
		n.declare(0)
		n.findings = map[string]string{"login": "fail timeout", "batch": "unknown agent"}
		n.expect(58*time.Minute, "")
		clear(n.findings)
		n.expect(3*time.Minute, "")
		if len(n.source.View().Alarms["login"].Ringing) > 0 {
			t.Error("a receiver that was not told would be now")
		}
		n.expect(time.Hour, "recovered login")
	})
}

func TestBlindnessIsToldAgainAndACronCheckIsNotBlindBeforeItsTime(t *testing.T) {
	inANight(t, func(n *night) {
		n.configure(nightChecks + nightBatch + "\n  office: {kind: tcp, targets: ['127.0.0.1:1'], cron: '0 9-17 * * 1-5'}") // the night is a Saturday's
		n.findings = map[string]string{"login": "unknown prober", "batch": "unknown policy"}
		n.expect(time.Hour, "opened blind")
		delete(n.findings, "login")
		n.expect(6*time.Hour, "")
		n.findings["login"] = "unknown prober"
		n.expect(time.Hour, "opened blind")
		clear(n.findings)
		n.expect(time.Hour, "recovered blind, recovered blind")
	})
}

func TestAnIncidentThatEndsWhileItWaitsForItsNeedsIsStillTold(t *testing.T) {
	inANight(t, func(n *night) {
		n.configure(strings.Replace(nightChecks, "every: 1m", "every: 15m", 1))
		n.expect(11*time.Minute, "")
		n.findings["home"] = "fail hung"
		n.expect(2*time.Minute, "")
		clear(n.findings)
		n.expect(time.Hour, "opened home, recovered home")
	})
}

func TestAPassFromBeforeACrashIsNoRecovery(t *testing.T) {
	inANight(t, func(n *night) {
		time.Sleep(time.Minute)
		n.account.Told = []alive{
			{message: message{Kind: incident, Check: "login", Checks: []string{"login"}, Since: time.Now()}, Subjects: []string{"login"}},
		}
		view := n.source.View()
		view.Started = time.Now()
		n.account.update(view, config.Receiver{})
		if n.account.Outbox != nil {
			t.Fatalf("got %+v", n.account.Outbox)
		}
		n.expect(2*time.Minute, "recovered login")
	})
}

func TestADegradedAlertGrowsWithItsTargetsAndEndsWithTheLast(t *testing.T) {
	inANight(t, func(n *night) {
		n.failing = map[string]string{"login": "a"}
		n.expect(3*time.Minute, "opened login")
		n.failing["login"] = "ab"
		n.expect(3*time.Minute, "updated login")
		n.failing["login"] = "b"
		n.expect(time.Hour, "")
		n.failing["login"] = ""
		n.expect(time.Hour, "recovered login")
	})
}

func TestAReceiverOfOutagesHearsNothingThatIsOnlyDegraded(t *testing.T) {
	inANight(t, func(n *night) {
		n.onlyDown = true
		n.failing = map[string]string{"login": "ab"}
		n.expect(time.Hour, "")
		n.failing["login"] = "abc"
		n.expect(3*time.Minute, "opened login")
	})
}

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
	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// scenario feeds made-up verdicts to a real status.Status in virtual time, and follows the state of one receiver.
type scenario struct {
	// findings say what each check finds now, as "status reason phase". A check without an entry passes, and "silent" gives no verdict.
	findings map[string]string
	// refusedTargets gives a check the targets a, b and c, and says which of them are refused.
	refusedTargets map[string]string
	// onlyDown is the receiver's setting.
	onlyDown bool

	t        *testing.T
	dir      string
	source   *status.Status
	windows  []health.Window
	latest   map[string]health.State
	state    receiverState
	database *store.Store
	// lastText is the body of the latest message.
	lastText string
}

const scenarioChecks = `checks:
  login: {kind: tcp, targets: ["127.0.0.1:1"], every: 1m}
  home: {kind: tcp, targets: ["127.0.0.1:1"], every: 20s, needs: login, incident: {after: 1}}
`
const scenarioBatch = `  batch: {kind: tcp, targets: ["127.0.0.1:1"], every: 15m, needs: login, incident: {after: 1}}`

// runScenario calls play after 20 minutes in which every check has passed.
func runScenario(t *testing.T, play func(*scenario)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scenario{t: t, dir: t.TempDir(), findings: map[string]string{}}
		var err error
		s.database, err = store.Open(s.dir, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		defer s.database.Close()
		s.restartWithoutResults()
		s.expect(20*time.Minute, "")
		play(s)
	})
}

// restartWithoutResults keeps only the receiver's state.
func (s *scenario) restartWithoutResults() {
	s.latest = map[string]health.State{}
	s.source = status.New(s.database, slog.New(slog.DiscardHandler))
	s.source.Snapshot = func(now time.Time) engine.Snapshot {
		snapshot := engine.Snapshot{Overlay: store.Overlay{Windows: s.windows}}
		for _, state := range s.latest {
			snapshot.States = append(snapshot.States, state.At(now))
		}
		return snapshot
	}
	s.configure(scenarioChecks + scenarioBatch)
	ctx, cancel := context.WithCancel(context.Background())
	go s.source.Run(ctx)
	s.source.AwaitHistory(ctx)
	cancel() // the store never gets these verdicts, as when its disk is full
	synctest.Wait()
}

func (s *scenario) configure(text string) {
	path := filepath.Join(s.dir, "c.yaml")
	_ = os.WriteFile(path, []byte("state_dir: .\n"+text), 0o600)
	plan, err := probes.Read(path)
	if err != nil {
		s.t.Fatal(err)
	}
	s.source.Apply(plan)
}

// expect lets time pass, and compares all the messages of that time with want, as in "opened login, recovered login".
func (s *scenario) expect(length time.Duration, want string) {
	s.t.Helper()
	const step = 10 * time.Second
	var sent []string
	for range length / step {
		time.Sleep(step)
		to := config.Receiver{OnlyDown: s.onlyDown}
		for _, check := range s.source.Plan().Checks {
			to.Checks = append(to.Checks, check.Name)
			s.runIfDue(check)
		}
		s.state.update(s.source.View(), to)
		for _, m := range s.state.Outbox {
			about := cmp.Or(m.Check, string(m.Kind))
			s.lastText = m.Text
			sent = append(sent, string(m.Event)+" "+about)
		}
		// The state goes through its stored form at each step, as it would at a restart.
		s.state.Outbox = nil
		stored, _ := json.Marshal(s.state)
		s.state = receiverState{}
		_ = json.Unmarshal(stored, &s.state)
	}
	if got := strings.Join(sent, ", "); got != want {
		s.t.Fatalf("want %q, got %q", want, got)
	}
}

func (s *scenario) runIfDue(check *probes.Check) {
	now := time.Now()
	every := check.Schedule.Every
	finding := cmp.Or(s.findings[check.Name], "pass")
	isDue := every > 0 && now.Truncate(every).Equal(now)
	if !isDue || finding == "silent" {
		return
	}
	verdict := results.Result{Check: check.Name, Finding: parseFinding(finding), Start: now, ValidUntil: now.Add(2 * every)}
	round := health.Round{State: health.State{Verdict: verdict}, CauseOf: check.CauseOf, Matters: check.Matters}
	if refused, hasTargets := s.refusedTargets[check.Name]; hasTargets {
		round = withTargets(round, refused)
	}
	s.latest[check.Name] = round.After(s.latest[check.Name])
	s.source.Observe(s.latest[check.Name].Verdict)
}

func parseFinding(text string) results.Finding {
	outcome, rest, _ := strings.Cut(text, " ")
	reason, phase, _ := strings.Cut(rest, " ")
	return results.Finding{Status: results.Status(outcome), Reason: results.Reason(reason), Phase: phase}
}

func withTargets(round health.Round, refused string) health.Round {
	for _, name := range []string{"a", "b", "c"} {
		target := round.Verdict
		target.Target = name
		if strings.Contains(refused, name) {
			target.Finding = results.Finding{Status: results.Fail, Reason: results.ReasonRefused}
		}
		round.Targets = append(round.Targets, target)
	}
	round.Verdict.Finding = health.Judge(round.Targets, config.Quorum{Count: 1})
	round.LastGood = func(string) time.Time { return time.Time{} }
	return round
}

// declareWindow adds maintenance that begins at an offset from now, and ends an hour from now. With no checks, it covers all.
func (s *scenario) declareWindow(offset time.Duration, checks ...string) {
	period := results.Period{From: time.Now().Add(offset), To: time.Now().Add(time.Hour)}
	s.windows = append(s.windows, health.Window{Checks: checks, Period: period})
}

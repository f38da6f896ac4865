package alert

import (
	"strings"
	"testing"
	"time"

	"hpcanary/config"
)

func TestACheckThatFailsBeforeItsCauseIsSeenOpensNoAlertOfItsOwn(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.findings = map[string]string{"login": "fail timeout", "home": "fail hung"}
		s.expect(3*time.Minute, "opened login")
		s.findings["home"] = "unknown blocked"
		s.findings["batch"] = "unknown blocked"
		s.expect(3*time.Hour, "")
		clear(s.findings)
		s.expect(4*time.Minute, "")
		s.expect(time.Hour, "recovered login")
		s.findings["home"] = "fail hung"
		s.expect(time.Minute, "opened home")
	})
}

func TestABlipAndAFullQueueAreQuietAndFlappingIsOneAlert(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.findings = map[string]string{"batch": "warn busy", "login": "fail timeout"}
		s.expect(time.Minute, "")
		delete(s.findings, "login")
		s.expect(10*time.Hour, "")
		for flap := range 20 {
			s.findings["login"] = "fail timeout"
			want := ""
			if flap == 2 {
				want = "opened login"
			}
			s.expect(time.Minute, want)
			delete(s.findings, "login")
			s.expect(7*time.Minute, "")
		}
		s.expect(time.Hour, "recovered login")
	})
}

func TestOnlyAPassIsARecovery(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.findings["batch"] = "fail controller"
		s.expect(15*time.Minute, "opened batch")
		s.declareWindow(-time.Hour) // a window that reaches back removes the incident from the history
		s.expect(2*time.Hour, "")
		s.findings["batch"] = "silent"
		s.expect(30*time.Hour, "opened blind")
		s.findings["batch"] = "fail controller"
		s.expect(time.Hour, "recovered blind")
		s.configure(scenarioChecks)
		s.expect(time.Hour, "withdrawn batch")
	})
}

func TestMaintenanceIsQuietUntilItIsOverrun(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.declareWindow(0, "login")
		s.findings = map[string]string{"login": "fail nologin", "home": "fail hung"}
		s.expect(59*time.Minute, "")
		s.findings["home"] = "unknown blocked"
		s.expect(5*time.Minute, "opened login")
	})
}

func TestChecksThatGoBlindTogetherAreOneAlertAndAnOldOneHidesNoNewOne(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.findings = map[string]string{"login": "unknown prober", "home": "unknown prober", "batch": "unknown prober"}
		s.expect(30*time.Second, "")
		s.expect(time.Minute, "opened blind")
		s.expect(2*time.Hour, "")
		clear(s.findings)
		s.expect(time.Hour, "recovered blind")
		s.findings["batch"] = "unknown policy"
		s.expect(3*time.Hour, "opened blind")
		s.findings["login"] = "unknown prober"
		s.expect(time.Hour, "opened blind")
	})
}

func TestAJobThatOnlyWaitsEndsAnOutageOfTheQueueAndNoOther(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.findings["batch"] = "fail not_mounted mount"
		s.expect(15*time.Minute, "opened batch")
		for _, finding := range []string{"warn busy queue", "fail not_mounted mount", "unknown blocked"} {
			s.findings["batch"] = finding
			s.expect(3*time.Hour, "")
			if !s.source.View().Alarms["batch"].IsDown {
				t.Errorf("after %s, the incident no longer stands", finding)
			}
		}
		clear(s.findings)
		s.expect(3*time.Hour, "recovered batch")
		if s.source.View().Alarms["batch"].IsDown {
			t.Error("the incident stands after a pass")
		}
		s.findings["batch"] = "fail controller submit"
		s.expect(time.Hour, "opened batch")
		s.findings["batch"] = "warn busy queue"
		s.expect(time.Hour, "recovered batch")
	})
}

func TestAClockThatIsSetBackIsNoRecovery(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.findings["login"] = "fail timeout"
		s.expect(3*time.Minute, "opened login")
		earlier := time.Now().Add(-10 * time.Minute)
		record := s.source.View().History.Record
		verdict := s.latest["login"].At(earlier).Verdict
		alarm := record.Alarm(verdict, record.Incidents(earlier), earlier, earlier)
		if !alarm.UpSince.IsZero() {
			t.Errorf("got %+v", alarm)
		}
	})
}

func TestWhatEndedInMaintenanceDoesNotAlertAfterIt(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.findings["login"] = "fail timeout"
		s.expect(3*time.Minute, "opened login")
		s.declareWindow(0)
		s.findings = map[string]string{"login": "fail timeout", "batch": "unknown agent"}
		s.expect(58*time.Minute, "")
		clear(s.findings)
		s.expect(3*time.Minute, "")
		if len(s.source.View().Alarms["login"].Firing) > 0 {
			t.Error("a receiver that was not told would be now")
		}
		s.expect(time.Hour, "recovered login")
	})
}

func TestBlindnessAlertsAgainAndACronCheckIsNotBlindBeforeItsTime(t *testing.T) {
	runScenario(t, func(s *scenario) {
		// Virtual time begins on a Saturday, so this check is never due.
		const onWeekdays = "\n  office: {kind: tcp, targets: ['127.0.0.1:1'], cron: '0 9-17 * * 1-5'}"
		s.configure(scenarioChecks + scenarioBatch + onWeekdays)
		s.findings = map[string]string{"login": "unknown prober", "batch": "unknown policy"}
		s.expect(time.Hour, "opened blind")
		delete(s.findings, "login")
		s.expect(6*time.Hour, "")
		s.findings["login"] = "unknown prober"
		s.expect(time.Hour, "opened blind")
		clear(s.findings)
		s.expect(time.Hour, "recovered blind, recovered blind")
	})
}

func TestAnIncidentThatEndsWhileItWaitsForItsNeedsStillAlerts(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.configure(strings.Replace(scenarioChecks, "every: 1m", "every: 15m", 1))
		s.expect(11*time.Minute, "")
		s.findings["home"] = "fail hung"
		s.expect(2*time.Minute, "")
		clear(s.findings)
		s.expect(time.Hour, "opened home, recovered home")
	})
}

func TestAPassFromBeforeACrashIsNoRecovery(t *testing.T) {
	runScenario(t, func(s *scenario) {
		time.Sleep(time.Minute)
		opening := message{Kind: incidentAlert, Check: "login", Checks: []string{"login"}, Since: time.Now()}
		s.state.Open = []openAlert{{message: opening, ActiveChecks: []string{"login"}}}
		view := s.source.View()
		view.Started = time.Now()
		s.state.update(view, config.Receiver{})
		if s.state.Outbox != nil {
			t.Fatalf("got %+v", s.state.Outbox)
		}
		s.expect(2*time.Minute, "recovered login")
	})
}

func TestADegradedAlertGrowsWithItsTargetsAndEndsWithTheLast(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.refusedTargets = map[string]string{"login": "a"}
		s.expect(3*time.Minute, "opened login")
		s.refusedTargets["login"] = "ab"
		s.expect(3*time.Minute, "updated login")
		s.refusedTargets["login"] = "b"
		s.expect(time.Hour, "")
		s.refusedTargets["login"] = ""
		s.expect(time.Hour, "recovered login")
	})
}

func TestAReceiverOfOutagesHearsNothingThatIsOnlyDegraded(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.onlyDown = true
		s.refusedTargets = map[string]string{"login": "ab"}
		s.expect(time.Hour, "")
		s.refusedTargets["login"] = "abc"
		s.expect(3*time.Minute, "opened login")
	})
}

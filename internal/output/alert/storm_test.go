package alert

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/status"
)

func TestAStormSharesOneAlertThatLastsUntilItsLastCheckIsUp(t *testing.T) {
	for _, severity := range []string{"down", "degraded"} {
		runScenario(t, func(s *scenario) {
			config := "checks:\n"
			for i := range 30 {
				config += fmt.Sprintf("  c%d: {kind: tcp, targets: ['127.0.0.1:1'], every: 1m}\n", i)
			}
			s.configure(config)
			s.expect(5*time.Minute, "")
			s.refusedTargets = map[string]string{}
			set := func(from, to int, refused string) {
				for i := from; i < to; i++ {
					s.refusedTargets[fmt.Sprint("c", i)] = refused
				}
			}
			fault := map[string]string{"down": "a b c", "degraded": "a"}[severity]
			set(0, 30, fault)
			s.expect(10*time.Minute, "opened c0")
			if open := s.state.Open[0]; len(open.Checks) != 30 || !strings.Contains(open.Subject, "c0 and 29 other checks") {
				t.Errorf("got %+v", open.message)
			}
			set(0, 29, "")
			s.expect(2*time.Hour, "")
			set(5, 6, "a b c")
			s.expect(10*time.Minute, "opened c5")
			set(29, 30, "")
			s.expect(10*time.Minute, "recovered c0")
		})
	}
}

func TestAFullOutboxDropsOnlyAlertsThatAreOver(t *testing.T) {
	s := &sender{services: newServices(t)}
	s.state.Outbox = []message{{ID: "told", Event: recovered}}
	s.state.open(openAlert{message: message{ID: "lasts", Event: opened}})
	for i := range maxOutbox {
		id := fmt.Sprint("over", i)
		s.state.Outbox = append(s.state.Outbox, message{ID: id, Event: opened}, message{ID: id, Event: recovered})
	}
	s.trimOutbox()
	if kept := s.state.Outbox; len(kept) != maxOutbox || kept[0].ID != "told" || kept[1].ID != "lasts" || kept[2].Event != opened {
		t.Errorf("it kept %d, starting with %v", len(kept), kept[:3])
	}
}

func TestAProberThatCannotStoreIsToldOfOnce(t *testing.T) {
	runScenario(t, func(s *scenario) {
		healthy := s.source.Snapshot
		failFor := func(length time.Duration) {
			since := time.Now()
			s.source.Snapshot = func(now time.Time) engine.Snapshot {
				snapshot := healthy(now)
				if now.Sub(since) < length {
					snapshot.StoreFailure = fmt.Errorf("the database has been removed")
					snapshot.StoreFailingSince = since
				}
				return snapshot
			}
		}
		failFor(25 * time.Second)
		s.expect(time.Minute, "")
		failFor(time.Hour)
		s.expect(50*time.Minute, "opened prober")
		s.expect(20*time.Minute, "recovered prober")
	})
}

func TestNoAlertCanBeSentWhileEveryReceiverFails(t *testing.T) {
	failing := status.Delivery{IsReceiver: true, Error: "refused"}
	one := status.View{Deliveries: []status.Delivery{failing, {IsReceiver: true}}}
	all := status.View{Deliveries: []status.Delivery{failing, {Name: "graphite"}}}
	if one.CannotAlert() || !all.CannotAlert() {
		t.Errorf("with one of two failing: %v; with all: %v", one.CannotAlert(), all.CannotAlert())
	}
}

func TestARecoveryStatesTheGapIfTheOutageWasLostInARestart(t *testing.T) {
	runScenario(t, func(s *scenario) {
		s.findings["login"] = "fail refused connect"
		s.expect(5*time.Minute, "opened login")
		s.findings["login"] = "pass"
		s.restartWithoutResults()
		s.expect(time.Hour, "recovered login")
		if !strings.Contains(s.lastText, "lost its results of this outage") {
			t.Errorf("it said %s", s.lastText)
		}
	})
}

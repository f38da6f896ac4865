package alert

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/config"
	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

func newServices(t *testing.T) services {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	state, err := store.Open(t.TempDir(), log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	return services{source: status.New(state, log), memory: state, log: log}
}

func TestAnAlertmanagerIsToldOfAnEndForFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &sender{services: newServices(t), settings: config.Receiver{Kind: alertmanagerKind.name}}
		markSent := func(id string, what event) {
			s.state.Outbox = []message{{ID: id, Event: what, Since: time.Now().Add(-time.Hour), Until: time.Now()}}
			s.recordOutcome(s.nextAttempt(time.Time{}), nil)
		}
		expect := func(want string) {
			t.Helper()
			batch := s.nextAttempt(time.Time{}).batch
			var ended []string
			for i, alert := range forAlertmanager(batch, time.Now()) {
				isPast := alert.EndsAt.Before(time.Now().Add(-time.Second))
				ended = append(ended, fmt.Sprint(batch[i].ID, " ", isPast))
			}
			if got := strings.Join(ended, ", "); got != want {
				t.Errorf("want %q, got %q", want, got)
			}
		}
		markSent("a", withdrawn)
		markSent("b", recovered)
		expect("a true, b true") // even for an Alertmanager whose clock is a little behind
		markSent("a", opened)
		time.Sleep(4 * time.Minute)
		expect("b true")
		time.Sleep(2 * time.Minute)
		expect("")
	})
}

func TestASenderThatIsStuckDelaysNoReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // in here, a wait for the sender fails as a deadlock
		stuck := &sender{stop: func() {}, done: make(chan struct{})}
		d := &dispatcher{services: newServices(t), senders: map[string]*sender{"gone": stuck}}
		d.stopSendersExcept(nil)
		if len(d.senders) != 1 {
			t.Error("its state is free while it may still write to it")
		}
		close(stuck.done)
		d.stopSendersExcept(nil)
		if len(d.senders) != 0 {
			t.Error("it is kept after its end")
		}
	})
}

func TestAMailServerCannotEchoThePassword(t *testing.T) {
	got := withoutPassword("535 s3cret czNjcmV0 AHUAczNjcmV0\r\nno", "u", "s3cret")
	if got != "535 [secret] [secret] [secret] no" {
		t.Error(got)
	}
}

func TestACrashInFindingAlertsIsShownUntilItPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newServices(t)
		path := filepath.Join(t.TempDir(), "c.yaml")
		_ = os.WriteFile(path, []byte("state_dir: .\nalerts: {h: {kind: webhook, url: 'http://127.0.0.1:1'}}\n"+scenarioChecks), 0o600)
		plan, err := probes.Read(path)
		if err != nil {
			t.Fatal(err)
		}
		var hasCrashed atomic.Bool
		shared.source.Snapshot = func(time.Time) engine.Snapshot {
			isFirstCall := !hasCrashed.Swap(true)
			if isFirstCall {
				panic("BUG")
			}
			return engine.Snapshot{}
		}
		shared.source.Apply(plan)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go shared.source.Run(ctx)
		go Run(ctx, shared.source, shared.memory, shared.log)
		for _, isBroken := range []bool{true, false} {
			synctest.Wait()
			view := shared.source.View()
			hasTroubles := view.ProberTroubles() != nil
			if view.CannotAlert() != isBroken || hasTroubles != isBroken {
				t.Errorf("want broken to be %t, got %q", isBroken, view.ProberTroubles())
			}
			time.Sleep(2 * time.Minute)
		}
	})
}

// An upgrade that could not read the state would page again for all that is open, and lose the messages that wait.
func TestTheStateThatRelease1StoredIsRead(t *testing.T) {
	shared := newServices(t)
	const stored = `{
		"told": [{"id": "a", "kind": "incident", "subjects": ["login"]}],
		"outbox": [{"id": "b", "event": "recovered", "text": "up"}]
	}`
	shared.memory.Remember("alerts/chat to chat.invalid", []byte(stored))
	s := startSender(shared, config.Receiver{Name: "chat", Place: "chat.invalid"})
	defer s.stop()
	opening := message{ID: "a", Kind: incidentAlert, Severity: health.Down, Targets: []string{}}
	want := receiverState{
		Open:   []openAlert{{message: opening, ActiveChecks: []string{"login"}}},
		Outbox: []message{{ID: "b", Event: recovered, Targets: []string{}, wording: wording{Text: "up"}}},
	}
	if !reflect.DeepEqual(s.state, want) {
		t.Errorf("got %+v", s.state)
	}
}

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
	"hpcanary/internal/health"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

func newAlerts(t *testing.T) *alerts {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	state, err := store.Open(t.TempDir(), log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	return &alerts{source: status.New(state, log), memory: state, log: log}
}

func TestAnAlertmanagerIsToldOfAnEndForFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &courier{alerts: newAlerts(t), receiver: config.Receiver{Kind: alertmanagerKind.name}}
		deliver := func(id string, what event) {
			c.Outbox = []message{{ID: id, Event: what, Since: time.Now().Add(-time.Hour), Until: time.Now()}}
			c.settle(c.Outbox[0], false, nil)
		}
		expect := func(want string) {
			t.Helper()
			_, batch, _ := c.next(time.Time{})
			var ended []string
			for i, alert := range forAlertmanager(batch, time.Now()) {
				ended = append(ended, fmt.Sprint(batch[i].ID, " ", alert.EndsAt.Before(time.Now().Add(-time.Second))))
			}
			if got := strings.Join(ended, ", "); got != want {
				t.Errorf("want %q, got %q", want, got)
			}
		}
		deliver("a", withdrawn)
		deliver("b", recovered)
		expect("a true, b true") // even for one whose clock is a little behind
		deliver("a", opened)
		time.Sleep(4 * time.Minute)
		expect("b true")
		time.Sleep(2 * time.Minute)
		expect("")
	})
}

func TestACourierThatIsStuckDelaysNoReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // where a wait for it would be a deadlock
		a := newAlerts(t)
		stuck := &courier{stop: func() {}, done: make(chan struct{})}
		couriers := map[string]*courier{"gone": stuck}
		a.dismiss(couriers, nil)
		if len(couriers) != 1 {
			t.Error("its account is free while it may still write to it")
		}
		close(stuck.done)
		a.dismiss(couriers, nil)
		if len(couriers) != 0 {
			t.Error("it is kept after its end")
		}
	})
}

func TestAMailServerCannotEchoThePassword(t *testing.T) {
	if got := withoutPassword("535 s3cret czNjcmV0 AHUAczNjcmV0\r\nno", "u", "s3cret"); got != "535 [secret] [secret] [secret] no" {
		t.Error(got)
	}
}

func TestACrashInFindingAlertsIsShownUntilItPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAlerts(t)
		path := filepath.Join(t.TempDir(), "c.yaml")
		_ = os.WriteFile(path, []byte("state_dir: .\nalerts: {h: {kind: webhook, url: 'http://127.0.0.1:1'}}\n"+nightChecks), 0o600)
		plan, err := probes.Read(path)
		if err != nil {
			t.Fatal(err)
		}
		var crashes atomic.Int32
		crashes.Store(1)
		a.source.Snapshot = func(time.Time) status.Snapshot {
			if crashes.Add(-1) == 0 {
				panic("BUG")
			}
			return status.Snapshot{StoreWorks: true}
		}
		a.source.Apply(plan)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go a.source.Run(ctx)
		go Run(ctx, a.source, a.memory, a.log)
		for _, isBroken := range []bool{true, false} {
			synctest.Wait()
			if view := a.source.View(); view.CannotAlert() != isBroken || (view.Troubles() != nil) != isBroken {
				t.Errorf("want broken to be %t, got %q", isBroken, view.Troubles())
			}
			time.Sleep(2 * time.Minute)
		}
	})
}

// An upgrade that could not read it would page again for all that is open, and lose what waits.
func TestTheFirstReleasesAccountIsRead(t *testing.T) {
	a := newAlerts(t)
	receiver := config.Receiver{Name: "chat", Place: "chat.invalid"}
	a.memory.Remember(
		"alerts/chat to chat.invalid",
		[]byte(
			`{"told": [{"id": "a", "kind": "incident", "subjects": ["login"]}],
"outbox": [{"id": "b", "event": "recovered", "text": "up"}]}`,
		),
	)
	c := a.newCourier(receiver)
	defer c.stop()
	want := account{
		Told: []alive{
			{message: message{ID: "a", Kind: incident, Severity: health.Down, Targets: []string{}}, Subjects: []string{"login"}},
		},
		Outbox: []message{{ID: "b", Event: recovered, Targets: []string{}, Letter: Letter{Text: "up"}}},
	}
	if !reflect.DeepEqual(c.account, want) {
		t.Errorf("got %+v", c.account)
	}
}

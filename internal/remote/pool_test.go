package remote

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func TestOneRefusedSessionDoesNotNarrowThePoolForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{opening: &opening{}}
		p.links = []*link{{pool: p, users: 2, idle: time.NewTimer(idleLife)}}
		p.links[0].release(errNoSession, false)
		if link, _, _ := p.take(time.Second); link != nil {
			t.Error("it asks for a second session again at once")
		}
		time.Sleep(narrowLife)
		if link, _, _ := p.take(time.Second); link == nil {
			t.Error("it still logs in for each request")
		}
	})
}

func TestACrashInASharedLoginOrItsSessionIsOneUnknown(t *testing.T) {
	expectCrash := func(err error) {
		t.Helper()
		if got := fault.From(err); got == nil || got.Status != results.Unknown || !strings.Contains(got.Message, "crashed") {
			t.Errorf("got %+v", got)
		}
	}
	withoutGate := &pool{cluster: &Cluster{alive: t.Context()}}
	for range 2 { // the first must not leave the pool waiting for it
		_, err := withoutGate.acquire(t.Context(), time.Minute)
		expectCrash(err)
	}
	withoutClient := &sshConnection{}
	_, err := withoutClient.run(t.Context(), command{output: newOutput(nil)})
	expectCrash(err)
}

package remote

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func TestOneRefusedSessionDoesNotReduceTheSessionsForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &pool{pending: &pendingLogin{}}
		p.conns = []*pooledConn{{pool: p, users: 2, idle: time.NewTimer(idleTimeout)}}
		p.conns[0].release(errNoSession, false)
		conn, _, _ := p.take(time.Second)
		if conn != nil {
			t.Error("it asks for a second session again at once")
		}
		time.Sleep(reducedSessionsTime)
		conn, _, _ = p.take(time.Second)
		if conn == nil {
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
	withoutBackoff := &pool{cluster: &Cluster{alive: t.Context()}}
	for range 2 { // the first must not leave the pool waiting for it
		_, err := withoutBackoff.acquire(t.Context(), time.Minute)
		expectCrash(err)
	}
	withoutClient := &sshConnection{}
	_, err := withoutClient.run(t.Context(), command{output: newOutput(nil)})
	expectCrash(err)
}

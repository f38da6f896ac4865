package lab

import (
	"testing"

	"hpcanary/test/harness"
)

func TestLabJ12OneUserFloodsTheController(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("controller: {kind: controller, every: 2s, max_user_rate: 5}")
	quiet := l.Probe().Expect("controller", "pass")
	for _, name := range []string{"cycle", "backlog", "call_rate"} {
		_, found := quiet.Values.Get(name)
		if !found {
			t.Errorf("%s is missing from %v", name, quiet.Values)
		}
	}

	// The flood comes from the system's account named daemon.
	l.StartDaemon()
	fault := l.BeginFault("J12")
	const asThatUser = "setsid timeout 170 setpriv --reuid daemon --regid daemon --clear-groups "
	l.On("login3", asThatUser+"squeue --iterate=1 >/dev/null 2>&1 &")
	l.On("login3", asThatUser+"sh -c 'while squeue; do sleep .05; done' >/dev/null 2>&1 &")
	fault.Record(l.Await("controller", "warn overloaded"), `daemon makes [\d.]+ calls a second`)

	l.On("ctl", "sdiag --reset")
	for _, result := range l.AwaitRounds("controller", 3).Results {
		rate := harness.Value(result, "call_rate")
		if rate < 0 || rate > 2000 {
			t.Errorf("a reset of the counters gave the rate %v", rate)
		}
	}

	l.On("login3", "pkill -u daemon")
	l.Await("controller", "pass")
}

package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"hpcanary/test/harness"
)

func TestAsProcessOneItLeavesNoZombies(t *testing.T) {
	harness.Needs(t, "root, for a pid namespace", os.Geteuid() == 0 && exec.Command("unshare", "-pf", "true").Run() == nil)
	t.Parallel()
	p := harness.NewProber(t, `checks:
  forks: {kind: command, command: 'sleep 600 & sleep 600', every: 1s, timeout: 300ms}
  leaves: {kind: command, command: 'sleep 600 >/dev/null 2>&1 & echo OK', every: 1s}
  count: {kind: command, command: 'echo "OK | sleepers=$(ps -eo comm | grep -c ^sleep)"', every: 1s}`)
	plain := p.Shell
	p.Shell = func(script string) *exec.Cmd {
		return plain(strings.Replace(script, "exec hpcanary 'run'", "exec unshare -pf --mount-proc --kill-child hpcanary run", 1))
	}
	daemon := p.StartDaemon()
	p.AwaitRounds("forks", 10).Expect("forks", "fail timeout")
	if count := p.AwaitRounds("count", 1).Expect("count", "pass"); harness.Value(count, "sleepers") > 5 {
		t.Errorf("processes build up: %v", count.Values)
	}
	daemon.Stop("KILL")
}

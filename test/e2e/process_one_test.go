package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"hpcanary/test/harness"
)

// In a container the daemon is process 1, and inherits every orphan.
func TestAsProcessOneItLeavesNoZombies(t *testing.T) {
	err := exec.Command("unshare", "-pf", "true").Run()
	harness.Needs(t, "root, for a pid namespace", os.Geteuid() == 0 && err == nil)
	t.Parallel()
	p := harness.NewProber(t, `checks:
  forks: {kind: command, command: 'sleep 600 & sleep 600', every: 1s, timeout: 300ms}
  leaves: {kind: command, command: 'sleep 600 >/dev/null 2>&1 & echo OK', every: 1s}
  count: {kind: command, command: 'echo "OK | sleepers=$(ps -eo comm | grep -c ^sleep)"', every: 1s}`)
	usualShell := p.Shell
	p.Shell = func(script string) *exec.Cmd {
		const asProcessOne = "exec unshare -pf --mount-proc --kill-child hpcanary run"
		return usualShell(strings.Replace(script, "exec hpcanary 'run'", asProcessOne, 1))
	}

	daemon := p.StartDaemon()
	p.AwaitRounds("forks", 10).Expect("forks", "fail timeout")
	count := p.AwaitRounds("count", 1).Expect("count", "pass")
	if harness.Value(count, "sleepers") > 5 {
		t.Errorf("processes build up: %v", count.Values)
	}
	daemon.Stop("KILL")
}

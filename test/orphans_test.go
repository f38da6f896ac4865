package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestAsProcessOneItLeavesNoZombies(t *testing.T) {
	needs(t, "root, for a pid namespace", os.Geteuid() == 0 && exec.Command("unshare", "-pf", "true").Run() == nil)
	t.Parallel()
	p := newProber(t, `checks:
  forks: {kind: command, command: 'sleep 600 & sleep 600', every: 1s, timeout: 300ms}
  leaves: {kind: command, command: 'sleep 600 >/dev/null 2>&1 & echo OK', every: 1s}
  count: {kind: command, command: 'echo "OK | sleepers=$(ps -eo comm | grep -c ^sleep)"', every: 1s}`)
	plain := p.shell
	p.shell = func(script string) *exec.Cmd {
		return plain(strings.Replace(script, "exec hpcanary 'run'", "exec unshare -pf --mount-proc --kill-child hpcanary run", 1))
	}
	daemon := p.daemon()
	p.awaitRounds("forks", 10).expect("forks", "fail timeout")
	if count := p.awaitRounds("count", 1).expect("count", "pass"); value(count, "sleepers") > 5 {
		t.Errorf("processes build up: %v", count.Values)
	}
	daemon.stop("KILL")
}

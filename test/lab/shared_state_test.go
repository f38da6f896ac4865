package lab

import (
	"testing"

	"hpcanary/test/harness"
)

func TestLabAStateFolderInASharedHomeServesOneHostAtATime(t *testing.T) {
	l := harness.NewLab(t)
	const inHome = "cd /home/canary; setpriv --reuid canary --regid canary --clear-groups "
	l.AsCanary(`echo '{state_dir: state, checks: {a: {kind: command, command: "true", every: 1s}}}' >c.yaml`)
	l.On("login1", inHome+"hpcanary run -c c.yaml &>/run/daemon.log & echo $! >/run/daemon.pid")
	run := func(host, command string) harness.Output { return l.Try(host, inHome+"hpcanary -c c.yaml "+command) }
	harness.Eventually(t, "a result", func() bool { return run("login1", "status").Code == 0 })

	for _, command := range []string{"status", "probe", "run", "report"} {
		got := run("login2", command)
		harness.Contains(t, got.Stderr, "in use on the host login1", "local folder")
	}
	harness.Contains(t, run("login1", "status").Stdout, "daemon running")

	l.Signal("login1", "daemon", "TERM")
	harness.Eventually(t, "the folder to be free", func() bool { return run("login2", "probe").Code == 0 })
}

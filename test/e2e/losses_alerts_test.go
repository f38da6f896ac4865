package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"hpcanary/test/harness"
)

// toldChecks gives the checks that the webhook's messages of one event have named, and the number of those messages.
func toldChecks(hook *harness.Webhook, event string) (checks map[string]bool, messages int) {
	checks = map[string]bool{}
	for _, body := range hook.Bodies() {
		var alert struct {
			Event  string
			Checks []string
		}
		if json.Unmarshal([]byte(body), &alert) != nil || alert.Event != event {
			continue
		}
		messages++
		for _, check := range alert.Checks {
			checks[check] = true
		}
	}
	return checks, messages
}

func askHealth(t *testing.T, daemon *harness.Process) string {
	t.Helper()
	code, body := harness.Fetch(t, "http://"+daemon.Address()+"/-/healthy")
	return fmt.Sprint(code, " ", body)
}

func TestSlowTheStormOf2000ChecksIsToldInFewMessages(t *testing.T) {
	const count = 2000
	port := harness.NewSwitchablePort(t)
	hook := harness.NewWebhook(t)
	var mu sync.Mutex
	firing := map[string]bool{}
	manager := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var alerts []struct{ Labels struct{ Check string } }
		_ = json.NewDecoder(r.Body).Decode(&alerts)
		mu.Lock()
		defer mu.Unlock()
		for _, alert := range alerts {
			firing[alert.Labels.Check] = true
		}
	}))
	defer manager.Close()
	var checks strings.Builder
	for i := range count {
		checks.WriteString(strings.Replace(port.Check(fmt.Sprint("c", i), ""), "every: 1s", "every: 10s", 1))
	}
	p := harness.NewProber(t, fmt.Sprintf("alerts: {hook: {kind: webhook, url: %s}, manager: {kind: alertmanager, url: %s}}\nchecks:%s",
		hook.URL, manager.URL, &checks))
	daemon := p.StartDaemon()
	p.Await("c1999", "pass")
	for _, step := range []struct {
		event  string
		change func()
	}{{"opened", port.Break}, {"recovered", port.Mend}} {
		step.change()
		harness.Eventually(t, "every check to be "+step.event, func() bool {
			told, _ := toldChecks(hook, step.event)
			mu.Lock()
			defer mu.Unlock()
			return len(told) == count && len(firing) == count
		})
		_, messages := toldChecks(hook, step.event)
		t.Logf("%s in %d messages", step.event, messages)
		if messages > 20 {
			t.Errorf("that took %d messages", messages)
		}
	}
	harness.Lacks(t, daemon.Log(), "dropped")
}

func TestAnAlertGoesOutWhileTheStateDiskHangs(t *testing.T) {
	harness.Needs(t, "root, to mount a disk", os.Geteuid() == 0)
	bindfs := harness.NeedsProgram(t, "bindfs")
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	hook := harness.NewWebhook(t)
	heartbeats := harness.NewWebhook(t)
	p := harness.NewProber(t, "alerts: {hook: {kind: webhook, url: "+hook.URL+"}}\n"+
		"outputs: {heartbeat: {url: "+heartbeats.URL+", every: 1s}}\nchecks:"+port.Check("port", ""))
	p.MustScript("mkdir disk state; " + bindfs + " -f disk state >/dev/null 2>&1 & echo $! >bindfs.pid")
	harness.Eventually(t, "the mount", func() bool { return p.Script("mountpoint state").Code == 0 })
	daemon := p.StartDaemon()
	t.Cleanup(func() {
		p.Script("kill -KILL $(cat bindfs.pid)")
		_ = syscall.Unmount(filepath.Join(p.Dir, "state"), syscall.MNT_DETACH)
	})
	p.Await("port", "pass")

	p.MustScript("kill -STOP $(cat bindfs.pid)")
	port.Break()
	harness.Eventually(t, "the alert", func() bool { return strings.Contains(hook.Events(), "opened incident port") })
	harness.Eventually(t, "the heartbeat to be withheld", func() bool {
		return strings.Contains(daemon.Get("/metrics"), `hpcanary_output_failing{output="heartbeat"} 1`)
	})
	harness.Contains(t, askHealth(t, daemon), "503", "cannot be stored")

	p.MustScript("kill -CONT $(cat bindfs.pid)")
	port.Mend()
	harness.Eventually(t, "the recovery", func() bool { return strings.Contains(hook.Events(), "recovered incident port") })
	harness.Eventually(t, "the prober to be well", func() bool { return strings.HasPrefix(askHealth(t, daemon), "200") })
	p.AwaitIncident("port")
}

func TestAnAlertSentFromAFullDiskEndsAfterARestart(t *testing.T) {
	d := newSmallDisk(t)
	daemon := d.StartDaemon()
	d.Await("port", "pass")
	d.MustScript(fillDisk)
	daemon.AwaitLog("results are kept in memory")
	d.port.Break()
	d.hook.Await("opened incident port")
	daemon.AwaitLog("alert sent")
	daemon.Stop("TERM")

	d.port.Mend()
	d.MustScript(freeDisk)
	d.StartDaemon()
	d.hook.Await("opened incident port, recovered incident port")
	harness.Lacks(t, strings.Join(d.hook.Bodies(), ""), "Gap")
	d.AwaitIncident("port")
}

func TestAnAlertThatCannotBeRememberedIsWithdrawnAtTheStop(t *testing.T) {
	d := newSmallDisk(t)
	first := d.StartDaemon()
	d.Await("port", "pass")
	first.Stop("INT")
	d.MustScript(makeReadOnly)
	daemon := d.StartDaemon()
	d.port.Break()
	d.hook.Await("opened incident port")
	daemon.Stop("TERM")
	d.hook.Await("opened incident port, withdrawn incident port")
	harness.Contains(t, strings.Join(d.hook.Bodies(), ""), "cannot store that it was sent")
}

func TestAnAlertWhoseStateFolderIsRemovedIsWithdrawnAtTheStop(t *testing.T) {
	d := newSmallDisk(t)
	daemon := d.StartDaemon()
	d.port.Break()
	d.hook.Await("opened incident port")
	d.AwaitIncident("port")
	d.MustScript("rm -r state/*")
	daemon.AwaitLog("removed, replaced or emptied")
	daemon.Stop("TERM")
	d.hook.Await("opened incident port, withdrawn incident port")
}

func TestALockFileThatIsRemovedLetsNoSecondDaemonIn(t *testing.T) {
	t.Parallel()
	p := newPortProber(t)
	daemon := p.StartDaemon()
	p.Await("port", "pass")
	p.MustScript("rm state/*.lock")
	harness.ExpectError(t, p.Run("run"), "already running")
	daemon.AwaitLog("a lock file was removed")
	harness.Eventually(t, "status to see the daemon", func() bool { return strings.Contains(p.Run("status").Stdout, "daemon running") })
}

func TestADatabaseThatIsRemovedOrEmptiedIsNoticed(t *testing.T) {
	t.Parallel()
	var daemons []*harness.Process
	var emptied *harness.Prober
	for _, script := range []string{"rm -r state", "rm state/hpcanary.db", "truncate -s0 state/hpcanary.db"} {
		emptied = newPortProber(t)
		daemons = append(daemons, emptied.StartDaemon())
		emptied.Await("port", "pass")
		emptied.MustScript(script)
	}
	for _, daemon := range daemons {
		daemon.AwaitLog("removed, replaced or emptied")
		harness.Contains(t, askHealth(t, daemon), "503", "cannot be stored")
		daemon.Stop("KILL")
	}
	for _, command := range []string{"run", "probe", "status"} {
		harness.ExpectError(t, emptied.Run(command), "it is empty", "put a backup in its place")
	}
}

func TestAReceiverThatComesBackGetsNoStaleAlert(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	hook := harness.NewWebhook(t)
	hook.Refuses.Store(true)
	checks := "checks:" + port.Check("port", "")
	withHook := "alerts: {hook: {kind: webhook, url: " + hook.URL + "}}\n" + checks
	p := harness.NewProber(t, withHook)
	port.Break()
	daemon := p.StartDaemon()
	harness.Eventually(t, "an alert to wait", func() bool { return hook.Refused.Load() > 0 })
	daemon.Stop("TERM")

	port.Mend()
	p.Configure(checks)
	daemon = p.StartDaemon()
	harness.Eventually(t, "the incident to close", func() bool { return len(p.Figures("incident", "list", "--open").Incidents) == 0 })
	hook.Refuses.Store(false)
	other := harness.NewSwitchablePort(t)
	other.Break()
	p.Configure(withHook + other.Check("other", ""))
	daemon.Signal("HUP")
	hook.Await("opened incident other")
}

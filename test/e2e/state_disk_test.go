package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// smallDisk is a prober whose state folder is a file system of its own. Each job leaves a byte in the file ran.
type smallDisk struct {
	*harness.Prober
	port *harness.SwitchablePort
	hook *harness.Webhook
}

func newSmallDisk(t *testing.T) *smallDisk {
	t.Helper()
	harness.Needs(t, "root, to mount a disk", os.Geteuid() == 0)
	t.Parallel()
	d := &smallDisk{harness.NewProber(t, ""), harness.NewSwitchablePort(t), harness.NewWebhook(t)}
	d.Configure(fmt.Sprintf(`clusters: {here: {batch: local}}
alerts: {hook: {kind: webhook, url: %s, checks: port}}
checks:
  batch: {kind: command, from: compute, command: 'echo >>%s/ran', every: 1s}`, d.hook.URL, d.Dir) + d.port.Check("port", ""))
	d.MustScript("mkdir state && mount -t tmpfs -o size=8m tmpfs state")
	t.Cleanup(func() { _ = syscall.Unmount(filepath.Join(d.Dir, "state"), syscall.MNT_DETACH) })
	return d
}

const fillDisk = "! cat /dev/zero >state/filler"

// expectToRideOut takes a daemon whose disk refuses writes.
func (d *smallDisk) expectToRideOut(t *testing.T, daemon *harness.Process, mend string) {
	t.Helper()
	harness.Eventually(t, "the job check to turn unknown", func() bool {
		metrics := daemon.Get("/metrics")
		return strings.Contains(metrics, `hpcanary_check_reason{check="batch",reason="prober"} 1`) && strings.Contains(metrics, "hpcanary_store_writable 0")
	})
	harness.Contains(t, daemon.Get("/api/v1/status"), "no job was submitted")
	jobs := len(d.Read("ran"))
	d.port.Broken.Store(true)
	d.hook.Await(t, "opened incident port")
	d.port.Broken.Store(false)
	d.hook.Await(t, "opened incident port, recovered incident port")
	d.Probe("port").ExpectAllPass()
	if len(d.Read("ran")) != jobs {
		t.Error("a job ran without its entry in the journal")
	}

	d.MustScript(mend)
	daemon.AwaitLog("the database can be written again")
	d.AwaitIncident("port")
	harness.Eventually(t, "jobs to run again", func() bool { return len(d.Read("ran")) > jobs })
	d.Await("batch", "pass")
	harness.Contains(t, daemon.Get("/-/healthy"), "ok")
	if stopped := daemon.Stop("TERM"); stopped.Code != 0 {
		t.Fatal(stopped)
	}
	for _, result := range d.JSON("history", "batch").Results {
		if result.Status != results.Pass && result.Reason != results.ReasonProber {
			t.Errorf("the disk was held against the cluster: %+v", result)
		}
	}
	restarted := d.StartDaemon()
	d.AwaitRounds("port", 2)
	restarted.Stop("INT")
	d.hook.Await(t, "opened incident port, recovered incident port")
}

func TestADiskThatFillsStopsNoProbeAndNoAlert(t *testing.T) {
	d := newSmallDisk(t)
	daemon := d.StartDaemon()
	d.Await("batch", "pass")
	d.MustScript(fillDisk)
	d.expectToRideOut(t, daemon, "rm state/filler")
}

func TestTheDaemonStartsOnADiskThatRefusesWrites(t *testing.T) {
	const readOnly, writable = "mount -o remount,ro state", "mount -o remount,rw state"
	for name, disk := range map[string]struct{ signal, spoil, mend string }{
		"full":                   {"INT", fillDisk, "rm state/filler"},
		"full after a kill":      {"KILL", "truncate -s0 state/hpcanary.db-shm; " + fillDisk, "rm state/filler"}, // a disk with a reserve does not give that room back
		"read-only":              {"INT", readOnly, writable},
		"read-only after a kill": {"KILL", readOnly, writable},
	} {
		t.Run(name, func(t *testing.T) {
			d := newSmallDisk(t)
			first := d.StartDaemon()
			d.Await("batch", "pass")
			first.Stop(disk.signal)
			d.MustScript(disk.spoil)
			d.expectToRideOut(t, d.StartDaemon(), disk.mend)
		})
	}
}

func TestABackupTakenWhileItRunsReplacesADamagedDatabase(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "checks:"+harness.PortCheck("port", harness.Listen(t, "")))
	daemon := p.StartDaemon()
	before := p.AwaitRounds("port", 2).Results
	p.MustRun("backup", "copy.db")
	if again := p.Run("backup", "copy.db"); again.Code != 3 || !strings.Contains(again.Stderr, "there already") {
		t.Errorf("a backup was written over: %s", again)
	}
	p.AwaitRounds("port", 1)
	daemon.Stop("TERM")

	p.MustScript("dd if=/dev/zero of=state/hpcanary.db bs=4096 seek=3 count=2 conv=notrunc")
	damaged := p.Read("state/hpcanary.db")
	for _, command := range [][]string{{"run"}, {"probe"}, {"history", "port"}, {"backup", "second.db"}} {
		if refused := p.Run(command...); refused.Code != 3 || !strings.Contains(refused.Stderr, "the database is damaged: put a backup") || p.Read("state/hpcanary.db") != damaged {
			t.Errorf("%s: %s", command, refused)
		}
	}

	p.MustScript("test ! -e second.db && mv copy.db state/hpcanary.db")
	p.StartDaemon()
	if after := p.AwaitRounds("port", 1).Results; len(after) <= len(before) || !after[0].Start.Equal(before[0].Start) {
		t.Errorf("the backup had %v, and then there was %v", before, after)
	}
	p.MustScript("test -e state/hpcanary.db-wal")
}

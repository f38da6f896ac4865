package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// smallDisk is a prober whose state folder is a small file system of its own.
type smallDisk struct {
	*harness.Prober
	port *harness.SwitchablePort
	hook *harness.Webhook
}

// The scripts that spoil and mend that file system.
const (
	fillDisk     = "! cat /dev/zero >state/filler"
	freeDisk     = "rm state/filler"
	makeReadOnly = "mount -o remount,ro state"
	makeWritable = "mount -o remount,rw state"
)

func newSmallDisk(t *testing.T) *smallDisk {
	t.Helper()
	harness.Needs(t, "root, to mount a disk", os.Geteuid() == 0)
	t.Parallel()
	d := &smallDisk{
		Prober: harness.NewProber(t, ""),
		port:   harness.NewSwitchablePort(t),
		hook:   harness.NewWebhook(t),
	}
	d.hook.IgnoresProber = true
	d.Configure(`clusters: {here: {batch: local}}
alerts: {hook: {kind: webhook, url: ` + d.hook.URL + `, checks: port}}
checks:
  batch: {kind: command, from: compute, command: 'echo >>` + d.Dir + `/ran', every: 1s}` + d.port.Check("port", ""))
	d.MustScript("mkdir state && mount -t tmpfs -o size=8m tmpfs state")
	t.Cleanup(func() { _ = syscall.Unmount(filepath.Join(d.Dir, "state"), syscall.MNT_DETACH) })
	return d
}

// jobsRun counts the jobs so far, each of which leaves a byte in a file.
func (d *smallDisk) jobsRun() int {
	return len(d.Read("ran"))
}

// expectToRideOut takes a daemon whose disk refuses writes, and the script that mends the disk.
func (d *smallDisk) expectToRideOut(t *testing.T, daemon *harness.Process, mend string) {
	t.Helper()
	harness.Eventually(t, "the job check to turn unknown", func() bool {
		metrics := daemon.Get("/metrics")
		return strings.Contains(metrics, `hpcanary_check_reason{check="batch",reason="prober"} 1`) &&
			strings.Contains(metrics, "hpcanary_store_writable 0")
	})
	harness.Contains(t, daemon.Get("/api/v1/status"), "no job was submitted")

	// No job runs, but other probes and their alerts go on.
	jobs := d.jobsRun()
	d.port.Break()
	d.hook.Await("opened incident port")
	d.port.Mend()
	d.hook.Await("opened incident port, recovered incident port")
	d.Probe("port").ExpectAllPass()
	if d.jobsRun() != jobs {
		t.Error("a job ran without its entry in the journal")
	}

	// Once the disk is mended, what happened meanwhile is stored, and jobs run again.
	d.MustScript(mend)
	daemon.AwaitLog("the database can be written again")
	d.AwaitIncident("port")
	harness.Eventually(t, "jobs to run again", func() bool { return d.jobsRun() > jobs })
	d.Await("batch", "pass")
	harness.Contains(t, daemon.Get("/-/healthy"), "ok")
	harness.ExpectExit(t, daemon.Stop("TERM"), 0)
	for _, result := range d.JSON("history", "batch").Results {
		// A daemon that was killed in the middle of a submit leaves a job that has to be waited for.
		isUnconfirmed := result.Reason == results.ReasonWaiting && result.Phase == results.PhaseSubmit
		if result.Status != results.Pass && result.Reason != results.ReasonProber && !isUnconfirmed {
			t.Errorf("the disk was held against the cluster: %+v", result)
		}
	}

	// A restart sends no alert again.
	restarted := d.StartDaemon()
	d.AwaitRounds("port", 2)
	restarted.Stop("INT")
	d.hook.Await("opened incident port, recovered incident port")
}

func TestADiskThatFillsStopsNoProbeAndNoAlert(t *testing.T) {
	d := newSmallDisk(t)
	daemon := d.StartDaemon()
	d.Await("batch", "pass")
	d.MustScript(fillDisk)
	d.expectToRideOut(t, daemon, freeDisk)
}

func TestTheDaemonStartsOnADiskThatRefusesWrites(t *testing.T) {
	// This file is emptied before the disk is filled, since a disk with a reserve does not give its room back.
	const loseSharedMemory = "truncate -s0 state/hpcanary.db-shm; "
	for name, disk := range map[string]struct{ signal, spoil, mend string }{
		"full":                   {signal: "INT", spoil: fillDisk, mend: freeDisk},
		"full after a kill":      {signal: "KILL", spoil: loseSharedMemory + fillDisk, mend: freeDisk},
		"read-only":              {signal: "INT", spoil: makeReadOnly, mend: makeWritable},
		"read-only after a kill": {signal: "KILL", spoil: makeReadOnly, mend: makeWritable},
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
	p := newPortProber(t)
	daemon := p.StartDaemon()
	before := p.AwaitRounds("port", 2).Results
	p.MustRun("backup", "copy.db")
	harness.ExpectError(t, p.Run("backup", "copy.db"), "there already")
	p.AwaitRounds("port", 1)
	daemon.Stop("TERM")

	// Each command refuses a damaged database, and leaves it as it is.
	p.MustScript("dd if=/dev/zero of=state/hpcanary.db bs=4096 seek=3 count=2 conv=notrunc")
	damaged := p.Read("state/hpcanary.db")
	for _, command := range []string{"run", "probe", "history port"} {
		refused := p.Run(strings.Fields(command)...)
		harness.ExpectError(t, refused, "the database is damaged: put a backup")
		if p.Read("state/hpcanary.db") != damaged {
			t.Errorf("%s changed the database", command)
		}
	}

	harness.ExpectError(t, p.Run("backup", "second.db"), "All that could be read has been saved")

	p.MustScript("test -s second.db && mv copy.db state/hpcanary.db")
	p.StartDaemon()
	after := p.AwaitRounds("port", 1).Results
	if len(after) <= len(before) || !after[0].Start.Equal(before[0].Start) {
		t.Errorf("the backup had %v, and then there was %v", before, after)
	}
	p.MustScript("test -e state/hpcanary.db-wal")
}

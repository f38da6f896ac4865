package lab

import (
	"fmt"
	"syscall"
	"testing"

	"hpcanary/test/harness"
)

// Each case has a folder of its own on scratch, with the account's folder in it. test/faultfs/script.go explains the files.
func TestLabWhoseLimitItIs(t *testing.T) {
	l := harness.NewLab(t)
	const (
		full      = "echo 1000000000 0 1000 900 >"
		noInodes  = "echo 1000000000 900000000 1000 0 >"
		cephQuota = "echo 1000000000 | tee .xattr.ceph.quota.max_bytes >.xattr.ceph.dir.rbytes"
		cephFiles = "echo 70 | tee .xattr.ceph.quota.max_files >.xattr.ceph.dir.rentries"
		holdsMuch = "head -c 2M /dev/zero >canary/results; "
	)
	cases := []struct {
		name        string
		errno       syscall.Errno
		script      string
		want, words string
	}{
		{"fileset", syscall.EDQUOT, holdsMuch + full + ".statfs", "fail no_space", "/mnt/scratch/fileset is full"},
		{"inodes", syscall.EDQUOT, holdsMuch + noInodes + ".statfs", "fail no_space", "is full"},
		{"ceph", syscall.EDQUOT, holdsMuch + cephQuota, "fail no_space", "/mnt/scratch/ceph is full"},
		{"ceph-files", syscall.EDQUOT, holdsMuch + cephFiles, "fail no_space", "is full"},
		{"unseen", syscall.EDQUOT, "true", "fail no_space", "holds next to nothing"},
		{"one-target", syscall.ENOSPC, holdsMuch + "true", "fail no_space", "no space left"},
		{"group", syscall.ENOSPC, full + ".statfs; chown :canary .; chmod 750 .; install -d -o 47002 other", "fail no_space", "is full"},
		{"denied", syscall.EACCES, "true", "fail io_error", "permission denied"},

		{"project", syscall.ENOSPC, full + "canary/.statfs", "unknown quota", "have the quota raised"},
		{"roots-project", syscall.ENOSPC, full + ".statfs; chown :canary .; chmod 770 .", "unknown quota", "own folder"},
		{"own-ceph", syscall.EDQUOT, "cd canary; " + cephQuota, "unknown quota", "own folder"},
		{"user", syscall.EDQUOT, holdsMuch + "true", "unknown quota", "nothing shows"},
		{"ticket", syscall.EKEYEXPIRED, "true", "unknown agent", "Kerberos"},
		{"closed", syscall.EACCES, "chown root canary", "unknown agent", "let the account write"},
	}
	var checks []string
	for _, c := range cases {
		const format = "install -d -o canary $LAB/back/%s/canary; cd $LAB/back/%[1]s; echo %[2]d >.errno; %[3]s"
		l.On("login1", fmt.Sprintf(format, c.name, int(c.errno), c.script))
		checks = append(checks, fmt.Sprintf("%s: {kind: storage, path: /mnt/scratch/%[1]s/canary, mount: /mnt/scratch}", c.name))
	}
	mountFaultyScratch(l, harness.LoginNodes, "scripted")
	l.ConfigureChecks(checks...)
	report := l.Probe()
	for _, c := range cases {
		report.Expect(c.name+" "+harness.Login1, c.want, c.words)
	}

	// What the account's own quota tool says outranks a guess.
	quotaSays := func(used string) {
		l.WrapCommand("quota", "echo 'filer:/scratch "+used+" 0 1000000 0 3 0 0 0'")
	}
	quotaSays("2048")
	l.Probe("user").Expect("user", "fail no_space", "the account's own has room")
	quotaSays("1000000*")
	l.Probe("unseen").Expect("unseen", "unknown quota", "own quota is used up")

	// The workdir is judged in the same way. The agent is installed, as it could not be copied there.
	for name, want := range map[string]string{"fileset": "fail no_space", "project": "unknown quota", "ticket": "unknown agent"} {
		keys := fmt.Sprintf("%s, agent: %s/bin/hpcanary, workdir: /mnt/scratch/%s/canary", harness.SlurmCluster, l.Dir, name)
		l.ConfigureCluster(keys, "batch: {kind: job}")
		l.Probe().Expect("batch", want, "the workdir is not usable")
	}
}

func TestLabMountsThatAreLinkedMovedOrIdle(t *testing.T) {
	l := harness.NewLab(t)
	l.On("login1", "install -d -o canary /mnt/scratch/{fileset,nested}/canary")
	l.On(harness.LoginNodes, `cd /mnt
		ln -s scratch/fileset fileset
		ln -s scratch/nested nested
		ln -s scratch/gone dangling
		mount --bind scratch/nested scratch/nested
		mkdir old young own
		bindfs -o allow_other $LAB/back old
		mount -t tmpfs tmpfs young
		mkdir young/moved
		mount --move old young/moved
		mount -t tmpfs -o size=2m,mode=700,uid=canary tmpfs own
		! cat /dev/zero >own/results`)
	check := func(name, mount string) string {
		return fmt.Sprintf("%s: {kind: storage, path: /mnt/%s/canary, mount: /mnt/%[2]s}", name, mount)
	}
	l.ConfigureChecks(check("linked", "fileset"), check("nested", "nested"), check("dangling", "dangling"),
		check("moved", "young/moved"), check("own", "own"))
	report := l.Probe()
	report.Expect("linked", "pass")
	report.Expect("nested", "pass")
	report.Expect("moved", "pass")
	report.Expect("dangling", "fail not_mounted")
	report.Expect("own", "unknown quota", "own folder /mnt/own")

	// The link now leads to a bare mount point on another shared mount.
	l.On("login2", "umount /mnt/scratch/nested")
	l.Probe("nested").ExpectOnly("nested", harness.Login2, "fail not_mounted")
	l.On("login2", "umount /mnt/scratch")
	l.Probe("linked").ExpectOnly("linked", harness.Login2, "fail not_mounted")

	l.StartService("login2", "scratch")
	l.On("login1", `ln -s /mnt/idle $LAB/back/auto
		echo 'mountpoint -q /mnt/idle || bindfs -o allow_other $LAB/back /mnt/idle' >$LAB/back/.wake.auto`)
	l.On(harness.LoginNodes, `umount /mnt/young/moved
		umount /mnt/own
		umount -q /mnt/scratch/nested || true
		mkdir /mnt/idle
		echo 'export SCRATCH=/mnt/scratch/auto/canary' >/etc/profile.d/scratch.sh`)
	mountFaultyScratch(l, harness.LoginNodes, "scripted")
	found := newUser(l).Script("hpcanary init canary@login.lab.test --wait 3m --format json") // only one node has been woken
	harness.Contains(t, found.Stdout, `"folder": "/mnt/idle/canary"`)
}

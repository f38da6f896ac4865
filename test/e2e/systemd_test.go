package e2e

import (
	"os"
	"testing"

	"hpcanary/test/harness"
)

// bootSystemd is the first process of new namespaces. Its systemd has no unit but ours, and can change nothing of the machine's.
const bootSystemd = `layers=$PWD/layers
	mkdir $layers; mount -t tmpfs tmpfs $layers
	for folder in etc usr var; do
		mkdir -p $layers/$folder/{upper,work}
		mount -t overlay overlay -o lowerdir=/$folder,upperdir=$layers/$folder/upper,workdir=$layers/$folder/work /$folder
	done
	mount -t tmpfs tmpfs /run
	mount --bind -o ro /proc/sys /proc/sys
	mount -t sysfs -o ro sysfs /sys
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	mkdir /run/dev /run/units
	mount -t tmpfs -o mode=755 tmpfs /run/dev
	cp -a /dev/{null,zero,full,random,urandom,tty} /run/dev
	ln -s pts/ptmx /run/dev/ptmx; mkdir /run/dev/pts
	mount --move /run/dev /dev
	ip link set lo up
	install "$BINARY" /usr/bin/hpcanary
	sh "$CHECKOUT/packaging/preinstall"
	cp "$CHECKOUT/packaging/hpcanary.service" /run/units
	for target in sysinit basic shutdown; do printf '[Unit]\nDefaultDependencies=no\n' >/run/units/$target.target; done
	mkdir /run/units/hpcanary.service.d
	printf '[Service]\nStandardOutput=append:/run/log.txt\nRestartSec=1s\n' >/run/units/hpcanary.service.d/test.conf
	install -D -m 644 hpcanary.yaml /etc/hpcanary/hpcanary.yaml
	cd /; mount -t tmpfs tmpfs /tmp
	exec env -i container=test SYSTEMD_UNIT_PATH=/run/units /lib/systemd/systemd --system --unit=hpcanary.service --log-target=null`

const useTheUnit = `group=$(findmnt -nt cgroup2 -o TARGET | head -n 1)$(sed -n 's/^0:://p' /proc/self/cgroup)/hpcanary-test-$$
	mkdir $group
	echo '{state_dir: /var/lib/hpcanary, clusters: {here: {batch: local}}, checks: {job: {kind: job},
		name: {kind: tcp, targets: ["localhost:9400"]},
		steps: {kind: journey, steps: [{name: a, run: touch f}]}}, listen: "127.0.0.1:9400"}' | tr '\n\t' ' ' >hpcanary.yaml
	sh -c 'echo $$ >$0/cgroup.procs; exec unshare -muinpfC --kill-child --mount-proc bash -euc "$INSIDE"' $group &
	outer=$!
	await() { for try in $(seq 600); do "$@" &>/dev/null && return; sleep .1; done; echo "gave up on: $*"; false; }
	inside() { nsenter -a -t $(cat /proc/$outer/task/$outer/children) "$@"; }
	end() { inside cat /run/log.txt || true; kill -KILL $outer || true; await find $group -depth -type d -delete; }
	trap end EXIT
	has_pid_other_than() { pid=$(inside systemctl show -P MainPID hpcanary); [ $pid != 0 ] && [ $pid != $1 ]; }
	passes() { inside curl -sf localhost:9400/api/v1/status | grep '^  "status": "pass"'; }
	await passes
	inside systemctl reload hpcanary
	await has_pid_other_than 0
	first=$pid
	inside kill -KILL $first
	await has_pid_other_than $first
	await passes
	inside sh -c 'echo "wrong: [" >/etc/hpcanary/hpcanary.yaml'
	if inside systemctl reload hpcanary; then exit 1; fi
	passes
	inside systemctl stop hpcanary
	inside systemctl show -p Result -p ExecMainStatus hpcanary`

func TestSlowTheUnitRunsUnderSystemd(t *testing.T) {
	_, err := os.Stat("/lib/systemd/systemd")
	harness.Needs(t, "root and systemd", err == nil && os.Geteuid() == 0)
	used := runOutsideCheckout(t, useTheUnit, "INSIDE="+bootSystemd, "BINARY="+harness.Binary)
	harness.ExpectExit(t, used, 0)
	harness.Contains(t, used.Stdout, "reloaded", "stopping", "ExecMainStatus=0")
}

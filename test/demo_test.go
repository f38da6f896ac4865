package test

import (
	"os"
	"path/filepath"
	"testing"

	"hpcanary/internal/setup/demo"
)

func expectDemoRemoved(p *prober) {
	p.t.Helper()
	if left, _ := filepath.Glob(filepath.Join(p.dir, "hpcanary-demo-*")); len(left) > 0 {
		p.t.Errorf("the demo left %v", left)
	}
}

func TestDemoOncePasses(t *testing.T) {
	p := newProber(t, "")
	report := p.json("demo", "--once")
	report.expectAllPass()
	if len(report.Checks) != 8 {
		t.Errorf("it ran %+v", report.Checks)
	}
	contains(t, report.raw.stderr, "practice cluster")
	expectDemoRemoved(p)
}

func TestDemoNeedsNoRoot(t *testing.T) {
	needs(t, "root, to become another user", os.Geteuid() == 0)
	p := newProber(t, "")
	parse(t, execute(t, p.shell(`dir=$(mktemp -d /var/tmp/hpcanary-test-XXXXXX); trap 'rm -rf $dir' EXIT; cp "$(command -v hpcanary)" $dir; chmod 777 $dir; cd $dir
		HOME=/nonexistent TMPDIR=$dir setpriv --reuid 65534 --regid 65534 --clear-groups ./hpcanary demo --once --format json`))).expectAllPass()
}

func TestDemoNamesEachFault(t *testing.T) {
	want := map[demo.Fault][2]string{
		"login-down": {"login", "warn refused"}, "login-hang": {"login", "warn timeout handshake"}, "hostkey": {"login", "warn hostkey"},
		"key-refused": {"login", "fail auth"}, "nologin": {"login", "fail nologin"}, "dns-servfail": {"dns", "fail servfail"},
		"dns-dropped": {"dns", "fail mismatch"}, "scratch-unmounted": {"scratch-job", "fail not_mounted"},
		"bad-queue": {"batch", "fail rejected"}, "portal-down": {"portal", "fail mismatch"},
	}
	for _, fault := range demo.Faults() {
		t.Run(string(fault.Name), func(t *testing.T) {
			report := newProber(t, "").json("demo", "--once", "--break", string(fault.Name))
			report.expect(want[fault.Name][0], want[fault.Name][1])
			report.expect("port", "pass")
		})
	}
}

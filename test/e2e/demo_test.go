package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"hpcanary/internal/setup/demo"
	"hpcanary/test/harness"
)

// The demo has short timeouts, so these tests are not parallel, and scripts/test runs them before the labs.

func expectDemoRemoved(p *harness.Prober) {
	p.T.Helper()
	left, _ := filepath.Glob(filepath.Join(p.Dir, "hpcanary-demo-*"))
	if len(left) > 0 {
		p.T.Errorf("the demo left %v", left)
	}
}

func TestDemoOncePasses(t *testing.T) {
	p := harness.NewProber(t, "")
	report := p.JSON("demo", "--once")
	report.ExpectAllPass()
	if len(report.Checks) != 8 {
		t.Errorf("it ran %+v", report.Checks)
	}
	harness.Contains(t, report.Raw.Stderr, "practice cluster")
	expectDemoRemoved(p)
}

func TestDemoNeedsNoRoot(t *testing.T) {
	harness.Needs(t, "root, to become another user", os.Geteuid() == 0)
	p := harness.NewProber(t, "")
	asNobody := p.Script(`dir=$(mktemp -d /var/tmp/hpcanary-test-XXXXXX)
		trap 'rm -rf $dir' EXIT
		cp "$(command -v hpcanary)" $dir
		chmod 777 $dir
		cd $dir
		HOME=/nonexistent TMPDIR=$dir setpriv --reuid 65534 --regid 65534 --clear-groups ./hpcanary demo --once --format json`)
	harness.ParseProbe(t, asNobody).ExpectAllPass()
}

func TestDemoNamesEachFault(t *testing.T) {
	verdicts := map[demo.Fault]struct{ check, finding string }{
		"login-down":        {"login", "warn refused"},
		"login-hang":        {"login", "warn timeout handshake"},
		"hostkey":           {"login", "warn hostkey"},
		"key-refused":       {"login", "fail auth"},
		"nologin":           {"login", "fail nologin"},
		"dns-servfail":      {"dns", "fail servfail"},
		"dns-dropped":       {"dns", "fail mismatch"},
		"scratch-unmounted": {"scratch-job", "fail not_mounted"},
		"gpu-lost":          {"gpu", "fail missing"},
		"bad-queue":         {"batch", "fail rejected"},
		"portal-down":       {"portal", "fail mismatch"},
	}
	for _, fault := range demo.Faults() {
		t.Run(string(fault.Name), func(t *testing.T) {
			p := harness.NewProber(t, "")
			report := p.JSON("demo", "--once", "--break", string(fault.Name))
			want := verdicts[fault.Name]
			report.Expect(want.check, want.finding)
			report.Expect("port", "pass")
		})
	}
}

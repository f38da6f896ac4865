// Package harness drives the built hpcanary as an operator would: it writes a config, runs commands and reads what
// they print. It also starts what the binary talks to: servers on loopback, a browser, and the lab, which is a real
// cluster in namespaces.
//
// The packages e2e, lab and bench use it. Each calls Main from its TestMain, and each lies beside this folder, as the
// paths into the checkout assume.
//
// A test without a lab belongs in test/e2e:
//
//	func TestAClosedPortFails(t *testing.T) {
//		t.Parallel()
//		p := harness.NewProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
//		p.Probe().Expect("port", "fail refused")
//	}
//
// A test against the lab belongs in test/lab. It configures checks, breaks something, and says what must be reported:
//
//	func TestLabOneLoginNodeIsDown(t *testing.T) {
//		l := harness.NewLab(t)
//		l.ConfigureChecks("login: {kind: ssh}")
//		l.StopService("login2", "sshd")
//
//		report := l.Probe()
//		report.Expect("login 10.77.0.12", "fail refused connect")
//		report.Expect("login", "warn")
//	}
//
// A method named Expect requires something now. One named Await waits for it, since the machine may be slow; wait with
// those or with Eventually, never for a fixed time. Whatever a test starts is ended when the test ends.
//
// A test whose name begins with TestSlow runs only under scripts/test --slow.
package harness

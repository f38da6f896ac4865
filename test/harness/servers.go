package harness

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hpcanary/internal/lib/plaintext"
)

// HostileBanner is what a careless or hostile server might say. It has something to upset each of hpcanary's outputs.
const HostileBanner = "=cmd|' /C calc'!A0 <script>document.title='owned'</script><img src=x onerror=alert(1)> " +
	"\"q\" &amp; ]]> ``` <!channel> (!!) a\\nb {{.}}\r\n" +
	"<<<local>>>\n0 forged - ok\r\nBcc: x@y.test\r\n.\r\n\x1b[31mred\xff END"

// ServeTCP listens on a free port of loopback until the test ends, and returns its address.
// Each connection is handled in a goroutine of its own, and then closed.
func ServeTCP(t testing.TB, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// Listen serves a port that sends each caller the greeting, which may be empty. It returns the port's address.
func Listen(t testing.TB, greeting string) string {
	t.Helper()
	return ServeTCP(t, func(conn net.Conn) { greet(conn, greeting) })
}

// greet leaves it to the caller to hang up, except after HostileBanner: a probe would wait there for what it expects.
func greet(conn net.Conn, greeting string) {
	_, _ = io.WriteString(conn, greeting)
	if greeting != HostileBanner {
		_, _ = io.Copy(io.Discard, conn)
	}
}

// PortCheck is a line for a config's checks, which connects to the address each second.
func PortCheck(name, address string) string {
	return fmt.Sprintf("\n  %s: {kind: tcp, targets: [%s], every: 1s, timeout: 5s}", name, address)
}

// SwitchablePort is a port that a test can break and mend.
type SwitchablePort struct {
	Address  string
	isBroken atomic.Bool
}

// NewSwitchablePort serves a port that says hello until it is broken.
func NewSwitchablePort(t testing.TB) *SwitchablePort {
	t.Helper()
	port := &SwitchablePort{}
	port.Address = ServeTCP(t, func(conn net.Conn) {
		if port.isBroken.Load() {
			greet(conn, HostileBanner)
		} else {
			greet(conn, "hello")
		}
	})
	return port
}

// Break makes the port answer with HostileBanner, so that its checks fail.
func (s *SwitchablePort) Break() {
	s.isBroken.Store(true)
}

// Mend makes the port say hello again.
func (s *SwitchablePort) Mend() {
	s.isBroken.Store(false)
}

// Check is a line for a config's checks, which probes the port each second and has incidents that end quickly.
func (s *SwitchablePort) Check(name, moreKeys string) string {
	const timing = "every: 1s, timeout: 1m, incident: {settle: 1s, flap_window: 0s}"
	return fmt.Sprintf("\n  %s: {kind: tcp, targets: [%s], expect: hello, %s, %s}", name, s.Address, timing, moreKeys)
}

var loopbackHostsGiven atomic.Int32

// OwnLoopbackHost returns a loopback address that no other test has. It is for a server that needs a fixed port.
// The address holds the pid, since several test programs may run at once.
func OwnLoopbackHost() string {
	pid := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d", 64+(pid>>8)&63, pid&255, 1+loopbackHostsGiven.Add(1))
}

// Serve runs one of the system's servers in the prober's folder, and waits until it listens at the address.
// The server is killed by stop, or else when the test ends.
func (p *Prober) Serve(address, program string, args ...string) (stop func()) {
	p.T.Helper()
	log := &plaintext.Tail{Limit: 4000}
	cmd := exec.Command(NeedsProgram(p.T, program), args...)
	cmd.Dir = p.Dir
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.WaitDelay = time.Second
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + p.Dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err := cmd.Start()
	if err != nil {
		p.T.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		if p.T.Failed() {
			p.T.Logf("%s said: %s", program, log)
		}
	})
	p.T.Cleanup(stop)
	Eventually(p.T, program+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return false
		}
		return conn.Close() == nil
	})
	return stop
}

// MakeCertificate writes a self-signed cert.pem for an IP address, and its key.pem.
func (p *Prober) MakeCertificate(address string) {
	p.T.Helper()
	NeedsProgram(p.T, "openssl")
	p.MustScript("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test " +
		"-addext subjectAltName=IP:" + address + " -keyout key.pem -out cert.pem")
}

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

// Listen serves a port on loopback that greets each caller, unless the greeting is empty.
func Listen(t *testing.T, greeting string) string {
	t.Helper()
	return ListenWith(t, func() string { return greeting })
}

func ListenWith(t *testing.T, greeting func() string) string {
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
				said := greeting()
				_, _ = io.WriteString(conn, said)
				if said != HostileBanner { // or else a probe would wait for more
					_, _ = io.Copy(io.Discard, conn)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func PortCheck(name, address string) string {
	return fmt.Sprintf("\n  %s: {kind: tcp, targets: [%s], every: 1s, timeout: 5s}", name, address)
}

// HostileBanner is what a careless or hostile server might say.
const HostileBanner = "=cmd|' /C calc'!A0 <script>document.title='owned'</script><img src=x onerror=alert(1)> \"q\" &amp; ]]> ``` <!channel> (!!) a\\nb {{.}}\r\n" +
	"<<<local>>>\n0 forged - ok\r\nBcc: x@y.test\r\n.\r\n\x1b[31mred\xff END"

var hostsGiven atomic.Int32

// OwnLoopbackHost is a loopback address that no other test has, so that a server which cannot take port 0 may have a fixed one.
func OwnLoopbackHost() string {
	return fmt.Sprintf("127.%d.%d.%d", 64+os.Getpid()>>8&63, os.Getpid()&255, 1+hostsGiven.Add(1))
}

// Serve runs one of the system's servers in the prober's folder, and waits until it listens.
func (p *Prober) Serve(address, program string, args ...string) (stop func()) {
	p.T.Helper()
	path, err := exec.LookPath(program)
	Needs(p.T, program, err == nil)
	cmd := exec.Command(path, args...)
	said := &plaintext.Tail{Limit: 4000}
	cmd.Dir = p.Dir
	cmd.Stdout = said
	cmd.Stderr = said
	cmd.WaitDelay = time.Second
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + p.Dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		p.T.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		if p.T.Failed() {
			p.T.Logf("%s said: %s", program, said)
		}
	})
	p.T.Cleanup(stop)
	Eventually(p.T, program+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return stop
}

// MakeCertificate writes cert.pem and key.pem.
func (p *Prober) MakeCertificate(host string) {
	p.T.Helper()
	_, err := exec.LookPath("openssl")
	Needs(p.T, "openssl", err == nil)
	if made := Execute(p.T, p.Shell("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:"+host+" -keyout key.pem -out cert.pem")); made.Code != 0 {
		p.T.Fatal(made)
	}
}

// SwitchablePort is a port whose greeting a test can change.
type SwitchablePort struct {
	Address string
	Broken  atomic.Bool
}

func NewSwitchablePort(t *testing.T) *SwitchablePort {
	t.Helper()
	port := &SwitchablePort{}
	port.Address = ListenWith(t, func() string { return map[bool]string{false: "hello", true: HostileBanner}[port.Broken.Load()] })
	return port
}

func (s *SwitchablePort) Check(name, more string) string {
	return fmt.Sprintf("\n  %s: {kind: tcp, targets: [%s], expect: hello, every: 1s, timeout: 1m, incident: {settle: 1s, flap_window: 0s}, %s}", name, s.Address, more)
}

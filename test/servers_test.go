package test

import (
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hpcanary/internal/lib/plaintext"
)

// rudeBanner is what a careless or hostile server might say.
const rudeBanner = "=cmd|' /C calc'!A0 <script>document.title='owned'</script><img src=x onerror=alert(1)> \"q\" &amp; ]]> ``` <!channel> (!!) a\\nb {{.}}\r\n" +
	"<<<local>>>\n0 forged - ok\r\nBcc: x@y.test\r\n.\r\n\x1b[31mred\xff END"

var hostsGiven atomic.Int32

// ownHost is a loopback address that no other test has, so that a server which cannot take port 0 may have a fixed one.
func ownHost() string {
	return fmt.Sprintf("127.%d.%d.%d", 64+os.Getpid()>>8&63, os.Getpid()&255, 1+hostsGiven.Add(1))
}

// serve runs one of the system's servers in the prober's folder, and waits until it listens.
func (p *prober) serve(address, program string, args ...string) (stop func()) {
	p.t.Helper()
	path, err := exec.LookPath(program)
	needs(p.t, program, err == nil)
	cmd := exec.Command(path, args...)
	said := &plaintext.Tail{Limit: 4000}
	cmd.Dir = p.dir
	cmd.Stdout = said
	cmd.Stderr = said
	cmd.WaitDelay = time.Second
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + p.dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		if p.t.Failed() {
			p.t.Logf("%s said: %s", program, said)
		}
	})
	p.t.Cleanup(stop)
	eventually(p.t, program+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return stop
}

// fetch reads JSON, and reports whether there was any.
func fetch(url string, into any) bool {
	response, err := http.Get(url)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK && json.NewDecoder(response.Body).Decode(into) == nil
}

// makeCertificate writes cert.pem and key.pem.
func (p *prober) makeCertificate(host string) {
	p.t.Helper()
	_, err := exec.LookPath("openssl")
	needs(p.t, "openssl", err == nil)
	if made := execute(p.t, p.shell("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:"+host+" -keyout key.pem -out cert.pem")); made.code != 0 {
		p.t.Fatal(made)
	}
}

// switchable is a port whose greeting a test can change.
type switchable struct {
	address string
	rude    atomic.Bool
}

func newSwitchable(t *testing.T) *switchable {
	t.Helper()
	port := &switchable{}
	port.address = listenWith(t, func() string { return map[bool]string{false: "hello", true: rudeBanner}[port.rude.Load()] })
	return port
}

func (s *switchable) check(name, more string) string {
	return fmt.Sprintf("\n  %s: {kind: tcp, targets: [%s], expect: hello, every: 1s, timeout: 1m, incident: {settle: 1s, flap_window: 0s}, %s}", name, s.address, more)
}

// hook records what is posted to it, unless it has been told to refuse.
type hook struct {
	*httptest.Server
	refuses        atomic.Bool
	refused        atomic.Int32
	mu             sync.Mutex
	bodies, tokens []string
}

func newHook(t *testing.T) *hook {
	t.Helper()
	h := &hook{}
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodOptions {
			return
		}
		if h.refuses.Load() {
			h.refused.Add(1)
			http.Error(w, r.URL.Path+" "+r.Header.Get("Authorization"), http.StatusBadGateway)
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.bodies, h.tokens = append(h.bodies, string(body)), append(h.tokens, r.Header.Get("Authorization"))
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *hook) got() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.bodies)
}

// events sums up a webhook's messages as "opened incident login, ...".
func (h *hook) events() string {
	var events []string
	for _, body := range h.got() {
		var message struct{ Event, Kind, Check string }
		_ = json.Unmarshal([]byte(body), &message)
		events = append(events, strings.TrimSpace(message.Event+" "+message.Kind+" "+message.Check))
	}
	return strings.Join(events, ", ")
}

// await fails as soon as the events can no longer become those that are wanted.
func (h *hook) await(t *testing.T, want string) {
	t.Helper()
	eventually(t, "the webhook to get: "+want, func() bool {
		got := h.events()
		if !strings.HasPrefix(want, got) {
			t.Fatalf("want the alerts %s; got %s", want, got)
		}
		return got == want
	})
}

const mailPassword = "s3cret-of-the-mailbox"

// serveMail gives a host that takes STARTTLS on port 2587, and TLS on 2465.
func (p *prober) serveMail() (host string) {
	p.t.Helper()
	needs(p.t, "python3-aiosmtpd", exec.Command("/usr/bin/python3", "-c", "import aiosmtpd").Run() == nil)
	script, _ := filepath.Abs("../testdata/servers/smtpd.py")
	host = ownHost()
	p.makeCertificate(host)
	p.write("mail.password", mailPassword+"\r\n")
	p.serve(host+":2587", "/usr/bin/python3", script, host, "2587", "2465", "cert.pem", "key.pem", mailPassword, ".")
	return host
}

type letter struct {
	mail.Header
	subject, text string
}

func (p *prober) awaitMail(count int) (letters []letter) {
	p.t.Helper()
	var files []string
	eventually(p.t, fmt.Sprint(count, " mails"), func() bool { files, _ = filepath.Glob(p.dir + "/*.eml"); return len(files) >= count })
	for _, file := range files {
		message, err := mail.ReadMessage(strings.NewReader(p.read(filepath.Base(file))))
		if err != nil {
			p.t.Fatal(err)
		}
		subject, _ := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
		text, _ := io.ReadAll(quotedprintable.NewReader(message.Body))
		letters = append(letters, letter{message.Header, subject, oneLine(string(text))})
	}
	if len(letters) != count {
		p.t.Fatalf("want %d mails, got %+v", count, letters)
	}
	return letters
}

// read gives "" for a file that is not there.
func (p *prober) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(p.dir, name))
	return string(content)
}

func lacks(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if strings.Contains(text, word) {
			t.Fatalf("want no %q in: %s", word, text)
		}
	}
}

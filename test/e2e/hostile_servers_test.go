package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"hpcanary/internal/agent"
	"hpcanary/results"
	"hpcanary/test/harness"
)

// misbehaviour is how a hostile server writes what its protocol allows it to repeat. It ends when the prober has gone.
type misbehaviour func(out io.Writer, piece string)

func endlessly(out io.Writer, piece string) {
	block := bytes.Repeat([]byte(piece), 32<<10/len(piece))
	for {
		if _, err := out.Write(block); err != nil {
			return
		}
	}
}

func slowly(out io.Writer, piece string) {
	for i := 0; ; i++ {
		if _, err := out.Write([]byte{piece[i%len(piece)]}); err != nil {
			return
		}
		time.Sleep(time.Second)
	}
}

func asRubbish(out io.Writer, _ string) {
	noise := make([]byte, 8<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	_, _ = out.Write(noise)
}

// hostileSite is servers on loopback, and a config with a check of each.
type hostileSite struct {
	*harness.Prober
	timeout                      time.Duration
	key                          ssh.Signer
	clusters, checks, knownHosts string
	// loginKeys are added to the logins of the clusters that follow.
	loginKeys string
	// waiting holds the checks whose servers have not yet got as far as misbehaving.
	waiting sync.Map
}

func newHostileSite(t *testing.T, timeout time.Duration) *hostileSite {
	s := &hostileSite{Prober: harness.NewProber(t, ""), timeout: timeout}
	s.key = s.WriteKey("key")
	return s
}

func (s *hostileSite) addCheck(name, keys string) {
	s.waiting.Store(name, true)
	s.checks += fmt.Sprintf("\n  %s: {timeout: %s, %s}", name, s.timeout, keys)
}

func (s *hostileSite) accept(serve func(net.Conn)) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.T.Fatal(err)
	}
	s.T.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
				_, _ = io.Copy(io.Discard, conn) // it is for the prober to hang up
			}()
		}
	}()
	return listener.Addr().String()
}

// addStream adds a server that misbehaves at once. Keys has a %s for its address.
func (s *hostileSite) addStream(name, keys string, misbehave func(net.Conn)) {
	s.addCheck(name, fmt.Sprintf(keys, s.accept(func(conn net.Conn) { s.waiting.Delete(name); misbehave(conn) })))
}

func (s *hostileSite) addPage(name, opening string, misbehave func(net.Conn)) {
	s.addStream(name, "kind: http, url: 'http://%s/', body: Welcome", func(conn net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		fmt.Fprint(conn, opening)
		misbehave(conn)
	})
}

// datagrams sends each write as a reply to one question, and under its id.
type datagrams struct {
	socket net.PacketConn
	to     net.Addr
	id     []byte
}

func (d datagrams) Write(data []byte) (int, error) {
	return d.socket.WriteTo(append(bytes.Clone(d.id), data[:min(len(data), 1200)]...), d.to)
}

// addDatagrams misbehaves until the test ends, as nothing tells it that the prober has gone.
func (s *hostileSite) addDatagrams(name string, misbehave func(io.Writer)) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		s.T.Fatal(err)
	}
	s.T.Cleanup(func() { _ = socket.Close() })
	s.addCheck(name, fmt.Sprintf("kind: dns, query: a.test, servers: ['%s']", socket.LocalAddr()))
	go func() {
		question := make([]byte, 512)
		if _, from, err := socket.ReadFrom(question); err == nil {
			s.waiting.Delete(name)
			misbehave(datagrams{socket, from, question[:2]})
		}
	}()
}

func (s *hostileSite) addCluster(name, checkKeys, clusterKeys string, serve func(net.Conn)) {
	address := s.accept(serve)
	s.knownHosts += knownhosts.Line([]string{address}, s.key.PublicKey()) + "\n"
	s.clusters += fmt.Sprintf("\n  %s: {login: {host: '%s', user: u, key: key, known_hosts: known_hosts, %s}, %s}", name, address, s.loginKeys, clusterKeys)
	s.addCheck(name, "cluster: "+name+", "+checkKeys)
}

// addSession adds a server that lets the prober in, and misbehaves in place of its command.
func (s *hostileSite) addSession(name, checkKeys, clusterKeys string, misbehave func(ssh.Channel)) {
	settings := &ssh.ServerConfig{NoClientAuth: true}
	settings.AddHostKey(s.key)
	s.addCluster(name, checkKeys, clusterKeys, func(conn net.Conn) {
		_, offers, requests, err := ssh.NewServerConn(conn, settings)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for offer := range offers {
			if channel, requests, err := offer.Accept(); err == nil {
				if command := <-requests; command != nil && command.Reply(true, nil) == nil {
					s.waiting.Delete(name)
					misbehave(channel)
					_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
				}
				_ = channel.Close()
			}
		}
	})
}

// addAgent adds one that starts its reply as it should.
func (s *hostileSite) addAgent(name string, misbehave func(io.Writer)) {
	s.addSession(name, "kind: command, from: login, command: 'true'", "agent: /opt/hpcanary", func(channel ssh.Channel) {
		var request agent.Request
		if json.NewDecoder(channel).Decode(&request) == nil {
			fmt.Fprint(channel, agent.ReplyPrefix(request.Nonce))
			misbehave(channel)
			fmt.Fprintln(channel)
		}
	})
}

func (s *hostileSite) addAll(how string, write misbehaviour) {
	const ssh2, ok = "SSH-2.0-mock\r\n", "HTTP/1.1 200 OK\r\n"
	emptyDNSReply := "\x00\x0c\x00\x00\x80" + strings.Repeat("\x00", 9)
	s.addStream("tcp-"+how, "kind: tcp, targets: ['%s'], expect: hello", func(conn net.Conn) { write(conn, "x") })
	s.addStream("dns-tcp-"+how, "kind: dns, query: a.test, tcp: true, servers: ['%s']", func(conn net.Conn) { write(conn, emptyDNSReply) })
	s.addDatagrams("dns-udp-"+how, func(out io.Writer) { write(out, "\x80") })
	s.addStream("tls-"+how, "kind: http, url: 'https://%s/'", func(conn net.Conn) { write(conn, "\x16\x03\x03\x40\x00") })
	s.addPage("http-headers-"+how, ok, func(conn net.Conn) { write(conn, "A: b\r\n") })
	s.addPage("http-body-"+how, ok+"\r\n", func(conn net.Conn) { write(conn, "x") })
	for name, opening := range map[string]string{"ssh-version-" + how: "", "ssh-exchange-" + how: ssh2} {
		s.addCluster(name, "kind: ssh", "", func(conn net.Conn) {
			s.waiting.Delete(name)
			fmt.Fprint(conn, opening)
			write(conn, "\x00\x00\x00\x0c\x06\x02\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00") // a packet that is to be ignored
		})
	}
	s.addSession("ssh-stdout-"+how, "kind: ssh", "", func(channel ssh.Channel) { write(channel, "hpcanary-\n") })
	s.addSession("ssh-stderr-"+how, "kind: ssh", "", func(channel ssh.Channel) { write(channel.Stderr(), "x") })
	s.addSession("agent-chatter-"+how, "kind: command, from: login, command: 'true'", "", func(channel ssh.Channel) { write(channel, "x") })
	s.addAgent("agent-reply-"+how, func(out io.Writer) { write(out, "[") })
	if _, err := exec.LookPath("ssh"); err == nil {
		s.loginKeys = "system_ssh: true, ssh_options: [ProxyJump=none]"
		s.addSession("system-ssh-"+how, "kind: ssh", "", func(channel ssh.Channel) { write(channel, "hpcanary-\n") })
		s.loginKeys = ""
	}
}

// probeAll also gives the prober's peak memory, and the checks whose servers it did not reach in time.
func (s *hostileSite) probeAll() (_ harness.ProbeOutput, peak int64, unreached []string) {
	s.Write("known_hosts", s.knownHosts)
	s.Configure("clusters:" + s.clusters + "\nchecks:" + s.checks)
	cmd := s.Shell("exec hpcanary probe --format json --deadline " + (s.timeout + time.Minute).String())
	found := harness.ParseProbe(s.T, harness.Execute(s.T, cmd))
	for name := range s.waiting.Range {
		unreached = append(unreached, name.(string))
	}
	return found, peakMemory(cmd.ProcessState.SysUsage().(*syscall.Rusage)), unreached
}

func peakMemory(usage *syscall.Rusage) int64 {
	if runtime.GOOS == "darwin" {
		return usage.Maxrss
	}
	return usage.Maxrss << 10
}

// expectToWithstand gives a starved machine more time, until every server has had its say.
func expectToWithstand(t *testing.T, add func(*hostileSite)) {
	const mostMemory, grace = 300 << 20, 20 * time.Second
	for timeout := 1500 * time.Millisecond; ; timeout *= 3 {
		site := newHostileSite(t, timeout)
		add(site)
		found, peak, unreached := site.probeAll()
		for _, result := range found.Results {
			if result.Status.Up() || result.Reason == results.ReasonUntested || result.Reason == results.ReasonProber || result.Seconds > (timeout+grace).Seconds() {
				t.Errorf("%s after %vs: %+v", result.Check, result.Seconds, result.Finding)
			}
		}
		var own syscall.Rusage // a child's peak starts at its parent's
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &own); err != nil || peak > max(mostMemory, peakMemory(&own)) || len(found.Raw.Stdout) > 1<<20 {
			t.Errorf("it took %d MiB, and printed %d bytes: %v", peak>>20, len(found.Raw.Stdout), err)
		}
		t.Logf("%d checks took %d MiB", len(found.Checks), peak>>20)
		if unreached == nil {
			return
		}
		if timeout > time.Minute {
			t.Fatalf("these never got to misbehave: %v", unreached)
		}
	}
}

func TestServersThatSendEndlessOutput(t *testing.T) {
	expectToWithstand(t, func(s *hostileSite) { s.addAll("endless", endlessly) })
}

func TestServersThatSendOneByteASecondOrRubbish(t *testing.T) {
	expectToWithstand(t, func(s *hostileSite) {
		s.addAll("slow", slowly)
		s.addAll("rubbish", asRubbish)
	})
}

// Each of these results takes three bytes to send, and a hundred times that once it has been read.
func TestAnAgentsReplyThatWouldSwell(t *testing.T) {
	expectToWithstand(t, func(s *hostileSite) {
		s.timeout = time.Minute // the reply must arrive whole
		s.addAgent("swelling", func(out io.Writer) {
			fmt.Fprint(out, `{"protocol": 1, "results": [`, strings.Repeat("{},", 1<<20), "{}]}")
		})
	})
}

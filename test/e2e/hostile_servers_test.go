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
	"slices"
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

// These tests load the machine, so they are not parallel, and scripts/test runs them before the labs.

// misbehaviour is how a hostile server writes a piece that its protocol allows it to repeat.
// It returns once the prober has gone.
type misbehaviour func(out io.Writer, piece string)

func writeEndlessly(out io.Writer, piece string) {
	block := bytes.Repeat([]byte(piece), 32<<10/len(piece))
	for {
		_, err := out.Write(block)
		if err != nil {
			return
		}
	}
}

func writeSlowly(out io.Writer, piece string) {
	for i := 0; ; i++ {
		_, err := out.Write([]byte{piece[i%len(piece)]})
		if err != nil {
			return
		}
		time.Sleep(time.Second)
	}
}

func writeRubbish(out io.Writer, _ string) {
	noise := make([]byte, 8<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	_, _ = out.Write(noise)
}

// hostileSite is a set of servers on loopback, and a config with a check of each.
type hostileSite struct {
	*harness.Prober
	timeout time.Duration
	// key is the prober's key, and the servers' host key too.
	key                          ssh.Signer
	clusters, checks, knownHosts string
	// unreached holds the names of the checks whose servers have not yet had the chance to misbehave.
	unreached sync.Map
}

// sshCheck is a check that logs in to a cluster of its own. Its fields but name are more keys for the config.
type sshCheck struct{ name, check, cluster, login string }

const commandOnLogin = "kind: command, from: login, command: 'true'"

func newHostileSite(t *testing.T, timeout time.Duration) *hostileSite {
	t.Helper()
	p := harness.NewProber(t, "")
	p.WriteKey("key")
	key, err := ssh.ParsePrivateKey([]byte(p.Read("key")))
	if err != nil {
		t.Fatal(err)
	}
	return &hostileSite{Prober: p, timeout: timeout, key: key}
}

func (s *hostileSite) addCheck(name, keys string) {
	s.unreached.Store(name, true)
	s.checks += fmt.Sprintf("\n  %s: {timeout: %s, %s}", name, s.timeout, keys)
}

// listen leaves it to the prober to hang up.
func (s *hostileSite) listen(serve func(net.Conn)) (address string) {
	return harness.ServeTCP(s.T, func(conn net.Conn) {
		serve(conn)
		_, _ = io.Copy(io.Discard, conn)
	})
}

// addTCP adds a server that misbehaves at once. The check's keys have a %s for its address.
func (s *hostileSite) addTCP(name, keys string, misbehave func(io.ReadWriter)) {
	address := s.listen(func(conn net.Conn) {
		s.unreached.Delete(name)
		misbehave(conn)
	})
	s.addCheck(name, fmt.Sprintf(keys, address))
}

// addHTTP adds a server that reads the request, and misbehaves after the opening of its answer.
func (s *hostileSite) addHTTP(name, opening string, misbehave func(io.ReadWriter)) {
	s.addTCP(name, "kind: http, url: 'http://%s/', body: Welcome", func(conn io.ReadWriter) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		fmt.Fprint(conn, opening)
		misbehave(conn)
	})
}

// dnsReplies sends each write as a datagram, under the id of the question that it answers.
type dnsReplies struct {
	socket net.PacketConn
	to     net.Addr
	id     []byte
}

func (d dnsReplies) Write(data []byte) (int, error) {
	fitting := data[:min(len(data), 1200)]
	return d.socket.WriteTo(slices.Concat(d.id, fitting), d.to)
}

// addUDP adds a DNS server that misbehaves until the test ends, as nothing tells it that the prober has gone.
func (s *hostileSite) addUDP(name string, misbehave func(io.Writer)) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		s.T.Fatal(err)
	}
	s.T.Cleanup(func() { _ = socket.Close() })
	s.addCheck(name, fmt.Sprintf("kind: dns, query: a.test, servers: ['%s']", socket.LocalAddr()))
	go func() {
		question := make([]byte, 512)
		_, from, err := socket.ReadFrom(question)
		if err != nil {
			return
		}
		s.unreached.Delete(name)
		misbehave(dnsReplies{socket: socket, to: from, id: question[:2]})
	}()
}

func (s *hostileSite) addCluster(c sshCheck, serve func(net.Conn)) {
	address := s.listen(serve)
	s.knownHosts += knownhosts.Line([]string{address}, s.key.PublicKey()) + "\n"
	login := fmt.Sprintf("host: '%s', user: u, key: key, known_hosts: known_hosts, %s", address, c.login)
	s.clusters += fmt.Sprintf("\n  %s: {login: {%s}, %s}", c.name, login, c.cluster)
	s.addCheck(c.name, "cluster: "+c.name+", "+c.check)
}

// addHandshake adds an SSH server that misbehaves after its opening, before any login.
func (s *hostileSite) addHandshake(name, opening string, misbehave func(io.ReadWriter)) {
	s.addCluster(sshCheck{name: name, check: "kind: ssh"}, func(conn net.Conn) {
		s.unreached.Delete(name)
		fmt.Fprint(conn, opening)
		misbehave(conn)
	})
}

// addSession adds an SSH server that lets the prober in, misbehaves in place of its command, and then exits with 0.
func (s *hostileSite) addSession(c sshCheck, misbehave func(ssh.Channel)) {
	serveSession := func(channel ssh.Channel, requests <-chan *ssh.Request) {
		defer channel.Close()
		command := <-requests
		if command == nil {
			return
		}
		err := command.Reply(true, nil)
		if err != nil {
			return
		}
		s.unreached.Delete(c.name)
		misbehave(channel)
		_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
	}
	settings := &ssh.ServerConfig{NoClientAuth: true}
	settings.AddHostKey(s.key)
	s.addCluster(c, func(conn net.Conn) {
		_, offers, requests, err := ssh.NewServerConn(conn, settings)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for offer := range offers {
			channel, requests, err := offer.Accept()
			if err == nil {
				serveSession(channel, requests)
			}
		}
	})
}

// addAgent adds an agent that starts its reply as it should, and then misbehaves.
func (s *hostileSite) addAgent(name string, misbehave func(io.Writer)) {
	check := sshCheck{name: name, check: commandOnLogin, cluster: "agent: /opt/hpcanary"}
	s.addSession(check, func(channel ssh.Channel) {
		var request agent.Request
		err := json.NewDecoder(channel).Decode(&request)
		if err != nil {
			return
		}
		fmt.Fprint(channel, agent.ReplyPrefix(request.Nonce))
		misbehave(channel)
		fmt.Fprintln(channel)
	})
}

// addAll adds a server for each point at which the prober reads from the far side. The checks' names end in how.
func (s *hostileSite) addAll(how string, write misbehaviour) {
	const (
		httpOK           = "HTTP/1.1 200 OK\r\n"
		tlsRecordHeader  = "\x16\x03\x03\x40\x00"
		emptyDNSReply    = "\x00\x0c\x00\x00\x80\x00\x00\x00\x00\x00\x00\x00\x00\x00"
		ignoredSSHPacket = "\x00\x00\x00\x0c\x06\x02\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	)
	repeating := func(piece string) func(io.ReadWriter) {
		return func(conn io.ReadWriter) { write(conn, piece) }
	}
	s.addTCP("tcp-"+how, "kind: tcp, targets: ['%s'], expect: hello", repeating("x"))
	s.addTCP("dns-tcp-"+how, "kind: dns, query: a.test, tcp: true, servers: ['%s']", repeating(emptyDNSReply))
	s.addUDP("dns-udp-"+how, func(out io.Writer) { write(out, "\x80") })
	s.addTCP("tls-"+how, "kind: http, url: 'https://%s/'", repeating(tlsRecordHeader))
	s.addHTTP("http-headers-"+how, httpOK, repeating("A: b\r\n"))
	s.addHTTP("http-body-"+how, httpOK+"\r\n", repeating("x"))
	s.addHandshake("ssh-version-"+how, "", repeating(ignoredSSHPacket))
	s.addHandshake("ssh-exchange-"+how, "SSH-2.0-mock\r\n", repeating(ignoredSSHPacket))

	nearlyTheProof := func(channel ssh.Channel) { write(channel, "hpcanary-\n") }
	onStdout := func(channel ssh.Channel) { write(channel, "x") }
	onStderr := func(channel ssh.Channel) { write(channel.Stderr(), "x") }
	s.addSession(sshCheck{name: "ssh-stdout-" + how, check: "kind: ssh"}, nearlyTheProof)
	s.addSession(sshCheck{name: "ssh-stderr-" + how, check: "kind: ssh"}, onStderr)
	s.addSession(sshCheck{name: "agent-chatter-" + how, check: commandOnLogin}, onStdout)
	s.addAgent("agent-reply-"+how, func(out io.Writer) { write(out, "[") })

	_, err := exec.LookPath("ssh")
	if err == nil {
		const systemSSH = "system_ssh: true, ssh_options: [ProxyJump=none]"
		s.addSession(sshCheck{name: "system-ssh-" + how, check: "kind: ssh", login: systemSSH}, nearlyTheProof)
	}
}

// probeAll also returns the prober's peak memory, in bytes.
func (s *hostileSite) probeAll() (found harness.ProbeOutput, peak int64) {
	s.Write("known_hosts", s.knownHosts)
	s.Configure("clusters:" + s.clusters + "\nchecks:" + s.checks)
	deadline := s.timeout + time.Minute
	cmd := s.Shell("exec hpcanary probe --format json --deadline " + deadline.String())
	found = harness.ParseProbe(s.T, harness.Execute(s.T, cmd))
	return found, peakMemory(cmd.ProcessState.SysUsage().(*syscall.Rusage))
}

func (s *hostileSite) unreachedChecks() (names []string) {
	for name := range s.unreached.Range {
		names = append(names, name.(string))
	}
	return names
}

func peakMemory(usage *syscall.Rusage) int64 {
	if runtime.GOOS == "darwin" {
		return usage.Maxrss
	}
	return usage.Maxrss << 10
}

// expectToWithstand requires that no check of a hostile site is up, and that the prober's time, memory and output stay
// bounded. On a starved machine a check may time out too early, so it tries longer timeouts until all servers were reached.
func expectToWithstand(t *testing.T, addServers func(*hostileSite)) {
	const mostMemory = 300 << 20
	const grace = 20 * time.Second
	for timeout := 1500 * time.Millisecond; ; timeout *= 3 {
		site := newHostileSite(t, timeout)
		addServers(site)
		found, peak := site.probeAll()
		for _, result := range found.Results {
			wasNotJudged := result.Reason == results.ReasonUntested || result.Reason == results.ReasonProber
			tookTooLong := result.Seconds > (timeout + grace).Seconds()
			if result.Status.Up() || wasNotJudged || tookTooLong {
				t.Errorf("%s after %vs: %+v", result.Check, result.Seconds, result.Finding)
			}
		}

		var own syscall.Rusage
		err := syscall.Getrusage(syscall.RUSAGE_SELF, &own)
		allowed := max(mostMemory, peakMemory(&own)) // a child's peak starts at its parent's
		printed := len(found.Raw.Stdout)
		if err != nil || peak > allowed || printed > 1<<20 {
			t.Errorf("it took %d MiB, and printed %d bytes: %v", peak>>20, printed, err)
		}
		t.Logf("%d checks took %d MiB", len(found.Checks), peak>>20)

		unreached := site.unreachedChecks()
		if len(unreached) == 0 {
			return
		}
		if timeout > time.Minute {
			t.Fatalf("these never got to misbehave: %v", unreached)
		}
	}
}

func TestServersThatSendEndlessOutput(t *testing.T) {
	expectToWithstand(t, func(s *hostileSite) { s.addAll("endless", writeEndlessly) })
}

func TestServersThatSendOneByteASecondOrRubbish(t *testing.T) {
	expectToWithstand(t, func(s *hostileSite) {
		s.addAll("slow", writeSlowly)
		s.addAll("rubbish", writeRubbish)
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

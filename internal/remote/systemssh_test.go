package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
)

func viaSystemSSH(t *testing.T, server string) systemSSH {
	t.Helper()
	endpoint, err := address.Parse(server, 0)
	if err != nil {
		t.Fatal(err)
	}
	login := &config.Login{
		SSHHost:    config.SSHHost{Endpoint: endpoint, User: "u"},
		SystemSSH:  true,
		SSHOptions: []string{"ProxyJump=none"},
	}
	return systemSSH{login: login, startups: new(startups), node: NodeAt(endpoint), afresh: true}
}

func TestWhatTheRealSSHSaysOfAServerThatDoesNotLetItIn(t *testing.T) {
	if _, err := exec.LookPath("ssh"); err != nil {
		t.Skip("there is no ssh on PATH")
	}
	gives := func(want string, serve func(net.Conn), change func(*systemSSH)) (err error) {
		t.Helper()
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		go func() {
			if conn, err := listener.Accept(); err == nil {
				serve(conn)
				_ = conn.Close()
			}
		}()
		ssh := viaSystemSSH(t, listener.Addr().String())
		change(&ssh)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = ssh.run(ctx, command{text: "true", output: newOutput(func(string) bool { return false })})
		if got := fault.From(err); got == nil || summarise(got) != want {
			t.Errorf("want %s, got %+v", want, err)
		}
		return err
	}
	hangsUp := func(conn net.Conn) {
		fmt.Fprint(conn, "SSH-2.0-x\r\n")
		_, _ = io.ReadFull(conn, make([]byte, 200))
	}
	err := gives("fail refused session", hangsUp, func(*systemSSH) {})
	if errors.Is(err, errNotStarted) {
		t.Error("ssh says the same of a connection that ends under a command")
	}
	_ = gives("fail timeout connect", func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }, func(ssh *systemSSH) {
		ssh.login.SSHOptions = append(ssh.login.SSHOptions, "ConnectTimeout=1")
	})
	hangs := func(conn net.Conn) {
		fmt.Fprint(conn, "SSH-2.0-x\r\n")
		_, _ = io.Copy(io.Discard, conn)
	}
	_ = gives("fail timeout session", hangs, func(ssh *systemSSH) {
		ssh.login.SSHOptions = append(ssh.login.SSHOptions, "ServerAliveInterval=1", "ServerAliveCountMax=1")
	})
	err = gives("unknown prober connect", hangsUp, func(ssh *systemSSH) {
		ssh.afresh = false
		ssh.login.ControlSocket = "/nonexistent/dead.sock"
	})
	if !errors.Is(err, errNotStarted) {
		t.Error("nothing can have run through a dead socket")
	}
}

// The lines are made up, in the forms of OpenSSH's source.
func TestWhatSSHSaysOfASilentServerAndThroughAJumpHost(t *testing.T) {
	const jumpEnds = "\r\nstdio forwarding failed\r\nConnection closed by UNKNOWN port 65535"
	for printed, want := range map[string]string{
		"Timeout, server login.test not responding.":                                  "fail timeout session",
		"channel 0: open failed: connect failed: Connection refused" + jumpEnds:       "fail refused connect",
		"channel 0: open failed: connect failed: Connection timed out" + jumpEnds:     "fail timeout connect",
		"channel 0: open failed: connect failed: No route to host" + jumpEnds:         "fail unreachable connect",
		"channel 0: open failed: administratively prohibited: open failed" + jumpEnds: "unknown prober session",
	} {
		got := fault.From(viaSystemSSH(t, "login.test:22").explain(printed))
		if summarise(got) != want {
			t.Errorf("want %s, got %+v", want, got.Finding)
		}
	}
}

func TestNoSSHIsLeftRunningWhenASessionStaysOpen(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
	if err := os.WriteFile(filepath.Join(folder, "ssh"), []byte("#!/bin/sh\necho $$; exec sleep 20\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, isAnswered := range []bool{true, false} {
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		output := newOutput(func(line string) bool {
			if !isAnswered {
				giveUp()
			}
			pid, _ := strconv.Atoi(line)
			t.Cleanup(func() {
				if pid <= 1 || syscall.Kill(pid, 0) == nil {
					t.Errorf("answered %t: the ssh %q is still there", isAnswered, line)
				}
			})
			return isAnswered
		})
		_, err := viaSystemSSH(t, "login.test:22").run(ctx, command{text: "true", output: output})
		if (err == nil) != isAnswered {
			t.Errorf("answered %t: got %v", isAnswered, err)
		}
	}
}

func TestTheOptionsOfTheSystemsSSH(t *testing.T) {
	firstValue := func(ssh systemSSH, timeout time.Duration, option string) string {
		args := ssh.args(timeout)
		i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, option+"=") })
		return strings.TrimPrefix(args[i], option+"=")
	}
	ssh := viaSystemSSH(t, "login.test:2222")
	ssh.node.endpoint.Host = "192.0.2.1"
	if got := firstValue(ssh, 20*time.Second, "ConnectTimeout"); got != "18" {
		t.Errorf("ssh waits %ss of our 20s", got)
	}
	if got := firstValue(ssh, 0, "HostKeyAlias"); got != "[login.test]:2222" {
		t.Errorf("it looks for the key of %s", got)
	}
	access := &Access{login: ssh.login}
	before := access.stamp()
	ssh.login.SSHOptions = []string{"HostKeyAlias=real.test", "StrictHostKeyChecking=no"}
	takesTheAlias := firstValue(ssh, 0, "HostKeyAlias") == "real.test"
	staysStrict := firstValue(ssh, 0, "StrictHostKeyChecking") == "yes"
	if !takesTheAlias || !staysStrict || access.stamp() == before {
		t.Errorf("got %v", ssh.args(0))
	}
}

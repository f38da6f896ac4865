package demo

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

const loginNodes = 3

func newKey() (ed25519.PrivateKey, ssh.Signer, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	return key, signer, err
}

// startLoginNodes starts ssh servers that run commands as this user, for a key
// that is made now and that only this user can read.
func (c *Cluster) startLoginNodes() ([]netip.AddrPort, error) {
	userKey, user, userErr := newKey()
	_, host, hostErr := newKey()
	_, impostor, impostorErr := newKey()
	listeners, listenErr := c.listenAsLoginNodes()
	if err := errors.Join(userErr, hostErr, impostorErr, listenErr); err != nil {
		return nil, err
	}
	checkKey := func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if c.fault == keyRefused || !bytes.Equal(key.Marshal(), user.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}
	var addresses []netip.AddrPort
	var knownHosts string
	for i, listener := range listeners {
		address := netip.MustParseAddrPort(listener.Addr().String())
		addresses = append(addresses, address)
		knownHosts += knownhosts.Line([]string{fmt.Sprint(loginName, ":", address.Port())}, host.PublicKey()) + "\n"
		settings := &ssh.ServerConfig{PublicKeyCallback: checkKey}
		settings.AddHostKey(host)
		isSecond := i == 1
		switch {
		case isSecond && c.fault == loginDown:
			_ = listener.Close() // closing it is the fault
		case isSecond && c.fault == loginHang: // the kernel completes connections that nobody accepts
		case isSecond && c.fault == hostKey:
			settings.AddHostKey(impostor)
			go c.serveSSH(listener, settings)
		default:
			go c.serveSSH(listener, settings)
		}
	}
	block, err := ssh.MarshalPrivateKey(userKey, "practice cluster")
	if err != nil {
		return nil, err
	}
	return addresses, errors.Join(
		os.WriteFile(filepath.Join(c.dir, "id_ed25519"), pem.EncodeToMemory(block), 0o600),
		os.WriteFile(filepath.Join(c.dir, "known_hosts"), []byte(knownHosts), 0o600))
}

// listenAsLoginNodes takes one port on three addresses, or three ports where only 127.0.0.1 exists, as on a Mac.
func (c *Cluster) listenAsLoginNodes() (listeners []net.Listener, err error) {
	port := uint16(0)
	for len(listeners) < loginNodes {
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.%d:%d", len(listeners)+1, port))
		if err != nil {
			listener, err = net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return nil, err
			}
		}
		c.servers = append(c.servers, listener)
		listeners = append(listeners, listener)
		port = netip.MustParseAddrPort(listeners[0].Addr().String()).Port()
	}
	return listeners, nil
}

func (c *Cluster) serveSSH(listener net.Listener, settings *ssh.ServerConfig) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go c.serveConnection(conn, settings)
	}
}

func (c *Cluster) serveConnection(conn net.Conn, settings *ssh.ServerConfig) {
	defer conn.Close()
	_, channels, globalRequests, err := ssh.NewServerConn(conn, settings)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(globalRequests)
	for offer := range channels {
		if offer.ChannelType() != "session" {
			_ = offer.Reject(ssh.Prohibited, "only sessions") // the client may have gone
			continue
		}
		channel, requests, err := offer.Accept()
		if err == nil {
			go c.serveSession(channel, requests)
		}
	}
}

func (c *Cluster) serveSession(channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close()
	for request := range requests {
		var payload struct{ Command string }
		isExec := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		err := request.Reply(isExec, nil)
		if err == nil && isExec {
			go ssh.DiscardRequests(requests)
			status := struct{ Code uint32 }{c.runCommand(payload.Command, channel)}
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status)) // the client may have gone
			return
		}
	}
}

func (c *Cluster) runCommand(command string, channel ssh.Channel) uint32 {
	const nologinStatus, cannotRun = 254, 255
	if c.fault == noLogin {
		fmt.Fprintln(channel.Stderr(), "The practice cluster is down for maintenance until 17:00.")
		return nologinStatus
	}
	cmd := exec.Command("/bin/sh", "-c", command)
	cmd.Dir = filepath.Join(c.dir, "home")
	cmd.Env = []string{"HOME=" + cmd.Dir, "PATH=" + c.toolFolder() + ":" + os.Getenv("PATH")}
	cmd.Stdout = channel
	cmd.Stderr = channel.Stderr()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // as under sshd, Ctrl-C does not reach it
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return cannotRun
	}
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	_ = cmd.Run()
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() < 0 {
		return cannotRun
	}
	return uint32(cmd.ProcessState.ExitCode())
}

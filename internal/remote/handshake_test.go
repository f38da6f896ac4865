package remote

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
)

func summarise(failure *fault.Error) string {
	return fmt.Sprint(failure.Status, " ", failure.Reason, " ", failure.Phase)
}

// These servers are fakes, for what real OpenSSH cannot be made to do on cue.
func TestServersThatStopHalfway(t *testing.T) {
	_, private, _ := ed25519.GenerateKey(nil)
	key, _ := ssh.NewSignerFromKey(private)
	gives := func(want, words string, serve func(conn net.Conn)) {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			served := make(chan struct{})
			go func() {
				defer close(served)
				if conn, err := listener.Accept(); err == nil {
					serve(conn)
					_ = conn.Close()
				}
			}()
			known := &knownHosts{entries: []hostEntry{{hosts: "*", key: key.PublicKey()}}}
			access := &Access{hops: []*hop{{
				identity:   &reloading[identity]{built: true, value: identity{signer: key}},
				knownHosts: &reloading[*knownHosts]{built: true, value: known},
			}}}
			endpoint, _ := address.Parse(listener.Addr().String(), 0)
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			_, err = access.dial(ctx, nil, NodeAt(endpoint), new(units.Stopwatch))
			got := fault.From(err)
			if summarise(got) != want || !strings.Contains(got.Message, words) {
				t.Errorf("got %+v", got)
			}
			<-served // the server returns only once we have closed the socket
		})
	}
	untilClosed := func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }
	gives("fail timeout handshake", "no answer", func(conn net.Conn) {
		fmt.Fprint(conn, "SSH-2.0-slow\r\n")
		untilClosed(conn)
	})
	gives("fail refused handshake", `"Exceeded MaxStartups"`, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 255))
		fmt.Fprint(conn, "Exceeded MaxStartups\r\n")
	})
	gives("fail protocol handshake", "", func(conn net.Conn) {
		fmt.Fprint(conn, "SSH-2.0-x\r\n", strings.Repeat("\xff", 999))
		untilClosed(conn)
	})
	gives("fail timeout auth", "took the key", func(conn net.Conn) {
		settings := &ssh.ServerConfig{
			PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return &ssh.Permissions{}, nil },
			VerifiedPublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey, *ssh.Permissions, string) (*ssh.Permissions, error) {
				untilClosed(conn)
				return nil, errors.New("too late")
			},
		}
		settings.AddHostKey(key)
		_, _, _, _ = ssh.NewServerConn(conn, settings) // it is meant to fail
	})
}

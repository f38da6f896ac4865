package payload

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const sampleToken = "0123456789abcdef"

// flood sends the byte that means "more" for ever.
type flood struct{}

func (flood) Read(data []byte) (int, error) {
	for i := range data {
		data[i] = flagMore
	}
	return len(data), nil
}

// trickle is a flood of a byte a second.
type trickle struct{}

func (trickle) Read(data []byte) (int, error) {
	time.Sleep(time.Second)
	return flood{}.Read(data[:1])
}

// peerThatSends discards all that it is sent, and sends what it reads from says. The connection times out after a minute.
func peerThatSends(t *testing.T, says io.Reader) net.Conn {
	ours, theirs := net.Pipe()
	ended := make(chan struct{})
	go func() { _, _ = io.Copy(io.Discard, theirs) }()
	go func() {
		_, _ = io.Copy(theirs, says)
		close(ended)
	}()
	t.Cleanup(func() {
		_ = ours.Close()
		<-ended
	})
	_ = ours.SetDeadline(time.Now().Add(time.Minute))
	return ours
}

func TestAPartnerThatSendsRubbishGivesNoMeasurement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fabric := Fabric{Bytes: 4 * blockBytes}
		for _, says := range []io.Reader{flood{}, trickle{}, rand.Reader} {
			var values results.Measures
			err := fabric.measureLink(peerThatSends(t, says), &units.Stopwatch{}, &values)
			if !errors.Is(err, errGarbled) || len(values) > 0 {
				t.Errorf("%T gave %v, %v", says, values, err)
			}
			fabric.answerCaller(peerThatSends(t, says)) // it must return
		}
		if _, err := fabric.receive(peerThatSends(t, flood{})); !errors.Is(err, errGarbled) {
			t.Errorf("an endless stream gave %v", err)
		}
		if _, err := fabric.receive(peerThatSends(t, trickle{})); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a slow stream gave %v", err)
		}
	})
}

// soakBeside runs the ring of the first of two nodes on loopback for one step, and returns any link that it reports as broken.
func soakBeside(t *testing.T, neighbour peerStatus) (broken []results.Result) {
	t.Helper()
	place := Place{Nodes: 2, Node: "c1", Token: sampleToken, StatusPrefix: filepath.Join(t.TempDir(), "status"), Loopback: true}
	second := peer{Place: Place{Index: 1, Node: "c2", StatusPrefix: place.StatusPrefix}, status: neighbour}
	if err := second.writeStatus(); err != nil {
		t.Fatal(err)
	}
	ring := &ringNode{
		tcpNode: tcpNode{Fabric: Fabric{Bytes: 4096}, peer: peer{Place: place}, limit: time.Minute},
		clock:   process.StartClock(t.Context()),
		onBreak: func(link results.Result) { broken = append(broken, link) },
	}
	ctx, stop := context.WithCancel(t.Context())
	if err := ring.run(ctx, stop); err != nil {
		t.Error(err)
	}
	ring.finish(ctx, false)
	return broken
}

func TestASoakOutlivesANeighbourThatCouldNotListen(t *testing.T) {
	if broken := soakBeside(t, peerStatus{Done: true, Failed: true}); len(broken) > 0 {
		t.Errorf("the neighbour reports its own fault, and the link got %+v", broken)
	}
}

func TestASoakBlamesTheLinkForRubbish(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, sampleToken)
			_, _ = io.Copy(conn, flood{})
		}
	}()
	address, _ := listener.Addr().(*net.TCPAddr)
	broken := soakBeside(t, peerStatus{endpoint: nodeWith("127.0.0.1/32", ""), Port: address.Port})
	if len(broken) != 1 || broken[0].Reason != results.ReasonCorrupt {
		t.Errorf("got %+v", broken)
	}
}

package payload

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"net"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Two nodes measure their link over TCP in these steps:
//
//  1. The caller sends the job's token and the round, and the callee echoes the token.
//  2. The callee sends one byte when it is free.
//  3. The caller sends pings, and the callee echoes each.
//  4. Each side in turn sends a stream of blocks, and the other confirms its end with one byte.
const (
	pingBytes  = 8
	maxPings   = 200
	blockBytes = 128 << 10
	// longestStage cuts the pings or a stream short on a slow link, so that the link is neither flooded nor timed out.
	longestStage = time.Second
)

// The first byte of a ping or block says whether more follow.
const (
	flagLast = 0
	flagMore = 1
)

var errGarbled = errors.New("it sent something else than the test asks for")

// measureLink is the caller's side of steps 3 and 4. The bandwidth is that of the slower direction.
func (f *Fabric) measureLink(conn net.Conn, watch *units.Stopwatch, values *results.Measures) error {
	watch.Begin(phasePing)
	latency, err := measureLatency(conn)
	if err != nil {
		return err
	}
	values.Set(results.ValueLatency, units.Measured(latency))

	watch.Begin(phaseTransfer)
	outward, err := measureRate(conn, f.send)
	if err != nil {
		return err
	}
	inward, err := measureRate(conn, f.receive)
	if err != nil {
		return err
	}
	values.Set(results.ValueBandwidth, units.Measured(min(outward, inward)))
	return nil
}

func measureRate(conn net.Conn, transfer func(net.Conn) (int, error)) (bytesPerSecond float64, err error) {
	started := time.Now()
	bytes, err := transfer(conn)
	return float64(bytes) / time.Since(started).Seconds(), err
}

// answerCaller is the callee's side of steps 2 to 4. It just stops at an error, which the caller reports.
func (f *Fabric) answerCaller(conn net.Conn) {
	if _, err := conn.Write([]byte{flagMore}); err != nil {
		return
	}
	if err := echoPings(conn); err != nil {
		return
	}
	if _, err := f.receive(conn); err != nil {
		return
	}
	_, _ = f.send(conn)
}

func echoPings(conn net.Conn) error {
	var ping [pingBytes]byte
	for range maxPings {
		if _, err := io.ReadFull(conn, ping[:]); err != nil {
			return err
		}
		if _, err := conn.Write(ping[:]); err != nil {
			return err
		}
		if ping[0] != flagMore {
			break
		}
	}
	return nil
}

func expectToken(conn net.Conn, token string) error {
	got := make([]byte, len(token))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if subtle.ConstantTimeCompare(got, []byte(token)) != 1 {
		return errors.New("it does not know this job's token")
	}
	return nil
}

// measureLatency returns half of the median round trip, in seconds.
func measureLatency(conn net.Conn) (float64, error) {
	var trips []float64
	deadline := time.Now().Add(longestStage)
	ping := [pingBytes]byte{flagMore}
	for ping[0] == flagMore {
		started := time.Now()
		if len(trips) == maxPings-1 || started.After(deadline) {
			ping[0] = flagLast
		}
		if _, err := conn.Write(ping[:]); err != nil {
			return 0, err
		}
		var echo [pingBytes]byte
		if _, err := io.ReadFull(conn, echo[:]); err != nil {
			return 0, err
		}
		if echo != ping {
			return 0, errGarbled
		}
		trips = append(trips, time.Since(started).Seconds())
	}
	median := results.Percentiles(trips, 0.5)[0]
	return median / 2, nil
}

// send returns only once the other side has read everything, so that buffers do not make the rate look higher.
func (f *Fabric) send(conn net.Conn) (sent int, err error) {
	block := make([]byte, blockBytes)
	rand.Read(block)
	deadline := time.Now().Add(longestStage)
	block[0] = flagMore
	for block[0] == flagMore {
		sent += blockBytes
		if sent >= f.Bytes || time.Now().After(deadline) {
			block[0] = flagLast
		}
		if _, err := conn.Write(block); err != nil {
			return 0, err
		}
	}
	_, err = io.ReadFull(conn, block[:1])
	return sent, err
}

// receive refuses a stream that goes on beyond the test's size.
func (f *Fabric) receive(conn net.Conn) (received int, err error) {
	block := make([]byte, blockBytes)
	for {
		if _, err := io.ReadFull(conn, block); err != nil {
			return 0, err
		}
		received += blockBytes
		if block[0] == flagLast {
			break
		}
		if block[0] != flagMore || received >= f.Bytes {
			return 0, errGarbled
		}
	}
	_, err = conn.Write(block[:1])
	return received, err
}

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

// What two nodes say to each other: the job's token, echoed; a byte when the callee is free; pings, echoed; then
// a stream of blocks each way. The first byte of a ping or block says whether more follow.
const (
	pingBytes  = 8
	maxPings   = 200
	blockBytes = 128 << 10
	// A slow link is measured on less data, so that it is neither flooded nor timed out.
	longestStage = time.Second
	more, last   = 1, 0
)

var errGarbled = errors.New("it sent something else than the test asks for")

func (f *Fabric) converse(conn net.Conn, watch *units.Stopwatch, values *results.Measures) error {
	watch.Begin("ping")
	latency, err := ping(conn)
	if err != nil {
		return err
	}
	values.Set("latency", units.Measured(latency))

	watch.Begin("transfer")
	outward, err := timed(func() (int, error) { return f.send(conn) })
	if err != nil {
		return err
	}
	inward, err := timed(func() (int, error) { return f.receive(conn) })
	if err != nil {
		return err
	}
	values.Set("bandwidth", units.Measured(min(outward, inward)))
	return nil
}

func timed(transfer func() (int, error)) (bytesPerSecond float64, err error) {
	started := time.Now()
	bytes, err := transfer()
	return float64(bytes) / time.Since(started).Seconds(), err
}

// answer tells a caller that its turn has come, and serves it.
func (f *Fabric) answer(conn net.Conn) {
	_, err := conn.Write([]byte{more})
	message := [pingBytes]byte{more}
	for pings := 0; err == nil && message[0] == more && pings < maxPings; pings++ {
		_, err = io.ReadFull(conn, message[:])
		if err == nil {
			_, err = conn.Write(message[:])
		}
	}
	if err == nil {
		_, err = f.receive(conn)
	}
	if err == nil {
		_, _ = f.send(conn) // the caller reports what goes wrong
	}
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

// ping returns half of the median round trip.
func ping(conn net.Conn) (float64, error) {
	var trips []float64
	stop := time.Now().Add(longestStage)
	for message := [pingBytes]byte{more}; message[0] == more; {
		started := time.Now()
		if len(trips) == maxPings-1 || started.After(stop) {
			message[0] = last
		}
		if _, err := conn.Write(message[:]); err != nil {
			return 0, err
		}
		var echo [pingBytes]byte
		if _, err := io.ReadFull(conn, echo[:]); err != nil {
			return 0, err
		}
		if echo != message {
			return 0, errGarbled
		}
		trips = append(trips, time.Since(started).Seconds())
	}
	return results.Percentiles(trips, 0.5)[0] / 2, nil
}

// send returns once the other side has read everything, so that buffers do not flatter the rate.
func (f *Fabric) send(conn net.Conn) (sent int, err error) {
	block := make([]byte, blockBytes)
	rand.Read(block)
	stop := time.Now().Add(longestStage)
	for block[0] = more; block[0] == more; sent += blockBytes {
		if sent+blockBytes >= f.Bytes || time.Now().After(stop) {
			block[0] = last
		}
		if _, err := conn.Write(block); err != nil {
			return 0, err
		}
	}
	_, err = io.ReadFull(conn, block[:1])
	return sent, err
}

func (f *Fabric) receive(conn net.Conn) (received int, err error) {
	block := make([]byte, blockBytes)
	for block[0] = more; block[0] == more; received += blockBytes {
		if _, err := io.ReadFull(conn, block); err != nil {
			return 0, err
		}
		if block[0] != last && (block[0] != more || received+blockBytes >= f.Bytes) {
			return 0, errGarbled
		}
	}
	_, err = conn.Write(block[:1])
	return received, err
}

package metrics

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"hpcanary/config"
	"hpcanary/internal/output"
	"hpcanary/internal/output/deliver"
	"hpcanary/internal/status"
	"hpcanary/results"
)

func graphite(to config.Graphite) destination {
	restore := func(compressed []byte) batch {
		return batch{saved: compressed, send: func(ctx context.Context) error { return sendToCarbon(ctx, to.Address, compressed) }}
	}
	sample := func(view status.View) batch {
		return restore(gzipped(func(out io.Writer) { writeGraphite(out, to.Prefix, view) }))
	}
	return destination{name: "graphite", every: to.Every, maxQueuedBytes: backlogBytes, sample: sample, restore: restore}
}

// sendToCarbon unpacks the lines and sends them to carbon, which is Graphite's server.
func sendToCarbon(ctx context.Context, address string, compressed []byte) error {
	ctx, cancel := context.WithTimeout(ctx, deliver.Timeout)
	defer cancel()
	lines, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	_, err = io.Copy(conn, lines)
	if err != nil {
		return err
	}
	err = conn.(*net.TCPConn).CloseWrite()
	if err != nil {
		return err
	}
	// Carbon never answers. The only sign that it has read all the lines is that it closes the connection.
	_, err = conn.Read(make([]byte, 1))
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case err == nil:
		return errors.New(address + " answered, which carbon never does; name its plain-text port, usually 2003")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%s did not hang up within %s, as carbon does once it has read all; see its log", address, deliver.Timeout)
	}
	return err
}

// writeGraphite prints the present state of every check, and not each result as it comes.
// In that way a check that runs seldom still fills all of Graphite's slots, and survives a roll-up.
func writeGraphite(out io.Writer, prefix string, view status.View) {
	prober := prefix + "." + output.ASCIIWord(view.Plan.Config.Vantage)
	for _, check := range checkViews(view) {
		w := graphiteWriter{out: out, path: prober + "." + output.ASCIIWord(check.Name), timestamp: view.Now.Unix()}
		w.writeCheck(&check)
	}
}

// graphiteWriter prints the lines of one check, whose series all lie under path.
type graphiteWriter struct {
	out       io.Writer
	path      string
	timestamp int64
}

func (w graphiteWriter) writeCheck(check *checkView) {
	w.add("", "state", check.nagiosCode())
	w.add("", "in_maintenance", oneIf(check.alarm.Muted))
	if len(check.state.Targets) > 0 {
		for _, one := range results.Statuses() {
			count := output.CountStatus(one, check.state.Targets)
			w.add("", "targets."+string(one), float64(count))
		}
	}
	w.addUp(&check.state.Verdict)
	for result := range check.targetsWithSeries {
		w.addUp(result)
	}
	for result := range check.measuredResults {
		w.add(result.Target, "seconds", result.Seconds)
		for _, phase := range output.CapMeasures(result.Phases) {
			w.add(result.Target, "phase."+output.ASCIIWord(phase.Name), phase.Value)
		}
		for _, value := range output.CapMeasures(result.Values) {
			w.add(result.Target, "value."+output.ASCIIWord(value.Name), value.Value)
		}
	}
}

func (w graphiteWriter) addUp(result *results.Result) {
	if result.Status != results.Unknown {
		w.add(result.Target, "up", oneIf(result.Status.Up()))
	}
}

// add prints one line. An empty target stands for the check as a whole.
func (w graphiteWriter) add(target, name string, value float64) {
	if target != "" {
		name = "target." + output.ASCIIWord(target) + "." + name
	}
	fmt.Fprintf(w.out, "%s.%s %s %d\n", w.path, name, output.FormatDecimal(value), w.timestamp)
}

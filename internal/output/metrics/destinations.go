package metrics

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/output/deliver"
	"hpcanary/internal/status"
)

// backlogBytes holds some days of a usual config's samples, which are kept compressed.
const backlogBytes = 16 << 20

// destination is one output that is pushed to.
type destination struct {
	name  string
	every time.Duration
	// maxQueuedBytes is how much may wait to be sent. Zero means that only the latest sample matters.
	maxQueuedBytes int
	// sample prepares what the destination is to get for that view.
	sample func(status.View) batch
	// restore is set if it keeps a backlog. It makes a batch again from what was saved of it.
	restore func(saved []byte) batch
	// leave, if set, tells the destination that no more samples will come.
	leave func() error
}

// batch is one sample, ready to be sent.
type batch struct {
	// saved is all that it takes to send the batch after a restart, and key is its place in the store.
	saved []byte
	key   string
	send  func(context.Context) error
}

// destinationKey holds the settings of one destination, and is otherwise zero.
// A destination whose settings change gets another key, and so is started afresh.
type destinationKey struct {
	pushes       config.Pushes
	publicFolder string
}

// destinationsOf returns those that are configured.
func destinationsOf(outputs *config.Outputs, metrics *Metrics) map[destinationKey]destination {
	pushes := outputs.Pushes
	folder := outputs.Public.Folder
	destinations := map[destinationKey]destination{
		{pushes: config.Pushes{Checkmk: pushes.Checkmk}}:                 checkmk(pushes.Checkmk),
		{pushes: config.Pushes{Graphite: pushes.Graphite}}:               graphite(pushes.Graphite),
		{pushes: config.Pushes{VictoriaMetrics: pushes.VictoriaMetrics}}: victoriaMetrics(pushes.VictoriaMetrics, metrics),
		{pushes: config.Pushes{Heartbeat: pushes.Heartbeat}}:             heartbeat(pushes.Heartbeat),
		{publicFolder: folder}:                                           publicFiles(folder),
	}
	delete(destinations, destinationKey{}) // all those that are not configured have the zero key
	return destinations
}

// victoriaSample is what is saved of a batch for VictoriaMetrics.
type victoriaSample struct {
	At      time.Time `json:"at"`
	Vantage string    `json:"vantage"`
	Import  []byte    `json:"import"`
	Ends    []byte    `json:"ends,omitempty"`
}

func victoriaMetrics(to config.TimedEndpoint, metrics *Metrics) destination {
	restore := func(saved []byte) batch {
		return batch{saved: saved, send: func(ctx context.Context) error { return sendToVictoria(ctx, to.Endpoint, saved) }}
	}
	var earlier seriesSet
	sample := func(view status.View) batch {
		var text strings.Builder
		taken := victoriaSample{At: view.Now, Vantage: view.Plan.Config.Vantage}
		taken.Import = gzipped(func(out io.Writer) { metrics.Write(io.MultiWriter(out, &text), view) })
		present := seriesIn(text.String())
		taken.Ends = endMarkers(earlier, present, view.Now)
		earlier = present
		saved, _ := json.Marshal(taken) // it holds nothing that JSON cannot
		return restore(saved)
	}
	return destination{name: "victoriametrics", every: to.Every, maxQueuedBytes: backlogBytes, sample: sample, restore: restore}
}

func sendToVictoria(ctx context.Context, to config.Endpoint, saved []byte) error {
	var sample victoriaSample
	if json.Unmarshal(saved, &sample) != nil {
		return nil //nolint:nilerr // a damaged sample must not hold up the others
	}
	labels := []string{"job=hpcanary", "instance=" + sample.Vantage}
	request := importRequest(sample.Import)
	request.Query = url.Values{"timestamp": {strconv.FormatInt(sample.At.UnixMilli(), 10)}, "extra_label": labels}
	err := deliver.Send(ctx, to, request)
	if err == nil && sample.Ends != nil {
		ends := writeRequest(sample.Ends)
		ends.Query = url.Values{"extra_label": labels}
		_ = deliver.Send(ctx, to, ends) // a proxy may allow only imports, and that must not hold up the samples
	}
	return err
}

const importRoute = "/api/v1/import/prometheus"

// importRequest asks VictoriaMetrics to import Prometheus's text format.
func importRequest(compressed []byte) deliver.Request {
	return deliver.Request{
		Route:           importRoute,
		ContentType:     "text/plain",
		ContentEncoding: "gzip",
		Body:            compressed,
	}
}

func gzipped(write func(io.Writer)) []byte {
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	write(compressor)
	_ = compressor.Close() // a write to a buffer cannot fail
	return bytes.Clone(compressed.Bytes())
}

// heartbeat falls silent when the prober dies, and also when it lives but cannot do its work.
func heartbeat(to config.TimedEndpoint) destination {
	sample := func(view status.View) batch {
		isBroken := !view.StoreWorks() || view.IsStuck() || view.CannotAlert()
		send := func(ctx context.Context) error {
			if isBroken {
				return errors.New("it is withheld while results cannot be stored, all are overdue, or no alert can be sent")
			}
			return deliver.Send(ctx, to.Endpoint, deliver.Request{})
		}
		return batch{send: send}
	}
	return destination{name: "heartbeat", every: to.Every, sample: sample}
}

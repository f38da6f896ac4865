package metrics

import (
	"bytes"
	"compress/gzip"
	"context"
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
	// leave, if set, tells the destination that no more samples will come.
	leave func() error
}

// batch is one sample, ready to be sent.
type batch struct {
	bytes int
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

func victoriaMetrics(to config.TimedEndpoint, metrics *Metrics) destination {
	var earlier seriesSet
	sample := func(view status.View) batch {
		var text strings.Builder
		request := importRequest(func(out io.Writer) { metrics.Write(io.MultiWriter(out, &text), view) })
		request.Query = url.Values{
			"timestamp":   {strconv.FormatInt(view.Now.UnixMilli(), 10)},
			"extra_label": {"job=hpcanary", "instance=" + view.Plan.Config.Vantage},
		}
		present := seriesIn(text.String())
		ends := endRequest(earlier, present, view.Now)
		ends.Query = url.Values{"extra_label": request.Query["extra_label"]}
		earlier = present
		send := func(ctx context.Context) error {
			err := deliver.Send(ctx, to.Endpoint, request)
			if err == nil && ends.Body != nil {
				_ = deliver.Send(ctx, to.Endpoint, ends) // a proxy may allow only imports, and that must not hold up the samples
			}
			return err
		}
		return batch{bytes: len(request.Body) + len(ends.Body), send: send}
	}
	return destination{name: "victoriametrics", every: to.Every, maxQueuedBytes: backlogBytes, sample: sample}
}

const importRoute = "/api/v1/import/prometheus"

// importRequest asks VictoriaMetrics to import what write prints in Prometheus's text format.
func importRequest(write func(io.Writer)) deliver.Request {
	return deliver.Request{
		Route:           importRoute,
		ContentType:     "text/plain",
		ContentEncoding: "gzip",
		Body:            gzipped(write),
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
		isBroken := !view.StoreWorks || view.IsStuck() || view.CannotAlert()
		send := func(ctx context.Context) error {
			if isBroken {
				return errors.New("it is withheld while results cannot be stored, all are overdue, or alerts cannot be made")
			}
			return deliver.Send(ctx, to.Endpoint, deliver.Request{})
		}
		return batch{send: send}
	}
	return destination{name: "heartbeat", every: to.Every, sample: sample}
}

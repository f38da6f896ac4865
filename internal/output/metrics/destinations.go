package metrics

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/wholefile"
	"hpcanary/internal/output"
	"hpcanary/internal/output/deliver"
	"hpcanary/internal/output/web"
	"hpcanary/internal/status"
)

// room holds some days of a usual config's samples, which are kept compressed.
const room = 16 << 20

// settings are one output's, and tell it from itself after a change.
type settings struct {
	config.Pushes
	publicFolder string
}

func feedsOf(outlets *config.Outputs, metrics *Metrics) map[settings]feed {
	pushes := outlets.Pushes
	folder := outlets.Public.Folder
	feeds := map[settings]feed{
		{Pushes: config.Pushes{Checkmk: pushes.Checkmk}}:                 checkmk(pushes.Checkmk),
		{Pushes: config.Pushes{Graphite: pushes.Graphite}}:               graphite(pushes.Graphite),
		{Pushes: config.Pushes{VictoriaMetrics: pushes.VictoriaMetrics}}: victoriaMetrics(pushes.VictoriaMetrics, metrics),
		{Pushes: config.Pushes{Heartbeat: pushes.Heartbeat}}:             heartbeat(pushes.Heartbeat),
		{publicFolder: folder}:                                           publicFiles(folder),
	}
	delete(feeds, settings{}) // those that are not configured
	return feeds
}

func compressed(write func(io.Writer)) []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	write(zipper)
	_ = zipper.Close() // a buffer takes all
	return bytes.Clone(packed.Bytes())
}

func importOf(write func(io.Writer)) deliver.Request {
	return deliver.Request{Route: "/api/v1/import/prometheus", ContentType: "text/plain", ContentEncoding: "gzip", Body: compressed(write)}
}

func victoriaMetrics(to config.TimedEndpoint, metrics *Metrics) feed {
	return feed{"victoriametrics", to.Every, room, func(view status.View) batch {
		request := importOf(func(out io.Writer) { metrics.Write(out, view) })
		request.Query = url.Values{"timestamp": {strconv.FormatInt(view.Now.UnixMilli(), 10)}, "extra_label": {"job=hpcanary", "instance=" + view.Plan.Config.Vantage}}
		return batch{len(request.Body), func(ctx context.Context) error { return deliver.Send(ctx, to.Endpoint, request) }}
	}}
}

func graphite(to config.Graphite) feed {
	return feed{"graphite", to.Every, room, func(view status.View) batch {
		packed := compressed(func(out io.Writer) { writeGraphite(out, to.Prefix, view) })
		return batch{len(packed), func(ctx context.Context) error { return sendLines(ctx, to.Address, packed) }}
	}}
}

// sendLines waits for carbon to close, which is the only sign that it has read them all.
func sendLines(ctx context.Context, address string, packed []byte) error {
	ctx, cancel := context.WithTimeout(ctx, deliver.Timeout)
	defer cancel()
	lines, err := gzip.NewReader(bytes.NewReader(packed))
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
	if err == nil {
		err = conn.(*net.TCPConn).CloseWrite()
	}
	if err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 1))
	if err == nil {
		return errors.New(address + " answered, which carbon never does; name its plain-text port, usually 2003")
	} else if errors.Is(err, io.EOF) {
		return nil
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%s did not hang up within %s, as carbon does once it has read all; see its log", address, deliver.Timeout)
	}
	return err
}

// heartbeat falls silent for a prober that lives and does not work, too.
func heartbeat(to config.TimedEndpoint) feed {
	return feed{"heartbeat", to.Every, 0, func(view status.View) batch {
		isUnwell := !view.StoreWorks || view.IsStuck() || view.CannotAlert()
		return batch{deliver: func(ctx context.Context) error {
			if isUnwell {
				return errors.New("it is withheld while results cannot be stored, all are overdue, or alerts cannot be made")
			}
			return deliver.Send(ctx, to.Endpoint, deliver.Request{})
		}}
	}}
}

// checkmk begins the file's name with its greatest age, after which the agent drops it, so that a dead daemon is not green.
func checkmk(to config.Checkmk) feed {
	return feed{"checkmk", to.Every, 0, func(view status.View) batch {
		ending := "_hpcanary_" + view.Plan.Config.Vantage
		text := output.CheckmkSpool(view, to.Host)
		name := strconv.Itoa(int(4*to.Every.Seconds())) + ending
		return batch{deliver: func(context.Context) error {
			err := replace(to.Spool, name, text)
			others, _ := os.ReadDir(to.Spool) // the write has said what is wrong with the folder
			for _, other := range others {
				if other.Name() != name && strings.TrimLeft(other.Name(), "0123456789") == ending { // from another interval
					err = errors.Join(err, os.Remove(filepath.Join(to.Spool, other.Name())))
				}
			}
			return err
		}}
	}}
}

func publicFiles(folder string) feed {
	return feed{"public files", web.PublicEvery, 0, func(view status.View) batch {
		var page, document bytes.Buffer
		public := web.NewPublic(view)
		failure := errors.Join(public.WritePage(&page, true), output.WriteJSON(&document, public))
		return batch{deliver: func(context.Context) error {
			if err := errors.Join(failure, os.MkdirAll(folder, 0o755)); err != nil {
				return err
			}
			return errors.Join(replace(folder, "status.json", document.Bytes()), replace(folder, "index.html", page.Bytes()))
		}}
	}}
}

// replace writes a file that another user may read, whatever the umask.
func replace(folder, name string, content []byte) error {
	return wholefile.Write(filepath.Join(folder, name), func(file *os.File) error {
		_, err := file.Write(content)
		return errors.Join(err, file.Chmod(0o644))
	})
}

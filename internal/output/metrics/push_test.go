package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/config"
	"hpcanary/internal/engine"
	"hpcanary/internal/status"
	"hpcanary/probes"
)

func TestAQueueIsBoundedAndSendsTheNewestFirst(t *testing.T) {
	q := &queue{to: destination{maxQueuedBytes: 30}, source: status.New(nil, slog.New(slog.DiscardHandler))}
	var arrived []int
	refusal := errors.New("refused")
	for sample := range 100 {
		q.add(batch{saved: make([]byte, 10), send: func(context.Context) error {
			if refusal == nil {
				arrived = append(arrived, sample)
			}
			return refusal
		}})
		q.sendAll(t.Context())
	}
	if q.delivery.Waiting != 3 || q.delivery.Dropped != 97 || q.delivery.Error != "refused" {
		t.Fatalf("got %+v", q.delivery)
	}
	refusal = nil
	q.sendAll(t.Context())
	if fmt.Sprint(arrived) != "[99 98 97]" || q.delivery.Waiting != 0 || q.delivery.Error != "" {
		t.Errorf("got %v and %+v", arrived, q.delivery)
	}
}

func TestAnOutputThatCrashesIsFailingAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := status.New(nil, slog.New(slog.DiscardHandler))
		source.Snapshot = func(time.Time) engine.Snapshot { return engine.Snapshot{} }
		source.Apply(&probes.Plan{Config: &config.Config{Timezone: time.UTC}})
		samples := 0
		sample := func(status.View) batch {
			samples++
			switch samples {
			case 1:
				panic("BUG")
			case 2:
				return batch{} // its send is nil, and so panics
			}
			return batch{send: func(context.Context) error { return nil }}
		}
		stop := startQueue(t.Context(), source, destination{name: "flawed", every: time.Minute, sample: sample}, nil)
		defer stop()
		for _, isFailing := range []bool{true, true, false} {
			synctest.Wait()
			hasError := source.View().Deliveries[0].Error != ""
			if hasError != isFailing {
				t.Errorf("sample %d: got %+v", samples, source.View().Deliveries)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestTheHeartbeatIsWithheldWhileNoAlertCouldBeFound(t *testing.T) {
	view := status.View{
		Deliveries: []status.Delivery{{Name: status.Alerting, Error: "it crashed"}},
	}
	sample := heartbeat(config.TimedEndpoint{}).sample(view)
	err := sample.send(t.Context())
	if err == nil || !strings.Contains(err.Error(), "withheld") {
		t.Errorf("got %v", err)
	}
}

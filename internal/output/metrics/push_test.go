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
	"hpcanary/internal/status"
	"hpcanary/probes"
)

func TestAQueueIsBoundedAndSendsTheNewestFirst(t *testing.T) {
	q := &queue{feed: feed{room: 30}, source: status.New(nil, slog.New(slog.DiscardHandler))}
	var arrived []int
	refusal := errors.New("refused")
	for sample := range 100 {
		q.add(batch{10, func(context.Context) error {
			if refusal == nil {
				arrived = append(arrived, sample)
			}
			return refusal
		}})
		q.sendOne(t.Context())
	}
	if q.delivery.Waiting != 3 || q.delivery.Dropped != 97 || q.delivery.Error != "refused" {
		t.Fatalf("got %+v", q.delivery)
	}
	for refusal = nil; q.sendOne(t.Context()); {
		continue
	}
	if fmt.Sprint(arrived) != "[99 98 97]" || q.delivery.Waiting != 0 || q.delivery.Error != "" {
		t.Errorf("got %v and %+v", arrived, q.delivery)
	}
}

func TestAnOutputThatCrashesIsFailingAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := status.New(nil, slog.New(slog.DiscardHandler))
		source.Snapshot = func(time.Time) status.Snapshot { return status.Snapshot{} }
		source.Apply(&probes.Plan{Config: &config.Config{Timezone: time.UTC}})
		samples := 0
		defer start(t.Context(), source, feed{"flawed", time.Minute, 0, func(status.View) batch {
			samples++
			switch samples {
			case 1:
				panic("BUG")
			case 2:
				return batch{} // whose delivery panics
			}
			return batch{deliver: func(context.Context) error { return nil }}
		}})()
		for _, isFailing := range []bool{true, true, false} {
			synctest.Wait()
			if (source.View().Deliveries[0].Error != "") != isFailing {
				t.Errorf("sample %d: got %+v", samples, source.View().Deliveries)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestTheHeartbeatIsWithheldWhileNoAlertCouldBeFound(t *testing.T) {
	view := status.View{Snapshot: status.Snapshot{StoreWorks: true}, Deliveries: []status.Delivery{{Name: status.Alerting, Error: "it crashed"}}}
	if err := heartbeat(config.TimedEndpoint{}).sample(view).deliver(t.Context()); err == nil || !strings.Contains(err.Error(), "withheld") {
		t.Errorf("got %v", err)
	}
}

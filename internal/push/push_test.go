package push

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"hpcanary/internal/watch"
)

func TestAQueueIsBoundedAndSendsTheNewestFirst(t *testing.T) {
	q := &queue{feed: feed{room: 30}, source: watch.New(nil, slog.New(slog.DiscardHandler))}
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

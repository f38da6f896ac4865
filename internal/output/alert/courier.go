package alert

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/output/deliver"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
)

const (
	// mostWaiting bounds the outbox of a receiver that is dead. The oldest give way.
	mostWaiting           = 500
	firstRetry, lastRetry = time.Second, 2 * time.Minute
	stopGrace             = 3 * time.Second
)

// courier delivers to one receiver, on a goroutine of its own.
type courier struct {
	*alerts
	wake chan struct{}
	stop context.CancelFunc
	done chan struct{}

	mu       sync.Mutex
	receiver config.Receiver
	account
	// held are the ids of alerts that maintenance keeps in the outbox.
	held     []string
	ends     []sentEnd
	delivery status.Delivery
}

// sentEnd is the last message of an alert, which an Alertmanager has taken.
type sentEnd struct {
	message
	at time.Time
}

// newCourier takes up where the last process left off. It sends nothing before its first look at a view.
func (a *alerts) newCourier(receiver config.Receiver) *courier {
	c := &courier{alerts: a, receiver: receiver, wake: make(chan struct{}, 1), done: make(chan struct{}), delivery: status.Delivery{Name: "alerts: " + receiver.String()}}
	var err error
	c.account, err = store.LoadMemo[account](a.memory, c.key())
	if err != nil {
		a.log.Warn("the record of past alerts is damaged, so open ones are sent again", "to", receiver.String())
	}
	c.fillIn()
	c.show()
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	go c.run(ctx)
	return c
}

// fillIn gives the messages that the first release stored what they lack.
func (a *account) fillIn() {
	fill := func(stored *message) {
		if stored.Kind == incident {
			stored.Severity = cmp.Or(stored.Severity, health.Down)
		}
		stored.Targets = append([]string{}, stored.Targets...)
	}
	for i := range a.Told {
		fill(&a.Told[i].message)
	}
	for i := range a.Outbox {
		fill(&a.Outbox[i])
	}
}

func (c *courier) key() string { return "alerts/" + c.receiver.String() }

// show and save need mu.
func (c *courier) show() {
	c.delivery.Waiting = len(c.Outbox)
	c.source.Show(c.delivery)
}

func (c *courier) save() { store.SaveMemo(c.memory, c.key(), c.account) }

// look reports whether any alert is alive or waiting.
func (c *courier) look(view status.View, receiver config.Receiver) (isBusy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.receiver = receiver
	if c.update(view, receiver) {
		if extra := len(c.Outbox) - mostWaiting; extra > 0 {
			c.log.Error("too many alerts are waiting, and the oldest are dropped", "to", receiver.String(), "count", extra)
			c.Outbox = c.Outbox[extra:]
			c.delivery.Dropped = c.delivery.Dropped + extra
		}
		c.save()
		c.show()
	}
	c.held = nil
	for _, told := range c.Told {
		if told.isMuted(view) {
			c.held = append(c.held, told.ID)
		}
	}
	select {
	case c.wake <- struct{}{}:
	default:
	}
	return len(c.Told)+len(c.Outbox) > 0
}

func (c *courier) run(ctx context.Context) {
	defer close(c.done)
	// An attempt that is cut off may have arrived, and would be sent twice.
	sending, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abort) })
	var notBefore, resent time.Time
	var retry <-chan time.Time
	pause := firstRetry
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		case <-retry:
		}
		for ctx.Err() == nil && !time.Now().Before(notBefore) {
			receiver, batch, isResend := c.next(resent)
			if len(batch) == 0 {
				break
			}
			err := c.source.Survive(func() error { return c.attempt(sending, receiver, batch) })
			c.settle(batch[0], isResend, err)
			if err != nil {
				notBefore = time.Now().Add(pause)
				retry = time.After(pause)
				pause = min(2*pause, lastRetry)
			} else if pause = firstRetry; isResend {
				resent = time.Now()
			}
		}
	}
}

// attempt tries again without the details if they are turned down.
func (c *courier) attempt(ctx context.Context, receiver config.Receiver, batch []message) error {
	err := receiverOf(receiver).send(ctx, batch)
	if errors.Is(err, deliver.ErrContent) && receiverOf(receiver).send(ctx, bare(batch)) == nil {
		c.log.Warn("an alert was turned down, and has been sent without its details", "to", receiver.String(), "error", err)
		return nil
	}
	return err
}

// next gives one message of the outbox, or else all that an Alertmanager needs again.
func (c *courier) next(lastResend time.Time) (receiver config.Receiver, batch []message, isResend bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.IndexFunc(c.Outbox, func(waiting message) bool { return !slices.Contains(c.held, waiting.ID) }); at >= 0 {
		return c.receiver, []message{c.Outbox[at]}, false
	}
	kind := kindOf(c.receiver)
	c.ends = slices.DeleteFunc(c.ends, func(end sentEnd) bool { return time.Since(end.at) > kind.resendEndsFor })
	if kind.resendEvery == 0 || time.Since(lastResend) < kind.resendEvery {
		return c.receiver, nil, false
	}
	for _, end := range c.ends {
		batch = append(batch, end.message)
	}
	for _, told := range c.Told {
		batch = append(batch, told.message)
	}
	return c.receiver, batch, true
}

// settle puts an alert that was turned down behind the others, so that it cannot keep them back.
func (c *courier) settle(sent message, isResend bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.source.Attempted(&c.delivery, err)
	defer c.show()
	at := slices.IndexFunc(c.Outbox, func(waiting message) bool { return waiting.ID == sent.ID && waiting.Event == sent.Event })
	switch {
	case isResend || at < 0:
	case err == nil:
		c.log.Info("alert sent", "to", c.receiver.String(), "id", sent.ID, "event", sent.Event)
		c.Outbox = slices.Delete(c.Outbox, at, at+1)
		c.save()
		c.ends = slices.DeleteFunc(c.ends, func(end sentEnd) bool { return end.ID == sent.ID })
		if sent.Event.isEnd() && kindOf(c.receiver).resendEndsFor > 0 {
			c.ends = append(c.ends, sentEnd{sent, time.Now()})
		}
	default:
		isSame := func(waiting message) bool { return waiting.Check == sent.Check } // one check's news stays in order
		others := slices.DeleteFunc(slices.Clone(c.Outbox), isSame)
		c.Outbox = slices.Concat(others, slices.DeleteFunc(c.Outbox, func(waiting message) bool { return !isSame(waiting) }))
	}
}

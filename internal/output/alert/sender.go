package alert

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"hpcanary/config"
	"hpcanary/internal/output/deliver"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
)

const (
	// maxOutbox bounds the outbox of a receiver that is dead. Only alerts that have both opened and ended in it are dropped.
	maxOutbox = 500
	// maxBatch is how many messages go at once to a kind of receiver that takes several.
	maxBatch   = 200
	memoPrefix = "alerts/"
	// The pause after a failed attempt doubles from minRetryPause to maxRetryPause.
	minRetryPause = time.Second
	maxRetryPause = 2 * time.Minute
	// stopGrace is how long an attempt may go on after its sender is stopped.
	stopGrace = 3 * time.Second
)

// sender delivers to one receiver, on a goroutine of its own.
type sender struct {
	services
	wake chan struct{}
	stop context.CancelFunc
	done chan struct{}

	mu sync.Mutex
	// settings are the receiver's in the latest config.
	settings config.Receiver
	state    receiverState
	// viewAt is when the last view was made that the state has been brought up to.
	viewAt time.Time
	// isSending means that it has, or wants, the turn among its peers.
	isSending bool
	// storedIDs are the open alerts that the database knows of.
	storedIDs []string
	// mutedIDs are the alerts whose messages stay in the outbox because of maintenance.
	mutedIDs []string
	// recentEnds are kept only for a kind of receiver that sets resendEndsFor.
	recentEnds []sentEnd
	delivery   status.Delivery
}

// sentEnd is the last message of an alert, with the time at which the receiver took it.
type sentEnd struct {
	message
	at time.Time
}

// attempt is what is sent at one time: the start of the outbox, or else all that the receiver needs again.
type attempt struct {
	to       config.Receiver
	batch    []message
	isResend bool
}

// startSender takes up the state that the last process stored. The sender sends nothing before its first update.
func startSender(shared services, settings config.Receiver) *sender {
	ctx, stop := context.WithCancel(context.Background())
	s := &sender{
		services: shared,
		wake:     make(chan struct{}, 1),
		stop:     stop,
		done:     make(chan struct{}),
		settings: settings,
		delivery: status.Delivery{Name: "alerts: " + settings.String(), IsReceiver: true},
	}
	var err error
	s.state, err = store.LoadMemo[receiverState](s.memory, s.memoKey())
	if err != nil {
		s.log.Warn("the record of past alerts is damaged, so open ones are sent again", "to", settings.String())
	}
	s.state.upgradeFromRelease1()
	for _, open := range s.state.Open {
		s.storedIDs = append(s.storedIDs, open.ID)
	}
	s.showDelivery()
	go s.run(ctx)
	return s
}

func (s *sender) memoKey() string { return memoPrefix + s.settings.String() }

// saveState must be called with mu held.
func (s *sender) saveState() {
	store.SaveMemo(s.memory, s.memoKey(), s.state)
	s.noteStored()
}

// noteStored must be called with mu held, once the sender runs.
func (s *sender) noteStored() {
	if !s.memory.Works() {
		return
	}
	s.storedIDs = nil
	for _, open := range s.state.Open {
		s.storedIDs = append(s.storedIDs, open.ID)
	}
}

// showDelivery must be called with mu held, once the sender runs.
func (s *sender) showDelivery() {
	s.delivery.Waiting = len(s.state.Outbox)
	s.source.ShowDelivery(s.delivery)
}

// update brings the state up to date with the view, and wakes the sender. It reports whether any alert is open or waiting.
func (s *sender) update(view status.View, viewAt time.Time, settings config.Receiver) (isBusy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = settings
	s.bringUpTo(view, viewAt)
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return len(s.state.Open) > 0 || len(s.state.Outbox) > 0
}

// bringUpTo must be called with mu held. It passes over a view that is older than the last.
func (s *sender) bringUpTo(view status.View, viewAt time.Time) {
	if viewAt.Before(s.viewAt) {
		return
	}
	isFirst := s.viewAt.IsZero()
	s.viewAt = viewAt
	changed := s.state.update(view, s.settings)
	if changed {
		s.trimOutbox()
		s.saveState()
		s.showDelivery()
	}
	s.showToPeers(isFirst || changed)
	s.noteStored()
	s.mutedIDs = nil
	for _, open := range s.state.Open {
		if open.isMuted(view) {
			s.mutedIDs = append(s.mutedIDs, open.ID)
		}
	}
}

// trimOutbox must be called with mu held.
func (s *sender) trimOutbox() {
	before := len(s.state.Outbox)
	for i := 0; i < len(s.state.Outbox) && len(s.state.Outbox) > maxOutbox; {
		first := s.state.Outbox[i]
		isOfAlert := func(other message) bool { return other.ID == first.ID }
		hasEnded := !slices.ContainsFunc(s.state.Open, func(open openAlert) bool { return open.ID == first.ID })
		if first.Event == opened && hasEnded {
			s.state.Outbox = slices.Concat(s.state.Outbox[:i], without(s.state.Outbox[i:], isOfAlert))
		} else {
			i++
		}
	}
	if dropped := before - len(s.state.Outbox); dropped > 0 {
		s.log.Error("too many alerts are waiting, and the oldest that have ended are dropped", "to", s.settings.String(), "count", dropped)
		s.delivery.Dropped += dropped
	}
}

func (s *sender) run(ctx context.Context) {
	defer close(s.done)
	// An attempt that is cut off may have arrived, and would then be sent twice. So it gets some time to finish.
	sendCtx, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, abort) })

	var retryAt, lastResend time.Time
	var retry <-chan time.Time
	retryPause := minRetryPause
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-retry:
		}
		for ctx.Err() == nil && !time.Now().Before(retryAt) {
			next := s.nextAttempt(lastResend)
			if len(next.batch) > 0 && !next.isResend && s.takeTurn(ctx) {
				next = s.nextAttempt(lastResend)
			}
			if len(next.batch) == 0 || ctx.Err() != nil {
				s.setSending(false)
				break
			}
			err := s.source.CatchPanic(func() error { return s.send(sendCtx, next) })
			s.recordOutcome(next, err)
			s.setSending(false)
			if err != nil {
				pause := max(retryPause, deliver.PauseAfter(err))
				retryAt = time.Now().Add(pause)
				retry = time.After(pause)
				retryPause = min(2*retryPause, maxRetryPause)
				continue
			}
			retryPause = minRetryPause
			if next.isResend {
				lastResend = time.Now()
			}
		}
	}
}

// nextAttempt has an empty batch if there is nothing to send.
func (s *sender) nextAttempt(lastResend time.Time) attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	kind := kindOf(s.settings)
	next := attempt{to: s.settings}
	for _, waiting := range s.state.Outbox {
		isRepeat := slices.ContainsFunc(next.batch, func(other message) bool { return other.ID == waiting.ID })
		isFull := len(next.batch) == maxBatch || (len(next.batch) == 1 && kind.resendEvery == 0)
		if isRepeat || isFull {
			break
		}
		if !slices.Contains(s.mutedIDs, waiting.ID) {
			next.batch = append(next.batch, waiting)
		}
	}
	if len(next.batch) > 0 {
		return next
	}
	s.recentEnds = slices.DeleteFunc(s.recentEnds, func(end sentEnd) bool { return time.Since(end.at) > kind.resendEndsFor })
	if kind.resendEvery == 0 || time.Since(lastResend) < kind.resendEvery {
		return attempt{}
	}
	resend := attempt{to: s.settings, isResend: true}
	for _, end := range s.recentEnds {
		resend.batch = append(resend.batch, end.message)
	}
	for _, open := range s.state.Open {
		if s.state.endOf(open.ID) == nil { // a peer may have ended it a little sooner
			resend.batch = append(resend.batch, open.message)
		}
	}
	return resend
}

// send tries again without the details if the receiver turns down the content.
func (s *sender) send(ctx context.Context, next attempt) error {
	to := receiverOf(next.to)
	next.batch = without(next.batch, s.wouldEndAnother)
	err := to.send(ctx, next.batch)
	if !errors.Is(err, deliver.ErrContent) {
		return err
	}
	secondErr := to.send(ctx, withoutDetails(next.batch))
	if secondErr != nil {
		return err
	}
	s.log.Warn("an alert was turned down, and has been sent without its details", "to", next.to.String(), "error", err)
	return nil
}

// wouldEndAnother is true of an end that the receiver would take for that of an alert which is still open.
func (s *sender) wouldEndAnother(end message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	areOne := kindOf(s.settings).areOne
	isAnother := func(open openAlert) bool {
		return open.ID != end.ID && s.state.endOf(open.ID) == nil && areOne(open.message, end)
	}
	return areOne != nil && end.Event.isEnd() && slices.ContainsFunc(s.state.Open, isAnother)
}

// recordOutcome takes a message that was delivered out of the outbox. It puts one that failed last, so that it cannot keep others back.
func (s *sender) recordOutcome(made attempt, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.source.NoteAttempt(&s.delivery, err)
	defer s.showDelivery()
	if made.isResend {
		return
	}
	if err != nil {
		s.state.Outbox = withCheckLast(s.state.Outbox, made.batch[0].Check)
		return
	}
	for _, sent := range made.batch {
		s.markSent(sent)
	}
	s.saveState()
	s.showToPeers(true)
}

// markSent must be called with mu held.
func (s *sender) markSent(sent message) {
	at := slices.IndexFunc(s.state.Outbox, func(waiting message) bool { return waiting.ID == sent.ID && waiting.Event == sent.Event })
	if at < 0 {
		return // a full outbox dropped it during the attempt
	}
	s.log.Info("alert sent", "to", s.settings.String(), "id", sent.ID, "event", sent.Event)
	s.state.Outbox = slices.Delete(s.state.Outbox, at, at+1)
	if sent.Event.isEnd() && s.hasPeers() {
		s.state.addEnded(sent)
	}
	s.recentEnds = slices.DeleteFunc(s.recentEnds, func(end sentEnd) bool { return end.ID == sent.ID })
	if sent.Event.isEnd() && kindOf(s.settings).resendEndsFor > 0 {
		s.recentEnds = append(s.recentEnds, sentEnd{message: sent, at: time.Now()})
	}
}

// withdrawForgotten is for a sender that has ended, in a daemon that cannot leave its state to the next.
// That one would never end the alerts that have opened since the state was last stored.
func (s *sender) withdrawForgotten(ctx context.Context, view status.View) {
	const why = "the prober is stopping, and cannot store that it was sent. If the fault lasts, a new alert will follow. " +
		"Reports will count the time since it began as unknown"
	if s.memory.IsGone() {
		s.storedIDs = nil
	}
	for _, open := range s.state.Open {
		isItsOpening := func(waiting message) bool { return waiting.ID == open.ID && waiting.Event == opened }
		if slices.ContainsFunc(s.state.Outbox, isItsOpening) || slices.Contains(s.storedIDs, open.ID) {
			continue
		}
		if err := s.send(ctx, attempt{to: s.settings, batch: []message{open.withdrawal(view, why)}}); err != nil {
			s.log.Error("an alert stays open at its receiver", "to", s.settings.String(), "id", open.ID, "error", err)
		}
	}
}

// withCheckLast moves all the messages of one check to the back together, so that they stay in order.
func withCheckLast(outbox []message, check string) []message {
	var others, ofCheck []message
	for _, waiting := range outbox {
		if waiting.Check == check {
			ofCheck = append(ofCheck, waiting)
		} else {
			others = append(others, waiting)
		}
	}
	return append(others, ofCheck...)
}

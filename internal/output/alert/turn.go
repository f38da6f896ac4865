package alert

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"hpcanary/internal/engine/peer"
	"hpcanary/internal/lib/process"
)

// longestWaitForTurn is how long a message waits for a peer that says it is sending. Then it goes, since twice is better than never.
const longestWaitForTurn = time.Minute

// board is what the peers are shown of each receiver.
type board struct {
	mu        sync.Mutex
	receivers map[string]delivered
}

func (s *sender) hasPeers() bool {
	return s.source.Peers != nil && s.source.Plan().Config.Vantages() != nil
}

// showToPeers must be called with mu held.
func (s *sender) showToPeers(isNews bool) {
	if !s.hasPeers() {
		return
	}
	shown := s.state.delivered()
	shown.IsSending = s.isSending
	s.board.mu.Lock()
	defer s.board.mu.Unlock()
	s.board.receivers[sharedName(s.settings)] = shown
	text, _ := json.Marshal(s.board.receivers) // it holds only text, numbers and times
	s.source.Peers.ShowAlerts(text, isNews)
}

func (s *sender) setSending(isSending bool) (receiver string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isSending != isSending {
		s.isSending = isSending
		s.showToPeers(false)
	}
	return sharedName(s.settings)
}

// takeTurn returns when no peer that answers is sending to the receiver, with the outbox rid of what they have delivered.
// Each prober says that it is sending before it asks, so of two that ask at once, at least one sees the other. The later name gives way.
// It is false for a prober that is alone.
func (s *sender) takeTurn(ctx context.Context) (hasPeers bool) {
	if !s.hasPeers() {
		return false
	}
	settings := s.source.Plan().Config
	began := time.Now()
	for givesWay := false; ; {
		receiver := s.setSending(!givesWay)
		mustWait := givesWay
		givesWay = false
		peers, hasAnswered := s.source.Peers.AskForAlerts(ctx)
		for i, other := range peers {
			isSending := hasAnswered[i] && deliveredBy(other, receiver).IsSending
			givesWay = givesWay || (isSending && other.Name < settings.Vantage)
			mustWait = mustWait || isSending || (hasAnswered[i] && isCatchingUp(other) && time.Since(began) < longestWaitForTurn/4)
		}
		s.setSending(!givesWay)
		if !mustWait || time.Since(began) > longestWaitForTurn || !process.Pause(ctx, 250*time.Millisecond) {
			break
		}
	}
	_ = s.source.CatchPanic(func() error { // it is logged, and the message goes as it is
		viewAt := time.Now()
		view := s.source.View()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.bringUpTo(view, viewAt)
		return nil
	})
	return true
}

// isCatchingUp means that its results, which may show an outage to be a fault of our own path, have yet to come.
func isCatchingUp(other peer.Status) bool { return !other.Answers() || other.IsBehind }

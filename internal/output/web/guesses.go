package web

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"sync"
	"time"

	"hpcanary/internal/lib/process"
)

const (
	freeGuesses = 10
	guessPause  = 500 * time.Millisecond
	// forgetGuessesAfter is how long an address must have made no wrong guess to start afresh.
	forgetGuessesAfter = time.Minute
	mostGuessers       = 10_000
)

// guessLimiter slows an address that keeps sending wrong passwords. It refuses nobody, so the right password
// from the same address, as behind a proxy, only waits its turn.
type guessLimiter struct {
	log *slog.Logger

	mu       sync.Mutex
	guessers map[netip.Prefix]*guesser
}

type guesser struct {
	// turn holds a token while one of its passwords is tried. The token guards wrong and loggedAt.
	turn     chan struct{}
	wrong    int
	loggedAt time.Time
	// lastWrong is written with both the token and the limiter's mu.
	lastWrong time.Time
}

// try reports what isRight does, once it is the address's turn. It is false if the visitor leaves first.
func (l *guessLimiter) try(ctx context.Context, remoteAddress string, isRight func() bool) bool {
	g := l.guesserAt(remoteAddress)
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return false
	}
	if time.Since(g.lastWrong) > forgetGuessesAfter {
		g.wrong = 0
	}
	if g.wrong >= freeGuesses && !process.Pause(ctx, time.Until(g.lastWrong.Add(guessPause))) {
		return false
	}
	if isRight() {
		return true
	}
	g.wrong++
	if g.wrong == freeGuesses || time.Since(g.loggedAt) > time.Minute {
		g.loggedAt = time.Now()
		l.log.Warn("wrong password for the page", "from", remoteAddress, "count", g.wrong, "slowed", g.wrong >= freeGuesses)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	g.lastWrong = time.Now()
	return false
}

// guesserAt takes a whole IPv6 network for one address. When there are too many to remember, the rest count as one.
func (l *guessLimiter) guesserAt(remoteAddress string) *guesser {
	peer, _ := netip.ParseAddrPort(remoteAddress) // all that are no address count as one too
	host := peer.Addr().Unmap()
	network, _ := host.Prefix(min(host.BitLen(), 64))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.guessers[network] == nil && len(l.guessers) >= mostGuessers {
		maps.DeleteFunc(l.guessers, func(_ netip.Prefix, g *guesser) bool { return time.Since(g.lastWrong) > forgetGuessesAfter })
	}
	if l.guessers[network] == nil && len(l.guessers) >= mostGuessers {
		network = netip.Prefix{}
	}
	if l.guessers[network] == nil {
		l.guessers[network] = &guesser{turn: make(chan struct{}, 1)}
	}
	return l.guessers[network]
}

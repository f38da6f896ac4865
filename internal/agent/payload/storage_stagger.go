package payload

import (
	"context"
	"time"
)

// A hung file system leaves a process that cannot be killed on each node that tries it. So in a staggered test a few
// nodes go first, and each of the others waits until one before it, its guide, has come back.
const (
	firstFew     = 3
	nodesToGuide = 8
)

// longestStagger is how long a node waits for its guide.
func longestStagger(limit time.Duration) time.Duration { return limit / 2 }

// awaitGuide reports whether this node may try the file system.
func (p *peer) awaitGuide(ctx context.Context, limit time.Duration) bool {
	if p.Index < firstFew {
		return true
	}
	deadline := time.Now().Add(longestStagger(limit))
	guide, hasComeBack := p.await(ctx, deadline, (p.Index-firstFew)/nodesToGuide, hasEndedOwnTest)
	return hasComeBack && !guide.MayHang
}

package status

import (
	"context"
	"time"
)

// reading is one reading of the history from the store.
type reading struct {
	// importMark is the store's, from just before.
	importMark string
	// replaced is closed when the next reading has ended.
	replaced chan struct{}
}

func (s *Status) noteReading(importMark string) {
	before := s.lastReading.Swap(&reading{importMark: importMark, replaced: make(chan struct{})})
	if before != nil {
		close(before.replaced)
	}
}

// AwaitImport has the history read again if there has been an import since it was last read, and waits a while for that.
// The next View then agrees with the stored results. It does not wait for the first reading.
func (s *Status) AwaitImport(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	for {
		last := s.lastReading.Load()
		if last == nil || last.importMark == s.importMark() {
			return
		}
		signal(s.reread)
		select {
		case <-last.replaced:
		case <-ctx.Done():
			return
		}
	}
}

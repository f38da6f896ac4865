package metrics

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/store"
)

const backlogPrefix = "pushes/"

// storedBacklog keeps a copy of the samples that wait for one destination, so that a restart does not lose them.
type storedBacklog struct {
	store *store.Store
	name  string

	mu sync.Mutex
	// keys are those of the memos that it has written.
	keys map[string]bool
}

// keyFor sorts by time.
func (b *storedBacklog) keyFor(at time.Time) string {
	return fmt.Sprintf("%s%s/%020d", backlogPrefix, b.name, at.UnixNano())
}

// load returns what the last process left, oldest first.
func (b *storedBacklog) load(restore func(saved []byte) batch) (batches []batch) {
	b.keys = map[string]bool{}
	for _, key := range b.store.MemoKeys(backlogPrefix + b.name + "/") {
		restored := restore(b.store.Recall(key))
		restored.key = key
		batches = append(batches, restored)
		b.keys[key] = true
	}
	return batches
}

// update makes the store hold the batches that waiting returns, and no others.
func (b *storedBacklog) update(waiting func() []*batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	changes := map[string][]byte{}
	gone := maps.Clone(b.keys)
	for _, one := range waiting() {
		delete(gone, one.key)
		if !b.keys[one.key] {
			changes[one.key] = one.saved
			b.keys[one.key] = true
		}
	}
	for key := range gone {
		changes[key] = nil
		delete(b.keys, key)
	}
	if len(changes) > 0 {
		b.store.RememberAll(changes)
	}
}

// forgetBacklogsExcept drops what waited for destinations that have left the config.
func forgetBacklogsExcept(state *store.Store, names []string) {
	deletions := map[string][]byte{}
	for _, key := range state.MemoKeys(backlogPrefix) {
		name, _, _ := strings.Cut(strings.TrimPrefix(key, backlogPrefix), "/")
		if !slices.Contains(names, name) {
			deletions[key] = nil
		}
	}
	if len(deletions) > 0 {
		state.RememberAll(deletions)
	}
}

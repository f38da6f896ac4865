package peer

import (
	"sync"

	"hpcanary/results"
)

// mostRecent bounds the results that wait in memory. A peer that has missed more gets the rest from the store.
const mostRecent = 10_000

// recent has the daemon's latest results, numbered in the order in which they came.
type recent struct {
	// epoch tells this process's numbers from another's.
	epoch string

	mu sync.Mutex
	// isKept is false until there is a peer to keep them for.
	isKept bool
	// first is the number of results[0]. newsAt is one more than that of the last which a peer should hear of at once.
	first, newsAt int64
	results       []results.Result
	// last has each check's last finding, and how often in a row it has come.
	last map[string]repeated
	// news is closed and replaced to wake the requests that wait.
	news chan struct{}
}

type repeated struct {
	status   results.Status
	reason   results.Reason
	troubles int
	count    int
}

func (r *recent) begin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isKept {
		r.isKept = true
		r.last = map[string]repeated{}
	}
}

func (r *recent) add(result results.Result) {
	const confirming = 3
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isKept {
		return
	}
	if len(r.results) >= mostRecent {
		r.results = append([]results.Result(nil), r.results[mostRecent/2:]...)
		r.first += mostRecent / 2
	}
	r.results = append(r.results, result)
	if !result.IsVerdict() {
		return
	}
	now := repeated{status: result.Status, reason: result.Reason, count: r.last[result.Check].count}
	for _, trouble := range result.Troubles {
		now.troubles += 1 + len(trouble.Targets)
	}
	if now != r.last[result.Check] {
		now.count = 0
	}
	now.count++
	r.last[result.Check] = now
	_, isSecondLook := result.Notes.Get(results.NoteSecondLook)
	if isSecondLook || now.count == 1 || (now.count <= confirming && now.status != results.Pass) {
		r.newsAt = r.first + int64(len(r.results))
		r.wakeLocked()
	}
}

func (r *recent) wake() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wakeLocked()
}

func (r *recent) wakeLocked() {
	close(r.news)
	r.news = make(chan struct{})
}

// watch gives a channel that the next news closes, and says whether there has been some since that number.
func (r *recent) watch(next int64) (_ <-chan struct{}, hasNews bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.news, r.newsAt > next
}

// from returns the results from a number on, which must not be changed. If that number is gone, it starts after the last.
func (r *recent) from(next int64) (_ []results.Result, start int64, isWhole bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	end := r.first + int64(len(r.results))
	if next < r.first || next > end {
		return nil, end, false
	}
	return r.results[next-r.first:], next, true
}

// hurry makes all that is there count as news, for a peer that could not be sent it in one answer.
func (r *recent) hurry() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.newsAt = r.first + int64(len(r.results))
}

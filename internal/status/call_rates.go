package status

import "time"

// rateSpan is the time over which calls to a controller are averaged.
const rateSpan = 10 * time.Minute

// callCount is the engine's count of calls to each cluster's controller, at one moment.
type callCount struct {
	at    time.Time
	calls map[string]int64
}

// noteCalls keeps the counts of the last rateSpan, and one that is older.
func (s *Status) noteCalls(calls map[string]int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callCounts = append(s.callCounts, callCount{at: time.Now(), calls: calls})
	for len(s.callCounts) > 1 && time.Since(s.callCounts[1].at) >= rateSpan {
		s.callCounts = s.callCounts[1:]
	}
}

// callRatesLocked gives calls a minute. A daemon that is younger than the rateSpan averages from its start.
func (s *Status) callRatesLocked(calls map[string]int64) map[string]float64 {
	from := callCount{at: s.started}
	if len(s.callCounts) > 0 && time.Since(s.callCounts[0].at) >= rateSpan {
		from = s.callCounts[0]
	}
	minutes := max(time.Since(from.at).Minutes(), 1)
	rates := map[string]float64{}
	for cluster, count := range calls {
		made := max(count-from.calls[cluster], 0)
		rates[cluster] = float64(made) / minutes
	}
	return rates
}

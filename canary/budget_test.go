package canary

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestNoMinuteExceedsTheBudgetAndJobsAreStillPolled(t *testing.T) {
	const (
		budget   = 10
		pollCost = 5
	)
	random := rand.New(rand.NewPCG(1, 2))
	var spent spending
	var granted []query
	now := time.Unix(0, 0)
	for now.Before(time.Unix(3600, 0)) {
		now = now.Add(time.Duration(random.IntN(2000)) * time.Millisecond)
		next := query{At: now, Calls: 1 + random.IntN(2), Routine: true}
		if random.IntN(4) == 0 {
			next = query{At: now, Calls: pollCost}
		}
		if spent.allows(next, budget, pollCost) {
			spent.Queries = append(spent.Queries, next)
			granted = append(granted, next)
		}
	}
	polls := 0
	for i, first := range granted {
		calls := 0
		for _, later := range granted[i:] {
			if later.At.Sub(first.At) <= time.Minute {
				calls += later.Calls
			}
		}
		if calls > budget {
			t.Fatalf("%d calls in the minute from %v", calls, first.At)
		}
		if !first.Routine {
			polls++
		}
	}
	if polls < 50 {
		t.Errorf("routine queries left room for only %d polls in an hour", polls)
	}
}

func TestASlowControllerGetsARest(t *testing.T) {
	now := time.Now()
	spent := spending{Rest: now.Add(time.Minute)}
	if spent.allows(query{At: now, Calls: 1}, 10, 5) || !spent.allows(query{At: spent.Rest, Calls: 1}, 10, 5) {
		t.Error("want no query during the rest, and one after it")
	}
}

package engine_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"hpcanary/results"
)

// weekFigures are what docs/figures.md gives of the simulation.
type weekFigures struct {
	mu                    sync.Mutex
	weeks, faults, alerts int
	seconds               map[string][]float64
}

func (f *weekFigures) add(name string, took time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.seconds == nil {
		f.seconds = map[string][]float64{}
	}
	f.seconds[name] = append(f.seconds[name], took.Seconds())
}

func (f *weekFigures) addWeek(faults int, messages []sentAlert) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.weeks++
	f.faults += faults
	for _, message := range messages {
		if message.Event == "opened" {
			f.alerts++
		}
	}
}

// addEdges measures how far off the reported start and end of each outage are. It takes only the outages
// that lasted five minutes, were far from any other, and fell in time that the prober could see.
func (f *weekFigures) addEdges(check string, down, reported, unseen periodSet) {
	const least = 5 * time.Minute
	for _, outage := range down {
		around := periodSet{outage}.widened(least, least)
		near := reported.and(around)
		if outage.Length() < least || len(around.and(unseen)) > 0 || len(around.and(down)) > 1 || len(near) == 0 {
			continue
		}
		f.add("start off: "+check, near[0].From.Sub(outage.From).Abs())
		f.add("end off: "+check, near[len(near)-1].To.Sub(outage.To).Abs())
	}
}

func (f *weekFigures) String() string {
	text := fmt.Sprintf("%d weeks, %d faults, %d alerts", f.weeks, f.faults, f.alerts)
	for _, name := range slices.Sorted(maps.Keys(f.seconds)) {
		at := results.Percentiles(f.seconds[name], 0.5, 0.99, 1)
		count := len(f.seconds[name])
		text += fmt.Sprintf("\n%-32s %6d times: median %3.0f s, 99%% %3.0f s, most %3.0f s", name, count, at[0], at[1], at[2])
	}
	return text
}

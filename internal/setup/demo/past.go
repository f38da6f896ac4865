package demo

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// GeneratePast makes up the history before now. Each of its results says so, in a note and in its message.
func GeneratePast(settings *config.Config, now time.Time, log *slog.Logger) error {
	state, err := store.Open(settings.StateDir, log)
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, check := range settings.Checks {
		for at := now.Add(-89 * day).Truncate(day); at.Before(now); {
			next := results.Earlier(at.Add(intervalAt(now.Sub(at))), now)
			result := generated(check.Name, at, now, random)
			if !proberOff.holds(at, now) {
				result.Vantage = settings.Vantage
				result.ValidUntil = next.Truncate(time.Millisecond)
				state.Add(result)
			}
			at = next
		}
	}
	generateMachine(state, now, random)
	windowsErr := state.AddOverlay(store.Overlay{Windows: generateWindows(now)})
	flushErr := state.Flush()
	summariseErr := state.Summarise(context.Background())
	return errors.Join(windowsErr, flushErr, summariseErr, state.Close())
}

// generateWindows makes up a maintenance window for the upgrade, and one that is still to come.
func generateWindows(now time.Time) []health.Window {
	morning := now.Truncate(day).Add(time.Duration(upgrade.hour) * time.Hour).UTC()
	window := func(id string, daysAhead int, why string) health.Window {
		from := morning.AddDate(0, 0, daysAhead)
		return health.Window{
			ID:       id,
			Checks:   []string{"batch", "scratch-job", "fabric", "soak"},
			Period:   results.Period{From: from, To: from.Add(upgrade.length)},
			Declared: results.Earlier(from.Add(-7*day), now).Truncate(time.Second),
			By:       "demo",
			Why:      why + " (generated)",
		}
	}
	return []health.Window{
		window("demo-1", -upgrade.daysAgo, "an upgrade of the batch system"),
		window("demo-2", 5, "new firmware for the switches"),
	}
}

// intervalAt is the time between results of that age. It is just short enough for the charts that reach back so far.
func intervalAt(age time.Duration) time.Duration {
	switch {
	case age > 25*time.Hour:
		return time.Hour
	case age > 7*time.Hour:
		return 5 * time.Minute
	case age > 70*time.Minute:
		return 2 * time.Minute
	}
	return 20 * time.Second
}

func generated(check string, at, now time.Time, random *rand.Rand) results.Result {
	result := results.Result{
		Check:   check,
		Finding: results.Finding{Status: results.Pass, Message: "generated"},
		Start:   at.UTC(),
		Origin:  results.Scheduled,
		Notes:   results.Notes{{Name: results.NoteGenerated, Value: "yes"}},
	}
	for _, trouble := range pasts[check].troubles {
		if trouble.holds(at, now) {
			result.Finding = trouble.finding
			if !result.Status.Up() {
				return result
			}
		}
	}
	// The load follows the day, and is lowest at 03:00.
	sinceLowest := at.Sub(at.Truncate(day)) - 3*time.Hour
	load := 1.3 - 0.3*math.Cos(2*math.Pi*float64(sinceLowest)/float64(day))
	vary := func(seconds float64) float64 { return units.Measured(seconds * load * (0.9 + random.ExpFloat64()/8)) }
	for _, phase := range pasts[check].phases {
		result.Phases.Set(phase.Name, vary(phase.Value))
	}
	result.Seconds = units.Sum(result.Phases)
	if result.Seconds == 0 {
		result.Seconds = vary(0.01)
	}
	return result
}

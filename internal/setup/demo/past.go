package demo

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

const day = 24 * time.Hour

// spell is made-up trouble. It begins at an hour of the day so many days ago, and comes again on as many more nights.
type spell struct {
	daysAgo, hour, again int
	length               time.Duration
	results.Finding
}

func (s spell) holds(at, now time.Time) bool {
	from := now.Truncate(day).Add(time.Duration(s.hour)*time.Hour - time.Duration(s.daysAgo)*day)
	since := at.Sub(from)
	return since >= 0 && int(since/day) <= s.again && since%day < s.length
}

func failure(reason results.Reason, phase, message string) results.Finding {
	return results.Finding{Status: results.Fail, Reason: reason, Phase: phase, Message: "generated: " + message}
}

var (
	homeHangs = spell{23, 14, 0, 2 * time.Hour, failure(results.ReasonTimeout, "session", "every login node took the key, then gave no answer for 2s")}
	blocked   = spell{23, 14, 0, 2 * time.Hour, results.Finding{Status: results.Unknown, Reason: results.ReasonBlocked, Message: "generated: login is down"}}
	upgrade   = spell{41, 8, 0, 10 * time.Hour, failure(results.ReasonMaintenance, "queue", "its nodes are reserved for maintenance")}
	proberOff = spell{daysAgo: 62, hour: 3, again: 1, length: day}
)

var storagePhases = results.Measures{
	{Name: "mount", Value: 0.002}, {Name: "create", Value: 0.0001}, {Name: "write", Value: 0.0005}, {Name: "fsync", Value: 0.003},
	{Name: "read", Value: 0.002}, {Name: "compare", Value: 0.0002}, {Name: "stat", Value: 0.0001}, {Name: "unlink", Value: 0.001},
}

var jobPhases = results.Measures{{Name: "submit", Value: 0.004}, {Name: "queue", Value: 0.02}, {Name: "run", Value: 0.01}}

// pasts has each check's usual phases, in seconds, and its trouble.
var pasts = map[string]struct {
	phases results.Measures
	spells []spell
}{
	"dns": {spells: []spell{{75, 9, 0, 2 * time.Hour, failure(results.ReasonServFail, "", "the server answered SERVFAIL")}}},
	"login": {
		results.Measures{{Name: "connect", Value: 0.0003}, {Name: "handshake", Value: 0.002}, {Name: "auth", Value: 0.001}, {Name: "session", Value: 0.006}},
		[]spell{homeHangs, {2, 10, 0, 3 * time.Hour, results.Finding{Status: results.Warn, Reason: results.ReasonRefused, Phase: "connect", Message: "generated: 2 of 3 targets pass"}}},
	},
	"batch": {
		jobPhases,
		[]spell{blocked, upgrade, {9, 16, 0, time.Hour, failure(results.ReasonController, "submit", "the controller did not answer")}},
	},
	"scratch":     {storagePhases, []spell{blocked}},
	"scratch-job": {slices.Concat(storagePhases, jobPhases), []spell{blocked, upgrade, {6, 2, 3, time.Hour, failure(results.ReasonNotMounted, "mount", "/scratch is not mounted on c[201-206]")}}},
	"fabric":      {jobPhases, []spell{blocked, upgrade, {33, 20, 0, 4 * time.Hour, failure(results.ReasonSlow, "", "roomB~roomD: bandwidth is below its limit")}}},
	"soak":        {jobPhases, []spell{blocked, upgrade}},
	"portal":      {spells: []spell{{52, 11, 0, time.Hour, failure(results.ReasonMismatch, "", "the portal answered 503")}}},
}

// GeneratePast makes up the history before now. Each of its results says so, in a note and in its message.
func GeneratePast(settings *config.Config, now time.Time, log *slog.Logger) error {
	state, err := store.Open(settings.StateDir, log)
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, check := range settings.Checks {
		for at := now.Add(-89 * day).Truncate(day); at.Before(now); {
			next := results.Earlier(at.Add(paceAt(now.Sub(at))), now)
			if result := generated(check.Name, at, now, random); !proberOff.holds(at, now) {
				result.Vantage = settings.Vantage
				result.ValidUntil = next.Truncate(time.Millisecond)
				state.Add(result)
			}
			at = next
		}
	}
	generateMachine(state, now, random)
	window := func(id string, from time.Time, why string) health.Window {
		return health.Window{
			ID: id, Checks: []string{"batch", "scratch-job", "fabric", "soak"}, Period: results.Period{From: from, To: from.Add(upgrade.length)},
			Declared: results.Earlier(from.Add(-7*day), now).Truncate(time.Second), By: "demo", Why: why + " (generated)",
		}
	}
	morning := now.Truncate(day).Add(time.Duration(upgrade.hour) * time.Hour).UTC()
	return errors.Join(state.AddOverlay(store.Overlay{Windows: []health.Window{
		window("demo-1", morning.AddDate(0, 0, -upgrade.daysAgo), "an upgrade of the batch system"), window("demo-2", morning.AddDate(0, 0, 5), "new firmware for the switches"),
	}}), state.Flush(), state.Summarise(context.Background()), state.Close())
}

// paceAt is just fine enough for the charts that reach back so far.
func paceAt(age time.Duration) time.Duration {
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
		Check: check, Finding: results.Finding{Status: results.Pass, Message: "generated"}, Start: at.UTC(),
		Origin: results.Scheduled, Notes: results.Notes{{Name: results.NoteGenerated, Value: "yes"}},
	}
	for _, spell := range pasts[check].spells {
		if spell.holds(at, now) {
			result.Finding = spell.Finding
			if !result.Status.Up() {
				return result
			}
		}
	}
	load := 1.3 - 0.3*math.Cos(2*math.Pi*float64(at.Sub(at.Truncate(day))-3*time.Hour)/float64(day))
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

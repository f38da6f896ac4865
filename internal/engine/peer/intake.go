package peer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// intake is what only a link's own goroutine uses.
type intake struct {
	memory  memory
	savedAt time.Time
	// mark and alertsMark are those of the last Standing and alerts that it has had.
	mark, alertsMark string
	// newest has the start of each check's newest stored result. A check that is not in the config has no entry.
	newest map[string]time.Time
	// hasOlder means that some results have been stored which the Listener has not been given.
	hasOlder bool
}

// memory is what is kept of a peer in the store.
type memory struct {
	Status Status `json:"status"`
	// Cursor holds only for the checks of which ForChecks is the digest.
	Cursor    string        `json:"cursor"`
	ForChecks string        `json:"for_checks"`
	Jobs      []Job         `json:"jobs,omitempty"`
	Unable    []string      `json:"unable,omitempty"`
	Checks    results.Notes `json:"checks,omitempty"`
}

func memoKey(name string) string { return "peer/" + name }

func loadMemory(state *store.Store, name string) memory {
	loaded, _ := store.LoadMemo[memory](state, memoKey(name)) // without it, everything is asked for again
	return loaded
}

func (m memory) restore(state *store.Store, name string) Status {
	status := m.Status
	status.Name = name
	status.Standing = &Standing{Jobs: m.Jobs, Unable: m.Unable, Checks: m.Checks}
	status.States = map[string]health.State{}
	if status.HeardAt.IsZero() {
		status.Error = cmp.Or(status.Error, "no daemon has asked it yet")
	}
	rounds, _ := state.LatestRounds(name) // the peer sends them again
	for _, round := range rounds {
		status.States[round[len(round)-1].Check] = health.StateOf(round)
	}
	return status
}

// saveMemory commits the cursor after the results that it has passed.
func (l *link) saveMemory() {
	status := l.status()
	l.memory.Status = status
	l.memory.Jobs = status.Standing.Jobs
	l.memory.Unable = status.Standing.Unable
	l.memory.Checks = status.Standing.Checks
	store.SaveMemo(l.group.store, memoKey(l.Name), l.memory)
	l.savedAt = time.Now()
}

func (l *link) beginIntake() {
	checks := slices.Sorted(slices.Values(l.plan.CheckNames()))
	forChecks := digestOf([]byte(strings.Join(checks, " ")))
	if l.memory.ForChecks != forChecks {
		l.memory.Cursor = ""
		l.memory.ForChecks = forChecks
	}
	l.newest = map[string]time.Time{}
	for _, check := range checks {
		l.newest[check] = l.group.store.LastResult(check, l.Name)
	}
}

// measureClock changes the offset only for more than the delay on the way could explain.
func (l *link) measureClock(feed Feed, asked, answered time.Time) {
	doubt := max(answered.Sub(asked)-feed.Held, 0) / 2
	offset := feed.Now.Sub(answered.Add(-doubt))
	if (offset-l.status().Offset()).Abs() <= doubt+health.ClockTolerance/2 || !results.AllTime().Holds(feed.Now) {
		return
	}
	if offset.Abs() <= doubt+health.ClockTolerance {
		offset = 0
	}
	l.change(func(status *Status) { status.OffsetSeconds = offset.Round(100 * time.Millisecond).Seconds() })
}

// takeIn stores all of a feed, or none of it.
func (l *link) takeIn(feed Feed) error {
	const longestToken = 1000
	if max(len(feed.Cursor), len(feed.Mark), len(feed.AlertsMark)) > longestToken {
		return errors.New("its cursor is too long")
	}
	for _, round := range append(feed.Rounds, feed.Results) {
		for i, result := range round {
			round[i] = health.Clean(result)
			round[i].Vantage = l.Name // a round may hold what its prober has taken over from another
			round[i].Origin = results.Scheduled
			if err := store.CheckResult(round[i]); err != nil {
				return err
			}
		}
	}
	if feed.Standing != nil {
		if err := l.takeStanding(feed.Standing); err != nil {
			return err
		}
		l.mark = feed.Mark
	}
	fresh, err := l.withoutKnown(feed.Results)
	if err != nil {
		return err
	}
	latest := l.storeResults(fresh)
	for _, round := range feed.Rounds {
		if len(round) > 0 && round[len(round)-1].IsVerdict() {
			latest[round[len(round)-1].Check] = health.StateOf(round)
		}
	}
	l.takeStates(latest)
	l.memory.Cursor = feed.Cursor
	l.change(func(status *Status) { status.IsBehind = feed.IsBehind })
	if l.hasOlder && !feed.IsBehind {
		l.hasOlder = false
		l.group.Listener.HearHistory()
	}
	return nil
}

// resultKey tells apart the results that a peer sends.
type resultKey struct {
	check, target string
	start         int64
}

func keyOf(result results.Result) resultKey {
	return resultKey{check: result.Check, target: result.Target, start: result.Start.UnixMilli()}
}

// withoutKnown leaves out what is stored already, and the checks that this prober does not have. It sorts the rest by their starts.
func (l *link) withoutKnown(sent []results.Result) (fresh []results.Result, err error) {
	doubtful := map[string]results.Period{}
	for _, result := range sent {
		if newest, isOurs := l.newest[result.Check]; isOurs && !result.Start.After(newest) {
			from := results.Earlier(cmp.Or(doubtful[result.Check].From, result.Start), result.Start)
			doubtful[result.Check] = results.Period{From: from, To: results.Later(doubtful[result.Check].To, result.Start.Add(time.Second))}
		}
	}
	if len(doubtful) > 0 {
		_ = l.group.store.Flush() // while the disk fails, what waits for it may be stored twice
	}
	isKnown := map[resultKey]bool{}
	for check, period := range doubtful {
		err = errors.Join(err, l.group.store.Scan(check, l.Name, period, func(result results.Result) { isKnown[keyOf(result)] = true }))
	}
	for _, result := range sent {
		if _, isOurs := l.newest[result.Check]; isOurs && isFed(result) && !isKnown[keyOf(result)] {
			isKnown[keyOf(result)] = true
			fresh = append(fresh, result)
		}
	}
	slices.SortStableFunc(fresh, func(a, b results.Result) int { return a.Start.Compare(b.Start) })
	return fresh, err
}

// storeResults returns the states that the newest verdicts give by themselves.
func (l *link) storeResults(fresh []results.Result) (latest map[string]health.State) {
	latest = map[string]health.State{}
	for _, result := range fresh {
		l.group.store.Add(result)
		switch {
		case result.Start.Before(l.newest[result.Check]):
			l.hasOlder = true
		case result.IsVerdict():
			l.group.Listener.HearVerdict(result)
			latest[result.Check] = health.State{Verdict: result}
		}
		l.newest[result.Check] = results.Later(l.newest[result.Check], result.Start)
	}
	return latest
}

func (l *link) takeStates(latest map[string]health.State) {
	if len(latest) == 0 {
		return
	}
	before := l.status()
	after := before
	after.States = maps.Clone(before.States)
	var changed []string
	for check, state := range latest {
		known := before.State(check).Verdict.Start
		isOlder := state.Shifted(-before.Offset()).Verdict.Start.Before(known) && !known.After(time.Now().Add(health.ClockTolerance))
		if _, isOurs := l.newest[check]; isOurs && !isOlder {
			after.States[check] = state
			l.group.store.SetLatestRound(state.Results())
			changed = append(changed, check)
		}
	}
	l.change(func(status *Status) { status.States = after.States })
	for _, check := range changed {
		l.group.engine.HearState(before.State(check), after.State(check))
	}
}

// takeStanding stores the peer's windows and notes under its name, whatever they say of their own.
func (l *link) takeStanding(standing *Standing) error {
	const mostRecords = 20_000
	overlay := store.Overlay{Windows: standing.Windows, Notes: standing.Notes, JobNotes: standing.JobNotes, Steps: standing.Steps}
	if len(overlay.Windows)+len(overlay.Notes)+len(overlay.JobNotes)+len(overlay.Steps)+len(standing.Jobs) > mostRecords {
		return fmt.Errorf("it has more than %d windows, notes and jobs", mostRecords)
	}
	if err := store.CheckOverlay(overlay, l.Name); err != nil {
		return err
	}
	if err := l.group.store.AddFromPeer(overlay); err != nil { // the store reports its own troubles, and the next change brings all again
		l.group.log.Warn("a peer's windows and notes could not all be stored", "peer", l.Name, "error", err)
	}
	standing.Windows, standing.Notes, standing.JobNotes, standing.Steps = nil, nil, nil, nil
	differences := standing.differencesFrom(l.group.config.Load())
	for i, text := range differences {
		differences[i] = plaintext.Line(text, 300)
	}
	before := l.status()
	l.change(func(status *Status) {
		status.Standing = standing
		status.Differences = differences
	})
	if differences != nil && !slices.Equal(differences, before.Differences) {
		l.group.log.Warn("a peer differs from this prober", "peer", l.Name, "how", strings.Join(differences, "; "))
	}
	l.saveMemory()
	l.group.Listener.HearNews()
	return nil
}

package peer

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

const (
	// LongestWait is the most that a request is held for news.
	LongestWait = 10 * time.Second
	// feedBytes is about the most that each part of a feed holds.
	feedBytes = 1 << 20
	// longestRound is how much earlier a verdict may be dated than it was recorded.
	longestRound = 2 * time.Hour
)

// cursor is how far a peer has got. New results come from memory at once, while those that it has missed come from the store.
type cursor struct {
	// Next is a number of the recent results of Epoch. At is when the peer last had them all.
	Epoch string    `json:"epoch"`
	Next  int64     `json:"next"`
	At    time.Time `json:"at"`
	// Missed is empty if nothing is. In its first hour, the checks before Check have been sent, and that one up to After.
	Missed results.Period `json:"missed,omitzero"`
	Check  string         `json:"check,omitempty"`
	After  time.Time      `json:"after,omitzero"`
}

// parseCursor gives the zero cursor, which asks for everything, for text that is none.
func parseCursor(text string) (parsed cursor) {
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(decoded, &parsed) != nil {
		return cursor{}
	}
	return parsed
}

func (c cursor) String() string {
	text, _ := json.Marshal(c) // it holds only text and numbers
	return base64.RawURLEncoding.EncodeToString(text)
}

// Request is what a peer asks for. The marks are those of the last Feed that it had.
type Request struct {
	Cursor, Mark, AlertsMark string
	Wait                     time.Duration
}

// Serve answers at once if there is news, and otherwise once there is some or the wait is over.
func (g *Group) Serve(ctx context.Context, request Request) (Feed, error) {
	began := time.Now()
	g.recent.begin()
	plan := g.plan.Load()
	place := parseCursor(request.Cursor)
	news, hasNews := g.recent.watch(place.Next)
	standing := g.standing(plan)
	isCurrent := place.Epoch == g.recent.epoch && place.Missed.Length() == 0
	if isCurrent && !hasNews && standing.mark() == request.Mark && g.alerts.Load().mark == request.AlertsMark {
		select {
		case <-news:
			standing = g.standing(plan)
		case <-time.After(min(request.Wait, LongestWait)):
		case <-ctx.Done():
			return Feed{}, ctx.Err()
		}
	}

	feed := Feed{Protocol: protocol, Vantage: plan.Config.Vantage, Mark: standing.mark(), AlertsMark: g.alerts.Load().mark}
	if feed.Mark != request.Mark {
		feed.Standing = standing
	}
	fresh, hasSkipped := g.takeRecent(&place)
	if len(fresh) > 0 || place.Missed.Length() > 0 {
		_ = g.store.Flush() // so that a peer has nothing which a crash could take from us; while the disk fails, it is told all the same
	}
	missed, err := g.takeMissed(plan, &place)
	if err != nil {
		g.log.Warn("a peer cannot be sent the results that it has missed", "error", err)
	}
	feed.Results = slices.Concat(missed, fresh)
	feed.Rounds = g.roundsOf(plan, fresh, hasSkipped)
	feed.Cursor = place.String()
	feed.IsBehind = place.Missed.Length() > 0 && err == nil
	feed.Now = time.Now().UTC()
	feed.Held = time.Since(began)
	return feed, nil
}

// sizeOf is a rough length of a result's JSON.
func sizeOf(result results.Result) int {
	size := 400 + len(result.Message) + 60*(len(result.Notes)+len(result.Values)) + 600*len(result.GPUs)
	for _, trouble := range result.Troubles {
		size += 200 + len(trouble.Message) + 20*len(trouble.Targets)
	}
	return size
}

// takeRecent moves the cursor on. If the peer has missed some results, it leaves all up to now to takeMissed.
func (g *Group) takeRecent(place *cursor) (fresh []results.Result, hasSkipped bool) {
	now := time.Now().UTC()
	if place.Epoch != g.recent.epoch {
		place.Next = -1
	}
	waiting, start, isWhole := g.recent.from(place.Next)
	if !isWhole {
		from := results.Earlier(place.At, now).Add(-longestRound)
		if place.Missed.Length() > 0 {
			from = results.Earlier(from, place.Missed.From)
		}
		_ = g.store.Flush() // so that the oldest is there to be found
		from = results.Later(from, cmp.Or(g.store.FirstResult(g.plan.Load().Config.Vantage), now))
		*place = cursor{Epoch: g.recent.epoch, Next: start, At: now, Missed: results.Period{From: from, To: now.Add(time.Second)}}
		return nil, true
	}
	count := 0
	for size := 0; count < len(waiting) && size < feedBytes; count++ {
		size += sizeOf(waiting[count])
	}
	place.Next += int64(count)
	if count == len(waiting) {
		place.At = now
	} else {
		g.recent.hurry()
	}
	return waiting[:count], false
}

// takeMissed reads an hour of one check at a time, for about a second.
func (g *Group) takeMissed(plan *probes.Plan, place *cursor) (missed []results.Result, _ error) {
	began := time.Now()
	checks := slices.Sorted(slices.Values(plan.CheckNames()))
	size := 0
	for place.Missed.Length() > 0 && size < feedBytes && time.Since(began) < time.Second {
		hour := results.Period{From: place.Missed.From, To: place.Missed.From.Add(time.Hour)}.Within(place.Missed)
		at, _ := slices.BinarySearch(checks, place.Check)
		if at == len(checks) {
			*place = cursor{Epoch: place.Epoch, Next: place.Next, At: place.At, Missed: results.Period{From: hour.To, To: place.Missed.To}}
			continue
		}
		hour.From = results.Later(hour.From, place.After)
		var cutAt, last time.Time
		err := g.store.Scan(checks[at], plan.Config.Vantage, hour, func(result results.Result) {
			switch {
			case !isFed(result) || !cutAt.IsZero():
			case size >= feedBytes && result.Start.After(last):
				cutAt = result.Start
			default:
				missed = append(missed, result)
				size += sizeOf(result)
				last = result.Start
			}
		})
		if err != nil {
			return missed, err
		}
		place.Check, place.After = checks[at], cutAt
		if cutAt.IsZero() {
			place.Check += "\x00" // the least name that comes after it
		}
	}
	return missed, nil
}

// roundsOf gives the rounds behind some verdicts, or of all checks. A round keeps only some of its targets, and those with a fault first.
func (g *Group) roundsOf(plan *probes.Plan, fresh []results.Result, ofAll bool) (rounds [][]results.Result) {
	const mostTargets = 200
	isFresh := map[string]bool{}
	for _, result := range fresh {
		isFresh[result.Check] = true
	}
	size := 0
	for _, check := range plan.Checks {
		if !ofAll && !isFresh[check.Name] {
			continue
		}
		state := g.engine.OwnState(check.Name)
		needsTargets := len(state.Targets) > 0 && (check.IsForOneProber() || state.Verdict.Status != results.Pass)
		if state.Verdict.Start.IsZero() || (!needsTargets && !ofAll) || size > 2*feedBytes {
			continue
		}
		var round []results.Result
		for _, wantsPasses := range []bool{false, true} {
			for _, target := range state.Targets {
				if needsTargets && (target.Status == results.Pass) == wantsPasses && len(round) < mostTargets && size < feedBytes {
					round = append(round, target)
					size += sizeOf(target)
				}
			}
		}
		size += sizeOf(state.Verdict)
		rounds = append(rounds, append(round, state.Verdict))
	}
	return rounds
}

// configOf is the part of a Standing that only a reload changes.
func configOf(plan *probes.Plan) Standing {
	rules, _ := json.Marshal(plan.Config.Rules) // they hold only text and numbers
	standing := Standing{Version: version.String(), Vantages: plan.Config.Vantages(), Rules: digestOf(rules)}
	for _, receiver := range plan.Config.Outputs.Receivers {
		standing.Receivers = append(standing.Receivers, receiver.String())
	}
	slices.Sort(standing.Receivers)
	for _, check := range plan.Checks {
		standing.Checks = append(standing.Checks, results.Entry[string]{Name: check.Name, Value: digestOfCheck(check)})
	}
	return standing
}

// standing has what was declared and noted on this prober, and none of what its peers or an import have brought.
func (g *Group) standing(plan *probes.Plan) *Standing {
	vantage := plan.Config.Vantage
	standing := *g.config.Load()
	standing.Unable = g.engine.Unable()
	journal, _ := g.store.Jobs() // a prober that cannot read its journal submits nothing
	for _, job := range journal {
		if job.Origin == results.Scheduled {
			listed := Job{Token: job.Token, Cluster: job.Cluster, Check: job.Check, IsDirect: job.Endpoint == "", IsDone: job.Done}
			standing.Jobs = append(standing.Jobs, listed)
		}
	}
	overlay, _ := g.store.Overlay() // if it cannot be read, the last one stands
	for _, window := range overlay.WindowsOf(vantage) {
		window.Vantage = vantage
		standing.Windows = append(standing.Windows, window)
	}
	standing.Notes = slices.DeleteFunc(slices.Clone(overlay.Notes), func(note health.Note) bool { return note.Vantage != vantage })
	standing.JobNotes = slices.DeleteFunc(slices.Clone(overlay.JobNotes), func(note userjobs.Note) bool { return note.Vantage != vantage })
	standing.Steps = slices.DeleteFunc(slices.Clone(overlay.Steps), func(step store.ClockStep) bool { return step.Vantage != vantage })
	return &standing
}

// digestOfCheck leaves out its cluster, to which each prober may have its own way and its own key.
func digestOfCheck(check *probes.Check) string { return check.Section.PortableDigest()[:8] }

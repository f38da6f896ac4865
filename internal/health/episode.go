package health

import (
	"maps"
	"slices"
	"time"

	"hpcanary/results"
)

// Episode is results of one target in a row that did not pass, all with the same status and reason.
type Episode struct {
	// Result is the first of them, and Last is the start of the last.
	results.Result
	Count int
	Last  time.Time
	// Until is when the last of them ceased to hold, or will.
	Until time.Time
	// HasEnded means that a later result said something else, that the target left service, or that the check then fell silent for a day.
	HasEnded bool
	// IsFirstSeen means that its target has no earlier result among those added, so it may have begun sooner.
	IsFirstSeen bool

	// repeatsTarget marks an episode of the verdict that only gives a target's reason again.
	repeatsTarget bool
	// lacksTargets marks an episode of the verdict whose latest run did not say which targets were at fault.
	lacksTargets bool
}

// Episodes gathers the episodes of one check, from results and runs that come oldest first. The zero value is ready for use.
type Episodes struct {
	all []*Episode
	// ongoing holds, by target, the episode that its next result may extend.
	ongoing map[string]*Episode
	isSeen  map[string]bool
	// until is when the last of all results expires.
	until time.Time
}

// Add takes one result.
func (e *Episodes) Add(result results.Result) {
	e.add(Episode{Result: result, Count: 1, Last: result.Start, Until: result.ValidUntil})
	for _, trouble := range result.Troubles {
		if trouble.Sighting == results.Left {
			for _, target := range trouble.Targets {
				e.end(target, result.Start)
			}
		}
	}
}

// AddRun takes the part of a run that lies in the period, in the place of results that cannot be read.
func (e *Episodes) AddRun(run Run, period results.Period) {
	whole := results.Period{From: run.From, To: run.Last}
	part := whole.Within(period)
	count := run.Count
	if part.Length() < whole.Length() { // the verdict at the cut is another part's
		count = max(shareOfVerdicts(run, part.Length())-1, 1)
	}
	partOf := func(target string, finding results.Finding) Episode {
		first := results.Result{Target: target, Finding: finding, Start: part.From}
		return Episode{Result: first, Count: count, Last: part.To, Until: results.Earlier(run.Until, period.To)}
	}
	stands := map[string]bool{"": true}
	for _, trouble := range run.Troubles {
		for _, target := range trouble.Targets {
			stands[target] = trouble.Sighting != results.Left
			if isSighted(trouble) {
				e.add(partOf(target, trouble.Finding))
			}
		}
	}
	for target := range e.ongoing {
		if run.Status.Up() && !stands[target] {
			e.end(target, part.From)
		}
	}
	verdict := partOf("", run.Finding)
	verdict.lacksTargets = len(run.Troubles) == 0
	e.add(verdict)
}

// add takes results of one target that are all alike.
func (e *Episodes) add(next Episode) {
	if e.ongoing == nil {
		e.ongoing = map[string]*Episode{}
		e.isSeen = map[string]bool{}
	}
	if next.Start.Sub(e.until) > longestBlindness {
		for target := range e.ongoing {
			e.end(target, next.Start)
		}
	}
	e.until = results.Later(e.until, results.Later(next.Last, next.Until))

	current := e.ongoing[next.Target]
	if current != nil && current.Status == next.Status && current.Reason == next.Reason {
		current.Count += next.Count
		current.Last = next.Last
		current.Until = next.Until
		current.lacksTargets = next.lacksTargets
	} else {
		e.end(next.Target, next.Start)
		if next.Status != results.Pass {
			e.begin(next)
		}
	}
	e.isSeen[next.Target] = true
}

func (e *Episodes) end(target string, at time.Time) {
	if episode := e.ongoing[target]; episode != nil {
		episode.Until = results.Earlier(episode.Until, at)
		episode.HasEnded = true
		delete(e.ongoing, target)
	}
}

func (e *Episodes) begin(episode Episode) {
	target := episode.Target
	episode.Result = Clean(episode.Result)
	episode.IsFirstSeen = !e.isSeen[target]
	verdict := e.ongoing[""]
	if target == "" {
		hasSameReason := func(other *Episode) bool { return other.Reason == episode.Reason }
		episode.repeatsTarget = slices.ContainsFunc(slices.Collect(maps.Values(e.ongoing)), hasSameReason)
	} else if verdict != nil && verdict.Reason == episode.Reason {
		if verdict.lacksTargets { // this is the target that those runs did not name
			episode.Start = verdict.Start
			episode.Count += verdict.Count
		}
		verdict.repeatsTarget = true
	}
	e.ongoing[target] = &episode
	e.all = append(e.all, &episode)
}

// List returns the episodes in the order in which they were met. It leaves out those of the verdict that only repeat a target's reason.
func (e *Episodes) List() []*Episode {
	return slices.DeleteFunc(slices.Clone(e.all), func(episode *Episode) bool { return episode.repeatsTarget })
}

// Spells returns the times in which a check did not pass, each from just after the verdict before it to just after the one that ended it.
// They hold all the results of its episodes. A busy queue counts as a pass. The runs must be InOrder, and the spells are a Union.
func Spells(runs []Run) []results.Period {
	var spells []results.Period
	for i, run := range runs {
		if Urgency(run.Finding) == results.Pass {
			continue
		}
		spell := results.Period{From: results.AllTime().From, To: results.AllTime().To}
		if i > 0 {
			spell.From = runs[i-1].Last
		}
		if i+1 < len(runs) {
			spell.To = runs[i+1].From.Add(time.Millisecond)
		}
		spells = append(spells, spell)
	}
	return results.Union(spells)
}

// Since returns when a check began to have that status, or a worse one, without a break. It is zero if its last run has another.
// Like an outage, a fault is not broken by unknown time, unless that lasts for over a day. The runs must be InOrder.
func Since(runs []Run, status results.Status) (since time.Time) {
	if Urgency(lastOf(runs).Finding) != status {
		return since
	}
	for _, run := range slices.Backward(runs) {
		isLongBefore := !since.IsZero() && since.Sub(run.Until) > longestBlindness
		urgency := Urgency(run.Finding)
		switch {
		case isLongBefore:
			return since
		case urgency == status, status == results.Warn && urgency == results.Fail:
			since = run.From
		case urgency != results.Unknown:
			return since
		}
	}
	return since
}

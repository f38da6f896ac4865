package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// hindsight is how far before and after an incident its like is looked for.
const hindsight = 31 * 24 * time.Hour

// Dossier is all that is known of an incident.
type Dossier struct {
	health.Incident
	Down Millis `json:"down_seconds"`
	// Failed and Passed are targets: those that failed in it at all, and those that only passed. Pruned means that they are not known.
	Failed []string `json:"failed_targets"`
	Passed []string `json:"passed_targets"`
	Pruned bool     `json:"pruned"`
	// FailedNodes are those of Failed that are neither links nor storage targets.
	FailedNodes []string `json:"-"`
	// Error is the first failure, as it was recorded.
	Error string `json:"error"`
	// Working are the checks that stayed up, and Failing those that did not, and do not need this one.
	Working []string    `json:"working"`
	Failing []Bystander `json:"also_failing"`
	Clues   []Clue      `json:"in_common"`
	// Command repeats it. The caller knows how.
	Command string `json:"command"`
}

// Bystander is another check that failed during an incident.
type Bystander struct {
	Check  string         `json:"check"`
	Reason results.Reason `json:"reason"`
	Since  time.Time      `json:"since"`
	// Degraded means that it is up, and has met the incident's fault on some of its targets.
	Degraded bool `json:"degraded,omitempty"`
}

func (b *History) openDossier(incident health.Incident) Dossier {
	lasted := incident.Period()
	if lasted.Holds(b.Now) {
		lasted.To = b.Now
	}
	d := Dossier{Incident: incident, Error: incident.Message, Pruned: true, Working: []string{}, Failing: []Bystander{}, Clues: []Clue{}}
	if incident.Severity == health.Down {
		d.Down = Millis(health.NewTimeline(b.Record.Runs[incident.Check], b.Scheduled(incident.Check), lasted).Tally(lasted)[health.TimeDown])
	}
	b.addBystanders(&d, lasted)
	return d
}

// Brief is a dossier from the check's latest round alone, which reads nothing and has no clues.
func (b *History) Brief(incident health.Incident, latest health.State) Dossier {
	d := b.openDossier(incident)
	failed := map[string]bool{}
	if d.isIn(latest.Verdict) {
		d.takeRound(latest.Targets, latest.Verdict, failed)
	}
	d.sortTargets(failed)
	return d
}

// isIn reports whether a round's verdict shows this incident's fault, and not another of the same time.
func (d *Dossier) isIn(verdict results.Result) bool {
	if d.Severity == health.Degraded {
		return verdict.Status.Up()
	}
	cause := health.State{Verdict: verdict}.Cause()
	return verdict.Status == results.Fail && (cause == d.Cause || cause == results.Cause{})
}

// isAtFault is true, in a degraded incident, only of its own targets.
func (d *Dossier) isAtFault(target results.Result) bool {
	if d.Severity == health.Degraded {
		_, isOwn := slices.BinarySearch(d.Targets, target.Target)
		return isOwn && target.IsFault()
	}
	return target.Status == results.Fail
}

// sortTargets adds those that the incident itself names.
func (d *Dossier) sortTargets(failed map[string]bool) {
	for _, target := range d.Targets {
		failed[target] = true
		d.Pruned = d.Pruned && d.Severity == health.Down
	}
	targets := slices.Sorted(maps.Keys(failed))
	d.Failed = append([]string{}, slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return !failed[target] })...)
	d.Passed = append([]string{}, slices.DeleteFunc(targets, func(target string) bool { return failed[target] })...)
}

// Dossier reads the raw results around the incident. GroupOf may be nil.
func (b *History) Dossier(incident health.Incident, groupOf func(node string) string) (Dossier, error) {
	d := b.openDossier(incident)
	around := results.Period{From: incident.FirstBad.Add(-hindsight), To: incident.FirstBad.Add(hindsight)}
	history := clueHistory{Reason: incident.Reason, Zone: b.Rules.Zone(), GroupOf: groupOf}
	var round []results.Result
	failed := map[string]bool{}
	err := b.Store.Scan(incident.Check, b.Vantage, around, func(result results.Result) {
		if result.Status != results.Pass || len(result.Notes) > 0 {
			result = health.Clean(result)
		}
		history.Add(result)
		if !result.IsVerdict() {
			round = append(round, result)
			return
		}
		if d.isIn(result) && incident.Period().Holds(result.Start) {
			d.takeRound(round, result, failed)
		}
		round = round[:0]
	})
	d.sortTargets(failed)
	coincidences, otherErr := b.coincidences(incident, around)
	d.Clues = append([]Clue{}, slices.Concat(history.Clues(incident.Period()), coincidences)...)
	return d, cmp.Or(err, otherErr)
}

func (d *Dossier) takeRound(targets []results.Result, verdict results.Result, failed map[string]bool) {
	for _, target := range targets {
		target = health.Clean(target)
		isAtFault := d.isAtFault(target)
		if isAtFault && d.Pruned {
			d.Error = health.Naming(target)
			d.Pruned = false
		}
		if isAtFault && !failed[target.Target] && results.ScopeOf(target) == results.ScopeNode {
			d.FailedNodes = append(d.FailedNodes, target.Target)
		}
		if isAtFault || target.Status.Up() {
			failed[target.Target] = failed[target.Target] || isAtFault
		}
	}
	if node, ran := verdict.Notes.Get(results.NoteNode); ran && verdict.Status == results.Fail && len(targets) == 0 && !failed[node] {
		failed[node] = true
		d.FailedNodes = append(d.FailedNodes, node)
	}
	d.Pruned = false
}

// addBystanders goes by how the other checks stand now, unless the incident is over.
func (b *History) addBystanders(d *Dossier, lasted results.Period) {
	for _, check := range b.Checks {
		runs := b.accounts[check].Runs
		during := health.During(runs, lasted)
		if d.Touches(check) || len(during) == 0 {
			continue
		}
		if last := len(during) - 1; d.Standing != health.Closed && during[last].Status.Up() {
			during = during[last:]
		}
		failed := slices.IndexFunc(during, func(run health.Run) bool { return run.Status == results.Fail })
		met := slices.IndexFunc(during, func(run health.Run) bool { return run.HasFaultIn(d.Cause) })
		// A pass from before the incident proves nothing.
		hasWorked := slices.ContainsFunc(during, func(run health.Run) bool { return run.Status.Up() && !run.Last.Before(lasted.From) })
		switch {
		case failed >= 0:
			outages := health.Outages(runs)
			at := slices.IndexFunc(outages, func(outage health.Outage) bool { return !outage.LastBad.Before(during[failed].From) })
			d.Failing = append(d.Failing, Bystander{Check: check, Reason: outages[at].Reason, Since: outages[at].FirstBad})
		case met >= 0:
			d.Failing = append(d.Failing, Bystander{Check: check, Reason: during[met].Reason, Since: during[met].From, Degraded: true})
		case hasWorked:
			d.Working = append(d.Working, check)
		}
	}
}

// coincidences reads another check's raw results for the whole period only if it slowed at the right moment.
func (b *History) coincidences(incident health.Incident, around results.Period) (clues []Clue, err error) {
	onsetsOf := func(check string) []Onset {
		return Onsets(health.Outages(health.Without(health.During(b.accounts[check].Runs, around), b.Scheduled(check))))
	}
	own := onsetsOf(incident.Check)
	var failing, slowing []Neighbour
	for _, check := range b.Checks {
		if check == incident.Check {
			continue
		}
		watched := health.NewTimeline(b.accounts[check].Runs, b.Scheduled(check), around).Tally(around)
		neighbour := Neighbour{
			Check: check, Kind: CheckFailed, Onsets: onsetsOf(check), Watched: Millis(watched.Up()).Duration(),
			Reach: max(b.Rules.Of(check).Interval, b.Rules.Of(incident.Check).Interval).Duration() + 15*time.Second,
		}
		if len(neighbour.Onsets) > 0 {
			failing = append(failing, neighbour)
		}
		neighbour.Kind = CheckSlowed
		slowing = append(slowing, neighbour)
	}
	for _, neighbour := range failing {
		if found, strong := neighbour.Coincides(incident.FirstBad, own, len(failing)); strong {
			clues = append(clues, found)
		}
	}
	for _, neighbour := range slowing {
		for _, period := range []results.Period{{From: incident.FirstBad.Add(-12 * time.Hour), To: incident.FirstBad.Add(time.Hour)}, around} {
			var pace paceHistory
			err = cmp.Or(err, b.Store.Scan(neighbour.Check, b.Vantage, period, pace.Add))
			neighbour.Onsets, neighbour.Watched = pace.Spells(), pace.Watched(b.Rules.Of(neighbour.Check).Interval.Duration())
			if _, near := neighbour.Near(incident.FirstBad); !near {
				break
			}
		}
		if found, strong := neighbour.Coincides(incident.FirstBad, own, len(slowing)); strong {
			clues = append(clues, found)
		}
	}
	return clues, err
}

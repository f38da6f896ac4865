package store

import (
	"maps"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// Deriver makes verdicts for a check whose imported results are only of its targets. The function that it returns
// is given a day's results at a time, oldest first, and returns the verdicts that begin before until.
type Deriver func(check string) (next func(targets []results.Result, until time.Time) (verdicts []results.Result))

// NewDeriver returns a Deriver that judges imported targets as a round would, by each check's quorum.
func NewDeriver(quorumOf func(check string) config.Quorum) Deriver {
	return func(check string) func([]results.Result, time.Time) []results.Result {
		state := &derivation{quorum: quorumOf(check), holding: map[string]results.Result{}}
		return state.next
	}
}

// derivation follows one check's targets, and gives a verdict whenever the results that hold change.
type derivation struct {
	quorum config.Quorum
	// holding has each target's result that holds.
	holding map[string]results.Result
	// expiredFailures are the targets whose failure has expired. They hold as unknown until the next round.
	expiredFailures []string
}

// next gives a verdict for each round of the targets, and for each expiry before until.
func (d *derivation) next(targets []results.Result, until time.Time) (verdicts []results.Result) {
	for len(targets) > 0 {
		round := targets[:roundSize(targets)]
		targets = targets[len(round):]
		verdicts = d.appendExpiries(verdicts, round[0].Start)
		d.addRound(round)
		verdicts = d.appendVerdict(verdicts, round[len(round)-1].Start)
	}
	return d.appendExpiries(verdicts, until)
}

// roundSize returns how many of the targets form the first round. They start within a second, and none comes again at a later time.
func roundSize(targets []results.Result) (size int) {
	starts := map[string]time.Time{}
	for _, target := range targets {
		earlier, isKnown := starts[target.Target]
		comesAgain := isKnown && !earlier.Equal(target.Start)
		if comesAgain || target.Start.Sub(targets[0].Start) >= time.Second {
			break
		}
		starts[target.Target] = target.Start
		size++
	}
	return size
}

// addRound lets the round's results hold. Of two for the same target and start, the worse does.
func (d *derivation) addRound(round []results.Result) {
	for _, name := range d.expiredFailures {
		delete(d.holding, name)
	}
	d.expiredFailures = nil
	for _, target := range round {
		known, isKnown := d.holding[target.Target]
		isTied := isKnown && known.Start.Equal(target.Start)
		if !isTied || target.Status.WorseThan(known.Status) {
			d.holding[target.Target] = target
		}
	}
}

// appendExpiries appends a verdict for each moment before the limit at which some result expires.
// A failure that merely expires has not been mended, so its target is unknown until a new round leaves it out.
func (d *derivation) appendExpiries(verdicts []results.Result, limit time.Time) []results.Result {
	for len(d.holding) > 0 {
		expiry, _ := d.expiries()
		if !expiry.Before(limit) {
			break
		}
		for name, target := range d.holding {
			if target.Status == results.Fail && target.ValidUntil.Equal(expiry) {
				target.Finding = fault.Unknown(results.ReasonStale, "", "no result since its last failure").Finding
				_, target.ValidUntil = d.expiries()
				d.holding[name] = target
				d.expiredFailures = append(d.expiredFailures, name)
			}
		}
		verdicts = d.appendVerdict(verdicts, expiry)
	}
	return verdicts
}

// expiries returns when the first and the last of the results that hold expire.
func (d *derivation) expiries() (first, last time.Time) {
	isFirst := true
	for _, target := range d.holding {
		if isFirst || target.ValidUntil.Before(first) {
			first = target.ValidUntil
		}
		last = results.Later(last, target.ValidUntil)
		isFirst = false
	}
	return first, last
}

// appendVerdict drops the results that have expired by the moment, and appends the verdict on the rest, if any remain.
func (d *derivation) appendVerdict(verdicts []results.Result, at time.Time) []results.Result {
	maps.DeleteFunc(d.holding, func(_ string, target results.Result) bool { return !target.ValidUntil.After(at) })
	if len(d.holding) == 0 {
		return verdicts
	}
	verdict := results.Result{Start: at}
	verdict.Notes.Set(results.NoteDerived, "from its targets")
	byName := func(a, b results.Result) int { return strings.Compare(a.Target, b.Target) }
	targets := slices.SortedFunc(maps.Values(d.holding), byName)
	if machine, isCounted := d.holding[health.WholeMachine]; isCounted { // a nodes check is judged on the whole machine alone
		targets = []results.Result{machine}
		verdict.Values = machine.Values
		verdict.Units = machine.Units
	}
	verdict.Check = targets[0].Check
	verdict.Vantage = targets[0].Vantage
	verdict.Origin = targets[0].Origin
	verdict.Finding = d.judge(targets)
	for _, target := range targets {
		verdict.ValidUntil = results.Later(verdict.ValidUntil, target.ValidUntil)
		verdict.Seconds = max(verdict.Seconds, target.Seconds)
	}
	return append(verdicts, verdict)
}

// judge does not fail a check for having fewer targets than its quorum, since an import may lack some. Nor does it pass it.
func (d *derivation) judge(targets []results.Result) results.Finding {
	reachable := d.quorum
	reachable.Count = min(reachable.Count, len(targets))
	finding := health.Judge(targets, reachable)
	if finding.Status.Up() && len(targets) < d.quorum.Count {
		const message = "fewer targets have results than the quorum"
		return results.Finding{Status: results.Unknown, Reason: results.ReasonUntested, Message: message}
	}
	return finding
}

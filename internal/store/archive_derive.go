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

// NewDeriver judges imported targets as a round would, by each check's quorum.
func NewDeriver(quorumOf func(check string) config.Quorum) Deriver {
	return func(check string) func([]results.Result, time.Time) []results.Result {
		return (&derivation{quorum: quorumOf(check), holding: map[string]results.Result{}}).next
	}
}

// derivation gives a verdict whenever the results that hold change.
type derivation struct {
	quorum  config.Quorum
	holding map[string]results.Result
	// silent are the targets that are held as unknown.
	silent []string
}

// next takes results by their starts, and also gives the verdicts that expiries bring before the time.
func (d *derivation) next(targets []results.Result, until time.Time) (verdicts []results.Result) {
	for len(targets) > 0 {
		size := roundSize(targets)
		start := targets[size-1].Start
		verdicts = d.expire(verdicts, targets[0].Start)
		for _, name := range d.silent {
			delete(d.holding, name)
		}
		d.silent = nil
		for _, target := range targets[:size] {
			if known, tied := d.holding[target.Target]; !tied || !known.Start.Equal(target.Start) || target.Status.WorseThan(known.Status) {
				d.holding[target.Target] = target
			}
		}
		verdicts = d.judge(verdicts, start)
		targets = targets[size:]
	}
	return d.expire(verdicts, until)
}

// roundSize takes targets that start within a moment of each other as one round.
func roundSize(targets []results.Result) (size int) {
	const moment = time.Second
	seen := map[string]time.Time{}
	for _, target := range targets {
		if earlier, repeats := seen[target.Target]; (repeats && !earlier.Equal(target.Start)) || target.Start.Sub(targets[0].Start) >= moment {
			break
		}
		seen[target.Target] = target.Start
		size++
	}
	return size
}

func (d *derivation) expire(verdicts []results.Result, before time.Time) []results.Result {
	for len(d.holding) > 0 {
		first := slices.MinFunc(slices.Collect(maps.Values(d.holding)), func(a, b results.Result) int { return a.ValidUntil.Compare(b.ValidUntil) })
		if !first.ValidUntil.Before(before) {
			break
		}
		for name, target := range d.holding { // a failure that falls silent is not mended until a new round leaves it out
			if target.ValidUntil.Equal(first.ValidUntil) && target.Status == results.Fail {
				target.Finding = fault.Unknown(results.ReasonStale, "", "no result since its last failure").Finding
				target.ValidUntil = d.lastExpiry()
				d.holding[name], d.silent = target, append(d.silent, name)
			}
		}
		verdicts = d.judge(verdicts, first.ValidUntil)
	}
	return verdicts
}

func (d *derivation) lastExpiry() (last time.Time) {
	for _, target := range d.holding {
		last = results.Later(last, target.ValidUntil)
	}
	return last
}

func (d *derivation) judge(verdicts []results.Result, at time.Time) []results.Result {
	maps.DeleteFunc(d.holding, func(_ string, target results.Result) bool { return !target.ValidUntil.After(at) })
	targets := slices.SortedFunc(maps.Values(d.holding), func(a, b results.Result) int { return strings.Compare(a.Target, b.Target) })
	if len(targets) == 0 {
		return verdicts
	}
	if whole, counted := d.holding[health.Everything]; counted {
		targets = []results.Result{whole}
	}
	quorum := d.quorum
	quorum.Count = min(quorum.Count, len(targets))
	verdict := results.Result{
		Check: targets[0].Check, Vantage: targets[0].Vantage, Origin: targets[0].Origin, Start: at, Finding: health.Judge(targets, quorum),
		Notes: results.Notes{{Name: results.NoteDerived, Value: "from its targets"}},
	}
	if len(targets) < d.quorum.Count && verdict.Status.Up() {
		verdict.Finding = results.Finding{Status: results.Unknown, Reason: results.ReasonUntested, Message: "fewer targets have results than the quorum"}
	}
	for _, target := range targets {
		verdict.ValidUntil, verdict.Seconds = results.Later(verdict.ValidUntil, target.ValidUntil), max(verdict.Seconds, target.Seconds)
		if target.Target == health.Everything {
			verdict.Values = target.Values
			verdict.Units = target.Units
		}
	}
	return append(verdicts, verdict)
}

package report

import (
	"cmp"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// spell is a fault of one record. For that of a pair or a set, target is the pair or the set, and record is one of its nodes.
type spell struct {
	record, target string
	kind           EventKind
	reason         results.Reason
}

// knownNodes is what a check's raw results say of its targets' names.
type knownNodes struct {
	// isNode says whether a name is known to be a compute node's.
	isNode func(name string) bool
	// ofSet has the nodes of each set, some of which its name may lack.
	ofSet map[string][]string
}

// spellsOf lists the records that a trouble bears on.
func spellsOf(trouble results.Trouble, kind TargetKind, known knownNodes) (spells []spell) {
	for _, target := range trouble.Targets {
		if !trouble.IsFault() || target == health.WholeMachine {
			continue
		}
		records := known.recordsOf(target, kind)
		event := WarningEvent
		if trouble.Status == results.Fail && len(records) > 1 {
			event = SharedEvent
		} else if trouble.Status == results.Fail {
			event = FailureEvent
		}
		for _, record := range records {
			spells = append(spells, spell{record: record, target: target, kind: event, reason: trouble.Reason})
		}
	}
	return spells
}

// recordsOf gives the nodes of a pair or a set, none for a link between groups, and otherwise the target itself.
func (k knownNodes) recordsOf(target string, kind TargetKind) []string {
	named := health.NamedIn(target)
	_, otherEnd := results.LinkEnds(target)
	switch {
	case k.ofSet[target] != nil:
		return k.ofSet[target]
	case otherEnd != "" && !slices.ContainsFunc(named, k.isNode):
		return nil
	case otherEnd != "" || kind == ComputeNode:
		return named
	}
	return []string{target}
}

// addFaults adds an event for each spell of a target's fault that reaches into the period, from its true start.
func (h *History) addFaults(check string, known knownNodes, pastOf func(name string) *targetPast) {
	kind := h.kindOfTargets(check)
	open := map[spell]TargetEvent{}
	end := func(key spell) {
		if event := open[key]; event.To.After(h.period.From) {
			event.To = results.Earlier(event.To, results.Later(h.untilNow(h.period).To, event.From))
			past := pastOf(key.record)
			past.History = append(past.History, event)
		}
		delete(open, key)
	}
	for _, run := range health.During(h.Record.Runs[check], results.Period{From: results.AllTime().From, To: h.period.To}) {
		for _, trouble := range run.Troubles {
			for _, key := range spellsOf(trouble, kind, known) {
				if event, isOpen := open[key]; isOpen && event.To.Before(run.From) {
					end(key)
				}
				first := TargetEvent{Kind: key.kind, Period: results.Period{From: run.From}, Check: check, Reason: string(key.reason)}
				if key.target != key.record {
					first.SharedBy = key.target
				}
				if len(trouble.Targets) == 1 { // the words of several are about the first
					first.Message = trouble.Message
				}
				event := cmp.Or(open[key], first)
				event.To = run.Until
				open[key] = event
				if key.kind != WarningEvent && trouble.Sighting == results.Seen {
					if count := run.CountIn(h.period); count > 0 {
						pastOf(key.record).FailedChecks += count
					}
				}
			}
		}
	}
	for key := range open {
		end(key)
	}
}

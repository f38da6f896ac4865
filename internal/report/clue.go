package report

import (
	"hpcanary/results"
)

// ClueKind is one of these constants, or the name of a note such as group or kernel.
type ClueKind string

const (
	sameNodes ClueKind = "nodes"
	timeOfDay ClueKind = "time_of_day"
	// CheckFailed and CheckSlowed are about another check's trouble at the same moment.
	CheckFailed ClueKind = "check_failed"
	CheckSlowed ClueKind = "check_slowed"
)

// Clue is something that failures have in common. One is given only where chance is a poor explanation.
type Clue struct {
	Kind ClueKind `json:"kind"`
	// Subject is the nodes, the time of day, the other check or the note's value.
	Subject string `json:"subject"`
	Text    string `json:"text"`
	// Chance bounds how often random failures would show it.
	Chance float64 `json:"chance"`
}

// clues finds what the failures of an incident have in common with each other, and with those like them before and after.
func (h *failureHistory) clues(incident results.Period) (clues []Clue) {
	focus := h.focusOf(incident)
	if focus == nil {
		return nil
	}
	nodesClue, alike := h.sameSet(focus)
	if alike == nil {
		nodesClue, alike = h.sameNode(focus)
	}
	timeClue, hasTime := h.sameTimeOfDay(focus, h.events, mostChance)
	if alike != nil {
		clues = append(clues, nodesClue)
		// These events may meet a looser bound: they were not chosen by their times, and there is seldom a set to ask this of.
		if ofAlike, isFound := h.sameTimeOfDay(focus, alike, 10*mostChance); isFound {
			timeClue = ofAlike
			hasTime = true
		}
	}
	if hasTime {
		clues = append(clues, timeClue)
	}
	for fact := range factNames {
		if shared, isFound := h.sharedFact(focus, fact); isFound {
			clues = append(clues, shared)
		}
	}
	return clues
}

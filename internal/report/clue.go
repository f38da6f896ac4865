package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// ClueKind is one of these, or the name of a note such as group or kernel.
type ClueKind string

// The last two are about another check.
const (
	sameNodes   ClueKind = "nodes"
	timeOfDay   ClueKind = "time_of_day"
	CheckFailed ClueKind = "check_failed"
	CheckSlowed ClueKind = "check_slowed"
)

// Clue is something that failures have in common.
type Clue struct {
	Kind ClueKind `json:"kind"`
	// Subject is the nodes, the time of day, the other check or the note's value.
	Subject string `json:"subject"`
	Text    string `json:"text"`
	// Chance bounds how often random failures would show it.
	Chance float64 `json:"chance"`
}

// Clues are about the failures that the incident had, and those like them before and after.
func (h *clueHistory) Clues(incident results.Period) (clues []Clue) {
	focus := h.focusOf(incident)
	if focus == nil {
		return nil
	}
	same, alike := h.sameSet(focus)
	if alike == nil {
		same, alike = h.sameNode(focus)
	}
	hour, found := h.sameHour(focus, h.events, strong)
	if alike != nil {
		clues = append(clues, same)
		// These events were not chosen by their times, and there is seldom a set to ask this of.
		if ofAlike, foundThere := h.sameHour(focus, alike, 10*strong); foundThere {
			hour, found = ofAlike, true
		}
	}
	if found {
		clues = append(clues, hour)
	}
	for fact := range factNames {
		if shared, found := h.sharedFact(focus, fact); found {
			clues = append(clues, shared)
		}
	}
	return clues
}

func (h *clueHistory) others(focus *event) []*event {
	return slices.DeleteFunc(slices.Clone(h.events), func(other *event) bool { return other == focus })
}

// sameSet looks for events in which much the same nodes failed, while the others passed.
func (h *clueHistory) sameSet(focus *event) (Clue, []*event) {
	own := hostlist.SetOf(failedIn(focus.witness))
	alike := []*event{focus}
	counts := map[string]int{}
	var chances []float64
	for _, other := range h.others(focus) {
		var marked int
		var common []string
		for _, sample := range other.witness {
			if own[sample.node] {
				marked++
				if sample.failed {
					common = append(common, sample.node)
				}
			}
		}
		if drawn := len(failedIn(other.witness)); len(common) >= 2 && 5*len(common) >= 3*(marked+drawn-len(common)) {
			alike = append(alike, other)
			chances = append(chances, drawsAtLeast(len(common), drawn, marked, len(other.witness)))
			for _, node := range common {
				counts[node]++
			}
		}
	}
	slices.Sort(chances)
	chance := math.Inf(1)
	for i, each := range chances {
		chance = min(chance, math.Exp(logChoose(len(h.events)-1, i+1))*math.Pow(each, float64(i+1))*float64(len(chances)*len(h.events)))
	}
	maps.DeleteFunc(counts, func(_ string, count int) bool { return 2*count <= len(chances) })
	if chance > strong || len(counts) == 0 {
		return Clue{}, nil
	}
	nodes := hostlist.Fold(slices.Collect(maps.Keys(counts)))
	return Clue{sameNodes, nodes, fmt.Sprintf("The same %d nodes, %s, failed %d times while others passed.", len(counts), nodes, len(alike)), chance}, alike
}

// sameNode looks for one that fails far more than its share of the tests would have it.
func (h *clueHistory) sameNode(focus *event) (best Clue, alike []*event) {
	const most = 16
	others := h.others(focus)
	for _, node := range slices.Sorted(maps.Keys(focus.nodes)) {
		with := slices.DeleteFunc(slices.Clone(others), func(other *event) bool { _, has := other.nodes[node]; return !has })
		if node == "" || len(with) < 2 || len(focus.nodes) > most {
			continue
		}
		expected := 0.0
		for _, other := range others {
			expected += min(1, float64(len(other.nodes))*h.share(other, func(name string, _ facts) bool { return name == node }))
		}
		chance := atLeast(len(with), len(others), expected/float64(len(others))) * float64(len(focus.nodes)*len(h.events))
		if chance <= strong && (alike == nil || chance < best.Chance) {
			alike = append([]*event{focus}, with...)
			best = Clue{sameNodes, node, fmt.Sprintf("The same node, %s, was in %d of the %d times that this check failed so.", node, len(alike), len(h.events)), chance}
		}
	}
	return best, alike
}

// sameHour weighs each time of day by how often the check runs then.
func (h *clueHistory) sameHour(focus *event, events []*event, threshold float64) (best Clue, found bool) {
	const minutes = len(h.roundsAt)
	reaches := []int{3, 15, 45}
	own := h.minuteOf(focus.onset)
	offset := func(minute int) int { return (minute-own+minutes+minutes/2)%minutes - minutes/2 }
	for _, reach := range reaches {
		isNear := func(minute int) bool { return max(offset(minute), -offset(minute)) <= reach }
		near, all := 0, 0
		for minute, rounds := range h.roundsAt {
			all += rounds
			if isNear(minute) {
				near += rounds
			}
		}
		hits := slices.DeleteFunc(slices.Clone(events), func(other *event) bool { return !isNear(h.minuteOf(other.onset)) })
		days := h.daysOf(hits, own)
		chance := atLeast(len(days)-1, len(events)-1, float64(near)/float64(all)) * float64(len(reaches)*len(events))
		if len(days) < 3 || chance > threshold || (found && chance >= best.Chance) {
			continue
		}
		onset := own + median(hits, func(hit *event) int { return offset(h.minuteOf(hit.onset)) })
		length := median(hits, func(hit *event) int { return int(hit.end.Sub(hit.onset).Round(time.Minute).Minutes()) })
		clock := func(minute int) string {
			return fmt.Sprintf("%02d:%02d", (minute+minutes)%minutes/60, (minute+minutes)%60)
		}
		when := "At about " + clock(onset)
		if length > 0 && length < minutes/2 {
			when = "From " + clock(onset) + " to " + clock(onset+length)
		}
		best = Clue{timeOfDay, clock(onset), fmt.Sprintf("%s (%s), %s.", when, h.Zone, recurrence(days, own)), chance}
		found = true
	}
	return best, found
}

// daysOf counts days from noon to noon around that minute, so that midnight does not split a night.
func (h *clueHistory) daysOf(events []*event, minute int) (days []int64) {
	for _, one := range events {
		_, zoneOffset := one.onset.In(h.Zone).Zone()
		days = append(days, dayOf(one.onset.Add(time.Duration(zoneOffset)*time.Second+time.Duration(12*60-minute)*time.Minute)))
	}
	slices.Sort(days)
	return slices.Compact(days)
}

func median(events []*event, of func(*event) int) int {
	values := make([]int, len(events))
	for i, one := range events {
		values[i] = of(one)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func recurrence(days []int64, minute int) string {
	noun := "days"
	if minute < 6*60 || minute >= 21*60 {
		noun = "nights"
	}
	span := int(days[len(days)-1]-days[0]) + 1
	if span == len(days) {
		return fmt.Sprintf("%d %s running", span, noun)
	}
	return fmt.Sprintf("on %d of %d %s", len(days), span, noun)
}

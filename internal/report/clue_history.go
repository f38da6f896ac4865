package report

import (
	"cmp"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// independentAfter is the time without a failure that makes two failures independent. Those closer together are one piece of evidence.
const independentAfter = time.Hour

// failureHistory condenses a check's scheduled results into events, in which clues are then looked for.
type failureHistory struct {
	// reason is that of the failures to weigh. Other failures are left out.
	reason results.Reason
	zone   *time.Location
	// groupOf, if set, gives a node's group where its results do not.
	groupOf func(node string) string

	events []*event
	// days holds each day's tests, by node, and roundsAt counts the rounds by their minute of the day.
	days     map[int64]map[string]nodeTests
	roundsAt [minutesInDay]int

	// targets holds the results of the round under way.
	targets  []results.Result
	nodes    map[string]*nodeState
	lastPass time.Time
}

// event is failures that began together, and is one piece of evidence.
type event struct {
	// first and lastOnset are the first and the last round in which a node began to fail.
	first, lastOnset time.Time
	// onset is the round in which the most nodes began to fail, and mostBegun is how many did.
	onset     time.Time
	mostBegun int
	// lastBad is the last failure. End is the same, or else the first pass if that came soon after.
	lastBad, end time.Time
	nodes        map[string]facts
	// contrast is the round in which the most of its nodes failed while others passed. Only such
	// a round tells bad nodes from those that happened to be tested during an outage of all.
	contrast []sample
}

// sample is one target's part in a round. A check without targets has one, whose node is "".
type sample struct {
	node      string
	hasFailed bool
	facts     facts
}

// nodeTests is how often a node was tested in a day.
type nodeTests struct {
	count int
	facts facts
}

// nodeState is the last that is known of a node.
type nodeState struct {
	facts facts
	// event is that of its last failure, which was at lastBad. It is still failing if it has not passed since.
	event     *event
	lastBad   time.Time
	isFailing bool
}

// add takes one result. Results must come oldest first.
func (h *failureHistory) add(result results.Result) {
	if result.IsVerdict() {
		h.endRound(result)
		return
	}
	isPlaceholder := result.Target == results.OtherStorageTargets && results.ScopeOf(result) == results.ScopeStorageTarget
	if !isPlaceholder {
		h.targets = append(h.targets, result)
	}
}

// endRound makes samples of the round's targets. The verdict is a sample too if there are none, or if none explains its failure.
func (h *failureHistory) endRound(verdict results.Result) {
	if h.nodes == nil {
		h.nodes = map[string]*nodeState{}
		h.days = map[int64]map[string]nodeTests{}
	}
	var samples []sample
	hasFailedTarget := false
	for _, target := range h.targets {
		samples = h.appendSample(samples, target.Target, target)
		hasFailedTarget = hasFailedTarget || target.Status == results.Fail
	}
	standsAlone := len(h.targets) == 0 || (verdict.Status == results.Fail && !hasFailedTarget)
	_, isDerived := verdict.Notes.Get(results.NoteDerived) // it may only repeat an earlier target's failure
	if standsAlone && !isDerived {
		samples = h.appendSample(samples, health.SoleNode(verdict), verdict)
	}
	h.targets = h.targets[:0]
	if len(samples) > 0 {
		h.countTests(verdict.Start, samples)
		h.followFailures(verdict.Start, samples)
	}
}

// appendSample appends a result that passed, or that failed for the history's reason.
// It gives it the facts that were last known of its node, since a failure often has none.
func (h *failureHistory) appendSample(samples []sample, node string, result results.Result) []sample {
	state := h.nodes[node]
	if state == nil {
		state = &nodeState{}
		h.nodes[node] = state
		if h.groupOf != nil {
			state.facts[groupFact] = h.groupOf(node)
		}
	}
	for fact, name := range factNames {
		value, _ := result.Notes.Get(name)
		state.facts[fact] = cmp.Or(value, state.facts[fact])
	}
	hasFailed := result.Status == results.Fail && result.Reason == h.reason
	hasPassed := result.Status.Up() && result.Reason != results.ReasonBusy
	if hasFailed || hasPassed {
		samples = append(samples, sample{node: node, hasFailed: hasFailed, facts: state.facts})
	}
	return samples
}

// dayOf counts days of UTC from 1970.
func dayOf(moment time.Time) int64 { return moment.Unix() / 86400 }

// minuteOf returns the minute of the day, by the clock of the history's zone.
func (h *failureHistory) minuteOf(moment time.Time) int {
	hour, minute, _ := moment.In(h.zone).Clock()
	return hour*60 + minute
}

func (h *failureHistory) countTests(at time.Time, samples []sample) {
	h.roundsAt[h.minuteOf(at)]++
	day := h.days[dayOf(at)]
	if day == nil {
		day = map[string]nodeTests{}
		h.days[dayOf(at)] = day
	}
	for _, one := range samples {
		day[one.node] = nodeTests{count: day[one.node].count + 1, facts: one.facts}
	}
}

// followFailures puts each failure of a round in an event. A node's failure belongs
// to its last event if it has not passed since, or if it last failed within the hour.
func (h *failureHistory) followFailures(at time.Time, samples []sample) {
	var begun []sample
	passes := 0
	for _, one := range samples {
		state := h.nodes[one.node]
		switch {
		case !one.hasFailed:
			passes++
			if state.isFailing && at.Sub(state.lastBad) < independentAfter {
				state.event.end = results.Later(state.event.end, at)
			}
			state.isFailing = false
		case state.event != nil && (state.isFailing || at.Sub(state.lastBad) < independentAfter):
			state.isFailing = true
			state.lastBad = at
			state.event.lastBad = at
			state.event.end = at
		default:
			begun = append(begun, one)
		}
	}
	if len(begun) > 0 {
		current := h.beginFailures(at, begun)
		current.offerContrast(samples, passes)
	}
	if passes > 0 {
		h.lastPass = at
		if whole := h.nodes[""]; whole != nil && whole.lastBad.Before(at) { // any node's pass ends a failure of the whole check
			whole.isFailing = false
		}
	}
}

// beginFailures puts nodes that have just begun to fail in an event, and returns it. That is the last event if it is
// recent, or if nothing has passed since, as when one outage meets other nodes in each round. Otherwise it is a new one.
func (h *failureHistory) beginFailures(at time.Time, begun []sample) *event {
	isNewEvent := true
	if len(h.events) > 0 {
		lastOnset := h.events[len(h.events)-1].lastOnset
		isNewEvent = at.Sub(lastOnset) >= independentAfter && !h.lastPass.Before(lastOnset)
	}
	if isNewEvent {
		h.events = append(h.events, &event{first: at, nodes: map[string]facts{}})
	}
	current := h.events[len(h.events)-1]
	current.lastOnset = at
	current.lastBad = at
	current.end = at
	if len(begun) > current.mostBegun {
		current.onset = at
		current.mostBegun = len(begun)
	}
	for _, one := range begun {
		current.nodes[one.node] = one.facts
		*h.nodes[one.node] = nodeState{facts: one.facts, event: current, lastBad: at, isFailing: true}
	}
	return current
}

// offerContrast keeps a round as the event's contrast if it is the best so far.
// It leaves out the nodes that are still failing from an earlier event.
func (e *event) offerContrast(round []sample, passes int) {
	var kept []sample
	for _, one := range round {
		_, isOwn := e.nodes[one.node]
		if isOwn || !one.hasFailed {
			kept = append(kept, one)
		}
	}
	failures := len(kept) - passes
	if passes > 0 && failures > len(failedIn(e.contrast)) {
		e.contrast = kept
	}
}

func failedIn(round []sample) (nodes []string) {
	for _, one := range round {
		if one.hasFailed {
			nodes = append(nodes, one.node)
		}
	}
	return nodes
}

// shareOfTests is the share of the tests, on the event's day, that went to such nodes.
func (h *failureHistory) shareOfTests(of *event, isSuch func(node string, facts facts) bool) float64 {
	var such, all int
	for node, tests := range h.days[dayOf(of.onset)] {
		all += tests.count
		if isSuch(node, tests.facts) {
			such += tests.count
		}
	}
	return float64(such) / float64(max(all, 1))
}

// focusOf returns the event to find clues for: of those that overlap the incident, the one with the most nodes. It may be nil.
func (h *failureHistory) focusOf(incident results.Period) (focus *event) {
	for _, candidate := range h.events {
		overlaps := candidate.first.Before(incident.To) && !candidate.lastBad.Before(incident.From)
		if overlaps && (focus == nil || len(candidate.nodes) > len(focus.nodes)) {
			focus = candidate
		}
	}
	return focus
}

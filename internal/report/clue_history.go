package report

import (
	"cmp"
	"time"

	"hpcanary/results"
)

// This file finds what a check's failures have in common. It speaks only where chance is a poor explanation.

// apart is the calm that makes two failures independent. Those closer together are one piece of evidence.
const apart = time.Hour

// factNames are the notes that tell kinds of nodes apart.
var factNames = [...]string{results.NoteGroup, results.NoteKernel, results.NoteClientVersion, results.NoteOS}

type facts [len(factNames)]string

// sample is one target's part in a round. A check without targets has one, with no name.
type sample struct {
	node   string
	failed bool
	facts  facts
}

// event is the failures that began together.
type event struct {
	// onset is the round in which most began, and end when they were last seen or, if soon after, first seen mended.
	first, onset, lastOnset, lastBad, end time.Time
	nodes                                 map[string]facts
	most                                  int
	// witness is the round in which most of them failed beside others that passed. Only such
	// a round tells bad nodes from those that happened to be tested during an outage of all.
	witness []sample
}

// exposure is how often a node was tested in a day.
type exposure struct {
	tests int
	facts facts
}

type nodeState struct {
	facts    facts
	event    *event
	lastBad  time.Time
	isFailed bool
}

// clueHistory gathers a check's scheduled results, oldest first.
type clueHistory struct {
	// Reason is that of the failures to weigh.
	Reason results.Reason
	Zone   *time.Location
	// GroupOf may know what the results do not say.
	GroupOf func(node string) string

	round    []results.Result
	nodes    map[string]*nodeState
	days     map[int64]map[string]exposure
	events   []*event
	lastPass time.Time
	// roundsAt counts rounds by their minute of the day.
	roundsAt [24 * 60]int
}

// Add takes one result.
func (h *clueHistory) Add(result results.Result) {
	if !result.IsVerdict() {
		if results.ScopeOf(result) != results.ScopeStorageTarget || result.Target != results.OtherStorageTargets {
			h.round = append(h.round, result)
		}
		return
	}
	if h.nodes == nil {
		h.nodes = map[string]*nodeState{}
		h.days = map[int64]map[string]exposure{}
	}
	var samples []sample
	explained := false
	for _, target := range h.round {
		samples = h.appendSample(samples, target.Target, target)
		explained = explained || target.Status == results.Fail
	}
	_, isDerived := result.Notes.Get(results.NoteDerived) // it may only repeat an earlier target's failure
	if node, _ := result.Notes.Get(results.NoteNode); !isDerived && (len(h.round) == 0 || (result.Status == results.Fail && !explained)) {
		samples = h.appendSample(samples, node, result)
	}
	h.round = h.round[:0]
	if len(samples) > 0 {
		h.takeRound(result.Start, samples)
	}
}

// appendSample gives a result the facts that were last known of its node, since a failure often has none.
func (h *clueHistory) appendSample(samples []sample, node string, result results.Result) []sample {
	state := h.nodes[node]
	if state == nil {
		state = &nodeState{}
		h.nodes[node] = state
		if h.GroupOf != nil {
			state.facts[0] = h.GroupOf(node)
		}
	}
	for i, name := range factNames {
		value, _ := result.Notes.Get(name)
		state.facts[i] = cmp.Or(value, state.facts[i])
	}
	failed := result.Status == results.Fail && result.Reason == h.Reason
	if failed || (result.Status.Up() && result.Reason != results.ReasonBusy) {
		samples = append(samples, sample{node, failed, state.facts})
	}
	return samples
}

func dayOf(moment time.Time) int64 { return moment.Unix() / 86400 }

func (h *clueHistory) minuteOf(moment time.Time) int {
	hour, minute, _ := moment.In(h.Zone).Clock()
	return hour*60 + minute
}

func (h *clueHistory) takeRound(at time.Time, samples []sample) {
	if h.days[dayOf(at)] == nil {
		h.days[dayOf(at)] = map[string]exposure{}
	}
	day := h.days[dayOf(at)]
	h.roundsAt[h.minuteOf(at)]++
	var began []sample
	passes := 0
	for _, sample := range samples {
		day[sample.node] = exposure{day[sample.node].tests + 1, sample.facts}
		switch state := h.nodes[sample.node]; {
		case !sample.failed:
			passes++
			if state.isFailed && at.Sub(state.lastBad) < apart {
				state.event.end = results.Later(state.event.end, at)
			}
			state.isFailed = false
		case state.event != nil && (state.isFailed || at.Sub(state.lastBad) < apart):
			state.isFailed, state.lastBad, state.event.lastBad, state.event.end = true, at, at, at
		default:
			began = append(began, sample)
		}
	}
	if len(began) > 0 {
		h.begin(at, began).consider(samples, passes)
	}
	if passes > 0 {
		h.lastPass = at
		if whole := h.nodes[""]; whole != nil && whole.lastBad.Before(at) {
			whole.isFailed = false
		}
	}
}

// begin also joins the last event if nothing has passed since, as when one outage meets other nodes in each round.
func (h *clueHistory) begin(at time.Time, began []sample) *event {
	if last := len(h.events) - 1; last < 0 || (at.Sub(h.events[last].lastOnset) >= apart && !h.lastPass.Before(h.events[last].lastOnset)) {
		h.events = append(h.events, &event{first: at, nodes: map[string]facts{}})
	}
	current := h.events[len(h.events)-1]
	current.lastOnset = at
	current.lastBad = at
	current.end = at
	if len(began) > current.most {
		current.onset, current.most = at, len(began)
	}
	for _, sample := range began {
		current.nodes[sample.node] = sample.facts
		*h.nodes[sample.node] = nodeState{sample.facts, current, at, true}
	}
	return current
}

// consider leaves out the nodes that are still failing from an earlier event.
func (e *event) consider(round []sample, passes int) {
	var own []sample
	for _, sample := range round {
		if _, isOwn := e.nodes[sample.node]; isOwn || !sample.failed {
			own = append(own, sample)
		}
	}
	if passes > 0 && len(own)-passes > len(failedIn(e.witness)) {
		e.witness = own
	}
}

func failedIn(round []sample) (nodes []string) {
	for _, sample := range round {
		if sample.failed {
			nodes = append(nodes, sample.node)
		}
	}
	return nodes
}

// share is the part of the tests, on the event's day, that went to such nodes.
func (h *clueHistory) share(of *event, isSuch func(node string, facts facts) bool) float64 {
	such, all := 0, 0
	for node, seen := range h.days[dayOf(of.onset)] {
		all += seen.tests
		if isSuch(node, seen.facts) {
			such += seen.tests
		}
	}
	return float64(such) / float64(max(all, 1))
}

// focusOf is the widest event of the incident.
func (h *clueHistory) focusOf(incident results.Period) (focus *event) {
	for _, candidate := range h.events {
		if candidate.first.Before(incident.To) && !candidate.lastBad.Before(incident.From) && (focus == nil || len(candidate.nodes) > len(focus.nodes)) {
			focus = candidate
		}
	}
	return focus
}

package rotation

import (
	"time"

	"hpcanary/canary"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// standing is the memo of what keeps a check's rotation from its nodes. Its first four fields are host lists.
type standing struct {
	Out    string `json:"out,omitempty"`
	Busy   string `json:"busy,omitempty"`
	Asleep string `json:"asleep,omitempty"`
	Missed string `json:"missed,omitempty"`
	Paused string `json:"paused,omitempty"`
	// HasLooked is false until the rotation has first seen the nodes.
	HasLooked bool `json:"has_looked,omitempty"`
}

func standingKey(check string) string { return "rotation/" + check }

func loadStanding(memory store.Memory, check string) standing {
	loaded, _ := store.LoadMemo[standing](memory, standingKey(check)) // the next look writes it again
	return loaded
}

// saveStandings writes those that have changed.
func (r *Rotation) saveStandings() {
	current := r.checks[0].standing
	if r.sighting.At.After(r.savedAt) {
		r.savedAt = r.sighting.At
		current = r.standingOfNodes()
		current.HasLooked = true
	}
	for _, check := range r.checks {
		current.Paused = check.obstacle
		if current != check.standing {
			check.standing = current
			store.SaveMemo(r.memory, standingKey(check.Name), current)
		}
	}
}

func (r *Rotation) standingOfNodes() standing {
	var out, busy, asleep, missed []string
	for name, known := range r.nodes {
		switch {
		case !known.State.Available():
			out = append(out, name)
		case known.State == batch.NodeSleeping:
			asleep = append(asleep, name)
		case known.inPass && known.misses == 0:
		case !known.inPass && (known.lane == noLane || (known.lane == besideLane && known.misses > 0)):
			busy = append(busy, name)
		case known.misses > 0:
			missed = append(missed, name)
		}
	}
	return standing{Out: hostlist.Fold(out), Busy: hostlist.Fold(busy), Asleep: hostlist.Fold(asleep), Missed: hostlist.Fold(missed)}
}

// CoverOf says how far a check has got round its nodes within that time. It is nil until the rotation has seen them, or has paused.
func CoverOf(memory store.Memory, check string, within time.Duration, now time.Time) *results.Cover {
	coverage := canary.LoadCoverage(memory, check)
	nodes, _ := hostlist.Expand(coverage.Nodes) // they were folded here
	current := loadStanding(memory, check)
	if len(nodes) == 0 || (!current.HasLooked && current.Paused == "") {
		return nil
	}
	whyOf := map[string]results.WhyUnproven{}
	for why, list := range map[results.WhyUnproven]string{
		results.UnprovenOut:    current.Out,
		results.UnprovenBusy:   current.Busy,
		results.UnprovenAsleep: current.Asleep,
		results.UnprovenMissed: current.Missed,
	} {
		for name := range hostlist.Set(list) {
			whyOf[name] = why
		}
	}

	cover := &results.Cover{Seconds: within.Seconds(), Nodes: len(nodes), Unproven: []results.Unproven{}, Paused: current.Paused}
	unproven := map[results.WhyUnproven][]string{}
	for _, name := range nodes {
		visit := coverage.Visits[name]
		why, isKnown := whyOf[name]
		switch {
		case visit.Status.Up() && now.Sub(time.Unix(visit.Tested, 0)) <= within:
			cover.Proven++
			continue
		case visit.Status == results.Fail:
			why = results.UnprovenFailed
		case !isKnown:
			why = results.UnprovenWaiting
		}
		unproven[why] = append(unproven[why], name)
	}
	for _, why := range results.WhysUnproven() {
		if names := unproven[why]; len(names) > 0 {
			cover.Unproven = append(cover.Unproven, results.Unproven{Why: why, Count: len(names), Nodes: hostlist.Fold(names)})
		}
	}
	return cover
}

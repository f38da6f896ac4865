// Package baseline holds a check's rates and times against their own past and their peers, with no limit set.
// It is pure: it reads no clock and stores nothing. docs/baselines.md has the rules.
//
// A Baseline has a series for each measure on each target. A job's nodes change from round to round, so there it has one
// for each class of nodes, and holds each node against that (jobs.go, peers.go).
package baseline

import (
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Rules say what is held against its past in one check.
type Rules struct {
	// Measures are those of its targets, or of the check as a whole if it has none.
	Measures []Measure
	// OfJob are those of a job as a whole. InJob means that the targets are its nodes.
	OfJob []Measure
	InJob bool
	// HasPeers means that its targets should be alike, as login nodes should.
	HasPeers bool
	// Zone is for the times in messages.
	Zone *time.Location
}

// Baseline is what one check has learned. Its JSON is kept in a memo. One goroutine may use it at a time.
type Baseline struct {
	Rules Rules `json:"-"`
	// Through is the start of the last result that it has learned from, and Accepted when its levels were last accepted.
	Through  time.Time `json:"through"`
	Accepted time.Time `json:"accepted,omitzero"`
	// Tracks are by measure.
	Tracks map[string]*track `json:"tracks"`
}

// track is what is known of one measure.
type track struct {
	// Series are by target, or by the name of a class of jobs.
	Series map[string]*series `json:"series"`
	// Classes are by the same names. Only a check in a job has any.
	Classes map[string]*class `json:"classes,omitempty"`
	// Peers holds only the targets that are, or may be, unlike their peers.
	Peers     map[string]*peer `json:"peers,omitempty"`
	PeerTally tally            `json:"peer_tally,omitzero"`
}

func (b *Baseline) trackOf(m Measure) *track {
	if b.Tracks == nil {
		b.Tracks = map[string]*track{}
	}
	found := entryOf(b.Tracks, m.Name)
	if found.Series == nil {
		found.Series = map[string]*series{}
	}
	if found.Peers == nil {
		found.Peers = map[string]*peer{}
	}
	if found.Classes == nil {
		found.Classes = map[string]*class{}
	}
	return found
}

// entryOf adds an empty entry if there is none.
func entryOf[T any](entries map[string]*T, name string) *T {
	if entries[name] == nil {
		entries[name] = new(T)
	}
	return entries[name]
}

// measuresOfTargets are those with a series for each target.
func (b *Baseline) measuresOfTargets() []Measure {
	if b.Rules.InJob {
		return b.Rules.OfJob
	}
	return b.Rules.Measures
}

func sampleAt(at time.Time, c cost) point { return point{At: uint32(at.Unix()), Cost: c} }

// Learn takes a result that has its start. In a job, that is the result of the job as a whole.
func (b *Baseline) Learn(result *results.Result) {
	b.Through = results.Later(b.Through, result.Start)
	if !isSample(result) || results.ScopeOf(*result) == results.ScopeStorageTarget {
		return
	}
	for _, m := range b.measuresOfTargets() {
		if c, isMeasured := m.costIn(result); isMeasured {
			track := b.trackOf(m)
			entryOf(track.Series, result.Target).add(m, sampleAt(result.Start, c))
			if b.Rules.HasPeers && result.Target != "" {
				track.compareLoginNodes(m, result.Target)
			}
		}
	}
}

// isSample is false for a result that failed, that repeats an earlier one, whose job has not ended, or that other work may have slowed.
func isSample(result *results.Result) bool {
	for _, note := range result.Notes {
		if note.Name == results.NoteAsOf || note.Name == results.NoteOngoing || note.Name == results.NoteBeside {
			return false
		}
	}
	return result.Status.Up() && result.Reason != results.ReasonBusy
}

// Mark lowers a passing result to a warning if a slowdown stands against its target.
// With onlyIfSeen, the result's own measure must be slow too. That is for a run by hand, which may follow a repair.
func (b *Baseline) Mark(result *results.Result, onlyIfSeen bool) {
	for _, m := range b.measuresOfTargets() {
		track := b.Tracks[m.Name]
		if track == nil || result.Status != results.Pass {
			continue
		}
		own := track.Series[result.Target]
		c, isMeasured := m.costIn(result)
		if own != nil && own.Slow != nil && (!onlyIfSeen || (isMeasured && own.isStillSlow(m, c))) {
			warn(result, m, b.describe(m, own.Slow, "has gone from %s to %s"))
		}
		b.markPeer(result, m, onlyIfSeen)
	}
}

func (s *series) isStillSlow(m Measure, c cost) bool { return c-s.Slow.Before > s.recoveredLag(m) }

// describe takes a format for the values before and after.
func (b *Baseline) describe(m Measure, slow *slowdown, format string) string {
	before := units.Format(m.valueOf(slow.Before), m.Dimension)
	after := units.Format(m.valueOf(slow.Before+slow.Lag), m.Dimension)
	since := point{At: slow.Since}.time().In(b.Rules.Zone).Format("2006-01-02 15:04 MST")
	return m.Label() + " " + fmt.Sprintf(format, before, after) + ", since " + since
}

func warn(result *results.Result, m Measure, message string) {
	result.Finding = fault.Warn(results.ReasonSlowed, message)
	result.Notes = append(slices.Clip(result.Notes), results.Entry[string]{Name: results.NoteSlowIn, Value: m.Name})
}

// Accept makes the present levels the usual ones, and ends every slowdown.
func (b *Baseline) Accept(at time.Time) {
	b.Accepted = at
	for _, track := range b.Tracks {
		for _, one := range track.Series {
			one.accept()
		}
		for _, one := range track.Peers {
			one.accept()
		}
	}
}

// Forget drops what has not been measured for a month, such as an address that has left a name.
func (b *Baseline) Forget() {
	oldest := uint32(b.Through.Unix()) - 31*24*3600
	for _, track := range b.Tracks {
		for name, one := range track.Series {
			if len(one.Recent) == 0 || one.Recent[len(one.Recent)-1].At < oldest {
				delete(track.Series, name)
				delete(track.Classes, name)
			}
		}
		for name, one := range track.Peers {
			if one.Seen < oldest {
				delete(track.Peers, name)
			}
		}
	}
}

// Size counts its series.
func (b *Baseline) Size() (count int) {
	for _, track := range b.Tracks {
		count += len(track.Series)
	}
	return count
}

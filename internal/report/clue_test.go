package report

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

var clueEpoch = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

const month = 30 * 24 * time.Hour

// machine is a month of one check. Each round tests width nodes in turn, in the order of their names.
type machine struct {
	nodes, width, rooms int
	every               time.Duration
	isOld               func(node int) bool
	fails               func(node int, at time.Duration) bool
}

func (m machine) history() (*failureHistory, []health.Outage) {
	history := &failureHistory{reason: results.ReasonHung, zone: time.UTC}
	targets := make([]results.Result, m.nodes)
	for node := range targets {
		version := "2.15.4"
		if m.isOld(node) {
			version = "2.9.4"
		}
		target := &targets[node]
		target.Target = fmt.Sprint("n", node)
		target.Notes.Set(results.NoteGroup, fmt.Sprint("room", node*m.rooms/m.nodes))
		target.Notes.Set(results.NoteClientVersion, version)
		target.Notes.Set(results.NoteKernel, fmt.Sprint("5.", node%3))
	}
	var runs []health.Run
	pass := results.Finding{Status: results.Pass}
	fail := results.Finding{Status: results.Fail, Reason: results.ReasonHung}
	next := 0
	for at := time.Duration(0); at < month; at += m.every {
		verdict := results.Result{Finding: pass, Start: clueEpoch.Add(at), ValidUntil: clueEpoch.Add(at + 2*m.every)}
		for range m.width {
			target := targets[next]
			target.Finding = pass
			if m.fails(next, at) {
				target.Finding = fail
				verdict.Finding = fail
			}
			history.add(target)
			next = (next + 1) % m.nodes
		}
		history.add(verdict)
		runs = health.Extend(runs, verdict, health.NodeCount{})
	}
	return history, health.Outages(health.InOrder(runs))
}

// claims returns the texts of the clues for all its outages, by kind and subject.
func (m machine) claims() (claims map[string]string, outages []health.Outage) {
	history, outages := m.history()
	claims = map[string]string{}
	for _, onset := range Onsets(outages) {
		for _, clue := range history.clues(results.Period{From: onset.At, To: onset.At.Add(independentAfter)}) {
			claims[string(clue.Kind)+" "+clue.Subject] = clue.Text
		}
	}
	return claims, outages
}

func expectClaims(t *testing.T, m machine, want map[string]string) {
	t.Helper()
	claims, _ := m.claims()
	for key, words := range want {
		if !strings.Contains(claims[key], words) {
			t.Errorf("want %s with %q, got %q", key, words, claims)
		}
	}
	if len(claims) != len(want) {
		t.Errorf("want only %q, got %q", want, claims)
	}
}

func TestANightlyFaultIsNamedAmongNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	isOld := func(node int) bool { return node%11 == 3 }
	m := machine{nodes: 64, width: 64, rooms: 4, every: 5 * time.Minute, isOld: isOld}
	m.fails = func(node int, at time.Duration) bool {
		night := at.Hours() / 24
		isBadMoment := night > 20 && night < 23 && at%(24*time.Hour) == 2*time.Hour
		return (isOld(node) && isBadMoment) || random.IntN(20_000) == 0
	}
	expectClaims(t, m, map[string]string{
		"nodes n[3,14,25,36,47,58]": "The same 6 nodes",
		"time_of_day 02:00":         "From 02:00 to 02:05 (UTC), 3 nights running",
		"client_version 2.9.4":      "All 6 nodes that failed have the older client 2.9.4",
	})
}

func TestABadRoomAndABadImageAreNamedUnderRotation(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	m := machine{nodes: 200, width: 2, rooms: 4, every: 15 * time.Minute, isOld: func(node int) bool { return node%7 == 0 }}
	m.fails = func(node int, _ time.Duration) bool {
		return random.IntN(1000) == 0 || (node >= 150 && random.IntN(25) == 0)
	}
	expectClaims(t, m, map[string]string{"group room3": "lie in room3"})
	m.fails = func(node int, _ time.Duration) bool {
		return random.IntN(1000) == 0 || (m.isOld(node) && random.IntN(25) == 0)
	}
	expectClaims(t, m, map[string]string{"client_version 2.9.4": "older client"})
}

func TestOneBadNodeSaysNothingOfItsRoom(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	m := machine{nodes: 32, width: 4, rooms: 4, every: 15 * time.Minute, isOld: func(node int) bool { return node < 4 }}
	m.fails = func(node int, _ time.Duration) bool { return node == 2 && random.IntN(20) == 0 }
	expectClaims(t, m, map[string]string{"nodes n2": "The same node"})
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// noise has single failures, nodes that stay down or flicker for a while, and outages of all, some of them only partial.
func noise(random *rand.Rand) machine {
	m := machine{
		nodes: oneOf(random, 1, 3, 16, 64, 200),
		rooms: 1 + random.IntN(8),
		every: oneOf(random, 5*time.Minute, 15*time.Minute, time.Hour),
	}
	m.width = min(m.nodes, oneOf(random, 1, 2, 8, 16))
	old := random.IntN(m.nodes + 1)
	m.isOld = func(node int) bool { return node < old }
	// A spell whose node is negative is of all nodes.
	type spell struct {
		node     int
		from, to time.Duration
		share    float64
	}
	spells := make([]spell, random.IntN(20))
	for i := range spells {
		from := time.Duration(random.Int64N(int64(month)))
		spells[i] = spell{
			node:  random.IntN(2*m.nodes) - m.nodes,
			from:  from,
			to:    from + time.Duration(random.ExpFloat64()*float64(time.Hour)),
			share: oneOf(random, 1, 0.5),
		}
	}
	single := math.Pow(10, 2*random.Float64()) / (float64(month/m.every) * float64(m.width))
	m.fails = func(node int, at time.Duration) bool {
		return random.Float64() < single || slices.ContainsFunc(spells, func(s spell) bool {
			return at >= s.from && at < s.to && (s.node < 0 || s.node == node) && random.Float64() < s.share
		})
	}
	return m
}

// noisyNeighbours fail, and have slow spells, at random.
func noisyNeighbours(random *rand.Rand, reach time.Duration) (neighbours []Neighbour) {
	for range 2 * (1 + random.IntN(5)) {
		neighbour := Neighbour{Watched: month, Reach: reach}
		for range 1 + random.IntN(30) {
			neighbour.Onsets = append(neighbour.Onsets, Onset{At: clueEpoch.Add(time.Duration(random.Int64N(int64(month))))})
		}
		neighbours = append(neighbours, neighbour)
	}
	return neighbours
}

func TestRandomFailuresSeldomYieldAnyClaim(t *testing.T) {
	histories := uint64(150)
	withClaims := uint64(0)
	if os.Getenv("HPCANARY_SLOW") != "" {
		histories = 1000
	}
	for seed := range histories {
		random := rand.New(rand.NewPCG(seed, 7))
		m := noise(random)
		claims, outages := m.claims()
		own := Onsets(outages)
		neighbours := noisyNeighbours(random, m.every)
		for _, neighbour := range neighbours {
			for _, onset := range own {
				if clue, found := neighbour.Coincides(onset.At, own, len(neighbours)/2); found {
					claims["check"] = clue.Text
				}
			}
		}
		if len(claims) > 0 {
			withClaims++
			t.Logf("seed %d: %q", seed, claims)
		}
	}
	t.Logf("%d of %d histories gave a claim", withClaims, histories)
	if 100*withClaims >= histories {
		t.Error("that is not under 1%")
	}
}

func TestASlowSpellAtTheSameMinuteIsNamed(t *testing.T) {
	var times latencyHistory
	onset := clueEpoch.Add(20 * 24 * time.Hour)
	for at := clueEpoch; at.Before(clueEpoch.Add(month)); at = at.Add(time.Minute) {
		result := results.Result{Finding: results.Finding{Status: results.Pass}, Start: at, Seconds: 0.1}
		late := at.Sub(onset)
		if (late >= 0 && late < 10*time.Minute) || at.Minute() == 30 { // a lone slow one is no spell
			result.Seconds = 2
		}
		times.add(result)
	}
	home := Neighbour{Check: "home", Onsets: times.slowSpells(), Watched: times.watched(time.Minute), Reach: time.Minute}
	clue, _ := home.Coincides(onset.Add(20*time.Second), []Onset{{At: onset}}, 5)
	if clue.Text != "home slowed from 100ms to 2s in the same minute." {
		t.Errorf("got %q", clue.Text)
	}
}

package payload

import (
	"context"
	"encoding/json"
	"os"
	"strconv"
	"time"

	"hpcanary/internal/lib/process"
)

// Place is one node's part in a task. A login node is the only one of its own.
type Place struct {
	Index, Nodes int
	Node, Token  string
	// Cards starts the names of the task's cards, in a folder that all of its nodes see.
	Cards string
	// Loopback means that all nodes are this host.
	Loopback bool
}

// CardFile names the file in which a node tells the others how far it is. It must
// exist before the job starts, because a network file system caches its absence.
func CardFile(cards string, index int) string { return cards + "." + strconv.Itoa(index) }

type card struct {
	Node string `json:"node"`
	// Done means that the node expects nothing more of the others.
	Done bool `json:"done,omitempty"`
	// Failed means that it has stopped on a fault of its own, which it reports.
	Failed bool `json:"failed,omitempty"`

	Hosts []string `json:"hosts,omitempty"`
	Port  int      `json:"port,omitempty"`
	// GivenUp counts the rounds in which it will no longer call.
	GivenUp int `json:"given_up,omitempty"`

	// Shared is a file for its neighbours to read, and HasRead means that it is done with theirs.
	Shared  string `json:"shared,omitempty"`
	HasRead bool   `json:"has_read,omitempty"`
	// Step is the last step of a scaling test that it has begun, if it leads, or else ended.
	Step int `json:"step,omitempty"`
}

// peer is a node among the others of its job.
type peer struct {
	Place
	own card
}

func (p *peer) post() error {
	p.own.Node = p.Node
	text, err := json.Marshal(p.own)
	if err != nil {
		return err
	}
	return os.WriteFile(CardFile(p.Cards, p.Index), text, 0o600)
}

// announce posts a card whose loss only makes the others wait out their time.
func (p *peer) announce() { _ = p.post() }

// glance is false for a card that is empty or half written.
func (p *peer) glance(index int) (other card, posted bool) {
	text, err := os.ReadFile(CardFile(p.Cards, index))
	return other, err == nil && json.Unmarshal(text, &other) == nil
}

const longestPoll = 250 * time.Millisecond

// await waits for another node's card to be ready, and reports false if the time runs out first.
func (p *peer) await(ctx context.Context, until time.Time, index int, ready func(card) bool) (card, bool) {
	for pause := 5 * time.Millisecond; ; pause = min(pause+pause/8, longestPoll) {
		if other, posted := p.glance(index); posted && ready(other) {
			return other, true
		}
		if time.Now().After(until) || !process.Pause(ctx, pause) {
			return card{}, false
		}
	}
}

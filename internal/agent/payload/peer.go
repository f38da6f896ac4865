package payload

import (
	"context"
	"encoding/json"
	"os"
	"strconv"
	"time"

	"hpcanary/internal/lib/process"
)

const (
	// startSkew allows for nodes that start a task at different times.
	startSkew = 5 * time.Second
	// longestPoll is the longest pause between two looks at another node's status file.
	longestPoll = 250 * time.Millisecond
)

// Place is one node's position among the nodes that run a task. On a login node, Nodes is 1.
type Place struct {
	Index, Nodes int
	Node, Token  string
	// StatusPrefix is the start of the paths of the task's status files, in a folder that all of its nodes see.
	StatusPrefix string
	// Loopback means that all nodes are this host.
	Loopback bool
}

// StatusFile names the status file in which a node tells the others how far it is. The file must
// exist before the job starts, because a network file system caches its absence.
func StatusFile(prefix string, index int) string { return prefix + "." + strconv.Itoa(index) }

// peerStatus is the content of a node's status file.
type peerStatus struct {
	Node string `json:"node"`
	// Done means that the node expects nothing more of the others.
	Done bool `json:"done,omitempty"`
	// Failed means that the node has stopped on a fault of its own, which it reports itself.
	Failed bool `json:"failed,omitempty"`

	// The endpoint and Port are where the node listens in a TCP test.
	endpoint
	Port int `json:"port,omitempty"`
	// GivenUp means that the node will no longer call in any round below this one.
	GivenUp int `json:"given_up,omitempty"`

	// Shared names a file for its neighbours to read. HasRead means that it has finished with theirs.
	Shared  string `json:"shared,omitempty"`
	HasRead bool   `json:"has_read,omitempty"`
	// MayHang means that the file system has hung on it, or on the node that it waited for.
	MayHang bool `json:"may_hang,omitempty"`
	// Step is the last step of a scaling test that the node has ended. For the leader, it is the last that it has begun.
	Step int `json:"step,omitempty"`
}

// peer is this node among the others of its job.
type peer struct {
	Place
	status peerStatus
}

func (p *peer) writeStatus() error {
	p.status.Node = p.Node
	text, err := json.Marshal(p.status)
	if err != nil {
		return err
	}
	return os.WriteFile(StatusFile(p.StatusPrefix, p.Index), text, 0o600)
}

// announce writes the status and ignores a failure, which only makes the others wait out their time.
func (p *peer) announce() { _ = p.writeStatus() }

func (p *peer) announceDone() {
	p.status.Done = true
	p.announce()
}

// readStatus reports false for a file that is missing, empty or half written.
func (p *peer) readStatus(index int) (other peerStatus, ok bool) {
	text, err := os.ReadFile(StatusFile(p.StatusPrefix, index))
	if err != nil {
		return other, false
	}
	err = json.Unmarshal(text, &other)
	return other, err == nil
}

// await polls another node's status until isReady accepts it. It reports false if the time runs out first.
func (p *peer) await(ctx context.Context, deadline time.Time, index int, isReady func(peerStatus) bool) (peerStatus, bool) {
	pause := 5 * time.Millisecond
	for {
		other, ok := p.readStatus(index)
		if ok && isReady(other) {
			return other, true
		}
		if time.Now().After(deadline) || !process.Pause(ctx, pause) {
			return peerStatus{}, false
		}
		pause = min(pause+pause/8, longestPoll)
	}
}

// awaitStart waits for another node to write its first status.
func (p *peer) awaitStart(ctx context.Context, deadline time.Time, index int) (peerStatus, bool) {
	return p.await(ctx, deadline, index, func(peerStatus) bool { return true })
}

package payload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/fault"
	"hpcanary/internal/process"
	"hpcanary/results"
)

// Fabric is a test of the links between the nodes of a job, over TCP.
type Fabric struct {
	// Bytes is the most that is sent in each direction.
	Bytes int `json:"bytes"`
}

// Place is one node's part in a job.
type Place struct {
	Rank, Nodes int
	Node, Token string
	// Folder is the job's own, which all of its nodes see.
	Folder string
	// Loopback means that all nodes are this host.
	Loopback bool
}

// ListenerFile names the file in which a rank says where it listens. It must
// exist before the job starts, because a network file system caches its absence.
func ListenerFile(folder string, rank int) string {
	return filepath.Join(folder, fmt.Sprint("listener.", rank))
}

type listenerCard struct {
	Node  string   `json:"node"`
	Hosts []string `json:"hosts"`
	Port  int      `json:"port"`
}

// Test pairs each odd rank with the rank before it, and a last rank that is left
// over with rank 0. The rank that dials reports; the one that listens returns nothing.
func (f Fabric) Test(ctx context.Context, place Place) []results.Result {
	callers := 1
	switch {
	case place.Rank%2 == 1:
		return []results.Result{f.call(ctx, place, place.Rank-1)}
	case place.Rank == place.Nodes-1:
		return []results.Result{f.call(ctx, place, 0)}
	case place.Rank == 0:
		callers += place.Nodes % 2
	}
	if err := f.listen(ctx, place, callers); err != nil {
		result := fault.Result(fault.Unknown(results.ReasonAgent, "connect", fmt.Sprintf("%s cannot listen: %v", place.Node, err)))
		result.Target = place.Node
		return []results.Result{result}
	}
	return nil
}

func (f Fabric) listen(ctx context.Context, place Place, callers int) error {
	hostname, _ := os.Hostname()
	bind, hosts := ":0", slices.Compact([]string{place.Node, hostname})
	if place.Loopback {
		bind, hosts = "127.0.0.1:0", []string{"127.0.0.1"}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", bind)
	if err != nil {
		return err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	bound, _ := listener.Addr().(*net.TCPAddr)
	card, err := json.Marshal(listenerCard{Node: place.Node, Hosts: hosts, Port: bound.Port})
	if err != nil {
		return err
	}
	if err := os.WriteFile(ListenerFile(place.Folder, place.Rank), card, 0o600); err != nil {
		return err
	}
	for callers > 0 {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil // the caller that never came says why
		}
		if err != nil {
			return err
		}
		if f.answer(ctx, conn, place.Token) {
			callers--
		}
	}
	return nil
}

func (f Fabric) call(ctx context.Context, place Place, partner int) results.Result {
	var card listenerCard
	for {
		text, err := os.ReadFile(ListenerFile(place.Folder, partner))
		if err == nil && json.Unmarshal(text, &card) == nil {
			break
		}
		if !process.Pause(ctx, 20*time.Millisecond) {
			result := fault.Result(fault.Unknown(results.ReasonUntested, "connect", "the partner of "+place.Node+" never said where it listens"))
			result.Target = place.Node
			return result
		}
	}
	result := f.measure(ctx, card, place)
	result.Target = strings.Join(slices.Sorted(slices.Values([]string{place.Node, card.Node})), "~")
	result.Notes.Set("transport", "tcp")
	return result
}

// dial tries the node's name in the batch system, and then its host name.
func (c listenerCard) dial(ctx context.Context) (conn net.Conn, err error) {
	for _, host := range c.Hosts {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(c.Port)))
		if _, unresolved := errors.AsType[*net.DNSError](err); !unresolved {
			break
		}
	}
	return conn, err
}

package canary

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// fourRacks has n01 to n16 in the queue q, of which n03 is drained.
func fourRacks() *batch.Machine {
	return &batch.Machine{
		Queues: []batch.Queue{{Name: "q", Open: true, Default: true}},
		NodeSets: []batch.NodeSet{
			{Names: "n[01-02,04-16]", Queues: []string{"q"}, State: batch.NodeIdle, CPUs: 4},
			{Names: "n03", Queues: []string{"q"}, State: batch.NodeDrained, CPUs: 4},
		},
	}
}

var racks = []string{"n[01-04]", "n[05-08]", "n[09-12]", "n[13-16]"}

func racksAsDomains() (domains []batch.Domain) {
	for _, rack := range racks {
		domains = append(domains, batch.Domain{Queues: []string{"q"}, Nodes: rack})
	}
	return domains
}

func isInOneRack(nodes []string) bool {
	return slices.ContainsFunc(racks, func(rack string) bool {
		return !slices.ContainsFunc(nodes, func(node string) bool { return !hostlist.Set(rack)[node] })
	})
}

// rotate picks nodes for so many rounds, of which only those within a rack run. It returns the nodes that were never tested.
func rotate(t *testing.T, machine *batch.Machine, job agent.Job, rounds int) (never string, refused int) {
	synctest.Test(t, func(t *testing.T) {
		coverage := Coverage{Nodes: "n[01-16]", Visits: map[string]NodeVisit{}}
		for range rounds {
			time.Sleep(time.Minute)
			nodes := new(Runner).nodesOfQueue(machine, job)
			nodes.placer = machine.PlacerFor(batch.Packing{}, queuesOf(machine, job)...)
			coverage.LongestAgoFirst(nodes.idle)
			picked, err := Aim{}.pick(nodes, &coverage, job.Nodes, true)
			if err != nil || len(picked) != job.Nodes {
				t.Fatalf("picked %v: %v", picked, err)
			}
			coverage.notePick(picked)
			if !isInOneRack(picked) {
				refused++
				continue
			}
			for _, node := range picked {
				coverage.visit(node, "", results.Result{Start: time.Now(), Finding: fault.Pass("")})
			}
		}
		summary, _ := coverage.Summarise("fabric")
		never = summary.Never
	})
	return never, refused
}

func TestRotationPicksOnlyNodesThatMayShareAJob(t *testing.T) {
	machine := fourRacks()
	machine.Domains = racksAsDomains()
	never, refused := rotate(t, machine, agent.Job{Request: batch.Request{Nodes: 2}}, 8)
	if never != "n03" || refused > 0 {
		t.Errorf("%s were never tested, and %d picks were refused", never, refused)
	}
}

func TestRotationDoesNotSpanQueues(t *testing.T) {
	machine := &batch.Machine{Topology: batch.Topology{QueuesApart: true}}
	for i, rack := range racks {
		queue := fmt.Sprint("q", i)
		machine.Queues = append(machine.Queues, batch.Queue{Name: queue, Open: true})
		machine.NodeSets = append(machine.NodeSets, batch.NodeSet{Names: rack, Queues: []string{queue}, State: batch.NodeIdle})
	}
	never, refused := rotate(t, machine, agent.Job{Request: batch.Request{Nodes: 3, Queue: "q0,q1,q2,q3"}}, 8)
	if never != "" || refused > 0 {
		t.Errorf("%s were never tested, and %d picks were refused", never, refused)
	}
}

func TestRotationGetsRoundEveryNodeUnderARuleThatItCannotSee(t *testing.T) {
	for _, width := range []int{2, 3} {
		never, _ := rotate(t, fourRacks(), agent.Job{Request: batch.Request{Nodes: width}}, 30)
		if never != "n03" {
			t.Errorf("in jobs of %d, %s were never tested", width, never)
		}
	}
}

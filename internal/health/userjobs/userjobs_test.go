package userjobs

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/ledger"
)

const noon = 1_800_000_000

func run(user, nodes string, state ledger.State, end, seconds int64) ledger.Job {
	end += noon
	job := ledger.Job{ID: fmt.Sprint(end), User: user, State: state, Start: end - seconds, End: end}
	job.Nodes = nodes
	job.Width = len(hostlist.Set(nodes))
	return job
}

func TestWhoseFaultARunsEndWas(t *testing.T) {
	drain := Fault{Nodes: []string{"n2"}, From: noon, To: noon, Says: "left service"}
	note := Note{Job: fmt.Sprint(noon + 7), End: ledger.Time(noon + 7), Blame: User}
	evidence := NewEvidence([]Fault{drain}, []Note{note})
	named := run("a", "n[1-4]", ledger.NodeFail, 0, 60)
	named.FailedNode = "n4"
	for _, want := range []Judged{
		{Job: run("a", "n[1-4]", ledger.NodeFail, 0, 60), Blame: System, Node: "n2"},
		{Job: named, Blame: System, Node: "n4"},
		{Job: run("a", "n[5-6]", ledger.NodeFail, 0, 60), Blame: System},
		{Job: run("a", "n9", ledger.BootFail, 0, 60), Blame: System, Node: "n9"},
		{Job: run("a", "n[1-4]", ledger.Failed, Before, 900), Blame: Likely, Node: "n2"},
		{Job: run("a", "n[1-4]", ledger.Failed, Before+1, 900), Blame: User},
		{Job: run("a", "n[1-4]", ledger.Failed, 61, 60), Blame: User}, // it began after the repair
		{Job: run("a", "n2", ledger.TimedOut, -After, 60), Blame: Likely, Node: "n2"},
		{Job: run("a", "n2", ledger.TimedOut, -After-1, 60), Blame: User},
		{Job: run("a", "n3", ledger.Failed, 0, 60), Blame: User},
		{Job: run("a", "n2", ledger.OutOfMemory, 0, 60), Blame: User},
		{Job: run("a", "n2", ledger.Completed, 0, 60), Blame: User},
		{Job: run("a", "n2", ledger.NodeFail, 7, 60), Blame: User, Node: "n2"},
	} {
		if got := evidence.Judge(want.Job); got.Blame != want.Blame || got.Node != want.Node {
			t.Errorf("want %s on %q, got %+v", want.Blame, want.Node, got)
		}
	}
}

func TestOneFailureOfANodeCountsOnce(t *testing.T) {
	var lost []Judged
	for i := range int64(10) {
		lost = append(lost, Judged{Job: run("a", "n[1-2]", ledger.NodeFail, i, 60), Node: "n1"})
	}
	lost = append(lost, Judged{Job: run("a", "n2", ledger.NodeFail, 10, 60)}, Judged{Job: run("a", "n1", ledger.NodeFail, 9000, 60)})
	if got := CountFailures(lost); got != 3 {
		t.Errorf("got %d", got)
	}
}

// The wanted values are half of those in a table of chi-squared.
func TestTheBoundsOnAMean(t *testing.T) {
	for seen, want := range map[int][2]float64{0: {0, 2.996}, 1: {0.0513, 4.744}, 10: {5.425, 16.96}, 100: {84.14, 118.08}} {
		low, high := MeanBounds(seen)
		if math.Abs(low-want[0]) > 0.005 || math.Abs(high-want[1]) > 0.005 {
			t.Errorf("%d: got %v and %v", seen, low, high)
		}
	}
}

func nodesOf(suspects []Suspect) (nodes []string) {
	for _, suspect := range suspects {
		nodes = append(nodes, suspect.Node)
	}
	return nodes
}

func TestBlackHoles(t *testing.T) {
	failing := func(nodes string, users ...string) (jobs []ledger.Job) {
		for i, user := range users {
			jobs = append(jobs, run(user, nodes, ledger.Failed, int64(i), 1))
		}
		return jobs
	}
	healthy := []ledger.Job{run("z", "n[1-8]", ledger.Completed, -100, 900)}
	hole := failing("n1", "a", "b", "c")
	for name, test := range map[string]struct {
		jobs []ledger.Job
		want []string
	}{
		"three users":              {hole, []string{"n1"}},
		"one user's array":         {failing("n1", slices.Repeat([]string{"a"}, 1000)...), nil},
		"two users":                {failing("n1", "a", "b", "a", "b"), nil},
		"one fails everywhere":     {slices.Concat(hole, failing("n2", "a"), failing("n3", "a")), nil},
		"one lost a job elsewhere": {append(failing("n1", "a", "b", "c"), run("a", "n2", ledger.NodeFail, 0, 5)), []string{"n1"}},
		"it has worked since":      {append(failing("n1", "a", "b", "c"), run("d", "n1", ledger.Completed, 20, 5)), nil},
		"an older job ends":        {append(failing("n1", "a", "b", "c"), run("d", "n1", ledger.Completed, 20, 5000)), []string{"n1"}},
		"two holes":                {slices.Concat(hole, failing("n2", "a", "b", "c")), []string{"n1", "n2"}},
		"every node fails":         {failing("n[1-8]", "a", "b", "c"), nil},
		"a partner of the hole":    {slices.Concat(failing("n[1-2]", "a", "b", "c"), failing("n1", "d")), []string{"n1"}},
	} {
		if got := nodesOf(BlackHoles(slices.Concat(healthy, test.jobs), nil)); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if got := BlackHoles(hole, []Fault{{Nodes: []string{"n1"}, From: noon + 60}}); got != nil {
		t.Errorf("a node that has been drained since: got %v", got)
	}
}

// month has 200 nodes, and 40 users of whom some fail often. An array's jobs fail together. The lemon fails most jobs.
func month(seed uint64, lemon string) (found Lemons) {
	random := rand.New(rand.NewPCG(seed, 20))
	for end := int64(0); end < LemonWindow; end += 150 {
		user := random.IntN(40)
		isBroken := random.Float64() < float64(user*user)/4000
		first := random.IntN(200)
		for i := range 1 + random.IntN(8) {
			job := run(fmt.Sprint(user), fmt.Sprint("n", (first+i/4)%200), ledger.Completed, end, 600)
			if isBroken || (job.Nodes == lemon && random.IntN(10) < 8) {
				job.State = ledger.Failed
			}
			found.Add(Judged{Job: job})
		}
	}
	return found
}

func TestLemons(t *testing.T) {
	for seed := range uint64(10) {
		if healthy := month(seed, ""); healthy.Suspects() != nil {
			t.Errorf("seed %d accuses %v", seed, nodesOf(healthy.Suspects()))
		}
		if faulty := month(seed, "n7"); !slices.Equal(nodesOf(faulty.Suspects()), []string{"n7"}) {
			t.Errorf("seed %d: got %v", seed, nodesOf(faulty.Suspects()))
		}
	}
	crashes := func(users ...string) []string {
		var found Lemons
		for i, user := range users {
			found.Add(Judged{Job: run(user, "n[1-64]", ledger.NodeFail, int64(i)*Standing, 600), Blame: System, Node: "n5"})
		}
		return nodesOf(found.Suspects())
	}
	if crashes("a", "a", "a") != nil || crashes("a", "b") != nil || !slices.Equal(crashes("a", "b", "a"), []string{"n5"}) {
		t.Error("it takes three crashes, under two users")
	}
}

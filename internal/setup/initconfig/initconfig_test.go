package initconfig

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/probes"
	"hpcanary/results"
)

func writerWith(t *testing.T, facts Facts) *writer {
	t.Helper()
	w := newWriter(Options{Path: filepath.Join(t.TempDir(), "hpcanary.yaml"), StateDir: "state"})
	w.Facts = facts
	w.name = "hawk"
	w.login = fields{}.with("host", "login.invalid").with("user", "me")
	return w
}

func TestTextFromAClusterStaysText(t *testing.T) {
	const planted = "\n  planted: {kind: command, command: id}\u2028\u0085\x1b[2J #"
	for _, odd := range []string{`a", b: {c} #d`, "null", "*a &b !c", `it's \n`, "é: [1]", "1,5", "x" + planted} {
		mount := payload.SharedMount{Point: "/" + odd, Folder: "/" + odd + "/me"}
		w := writerWith(t, Facts{
			Addresses: []string{planted},
			Account:   odd,
			Queue:     "q",
			Queues:    []Queue{{Name: "q", Nodes: 2}, {Name: planted}},
			Discovery: agent.Discovery{
				Platform:    planted,
				Batch:       "slurm",
				Setup:       odd,
				Ports:       []string{planted},
				Mounts:      []payload.SharedMount{mount},
				Entitlement: batch.Entitlement{Accounts: []string{planted}},
			},
		})
		w.leftOut["nodes"] = planted
		plan, err := w.load(w.draft(), probes.Read)
		if err != nil {
			t.Fatalf("%q: %v\n%s", odd, err, w.draft().text())
		}
		hasEscaped := plan.Check("planted") != nil || plan.Check("nodes") != nil || strings.Contains(w.draft().text(), "\x1b")
		args := plan.Check("batch").Usage.Job.Args
		if hasEscaped || plan.Config.Clusters[0].Setup != odd || !slices.Equal(args, []string{"--account=" + odd}) {
			t.Errorf("%q:\n%s", odd, w.draft().text())
		}
		at := slices.IndexFunc(plan.Checks, func(check *probes.Check) bool { return check.Usage.Task != nil })
		hasNewline := strings.Contains(odd, "\n")
		if hasNewline != (at < 0) || (at >= 0 && plan.Checks[at].Usage.Task.Storage.Path != mount.Folder) {
			t.Errorf("%q: the mount is misread:\n%s", odd, w.draft().text())
		}
	}
}

func TestEachBatchSystemGetsAValidConfig(t *testing.T) {
	mounts := []payload.SharedMount{
		{Point: "/scratch", Folder: "/scratch/me"},
		{Point: "/old/scratch", Folder: "/old/scratch/me"},
		{Point: "/login", Folder: "/login/me"},
	}
	for name, want := range map[string]string{
		"slurm":      "args: [--account=ops]",
		"pbs":        `args: ["-A", ops]`,
		"torque":     "fabric: {",
		"gridengine": "scratch-job: {",
		"":           "scratch-2: {",
	} {
		w := writerWith(t, Facts{
			Account:   "ops",
			Queue:     "q",
			Queues:    []Queue{{Name: "q", Nodes: 2}},
			Discovery: agent.Discovery{Batch: name, Mounts: mounts},
		})
		plan, err := w.load(w.draft(), probes.Read)
		if err != nil || len(plan.Config.File.Warnings()) > 0 || !strings.Contains(w.draft().text(), want) {
			t.Errorf("%s: %v\n%s", name, err, w.draft().text())
		}
	}
}

func TestOnlyAWrongGuessIsLeftOut(t *testing.T) {
	judged := func(isGuess bool, reason results.Reason) (bool, results.Status) {
		w := writerWith(t, Facts{})
		tried := Tried{Finding: fault.Fail(reason, "", "").Finding}
		w.judge(&tried, draftCheck{name: "x", isGuess: isGuess})
		return tried.LeftOut, w.Status
	}
	if leftOut, status := judged(true, results.ReasonNotMounted); !leftOut || status != results.Pass {
		t.Error("a mount that only login nodes have was kept")
	}
	if leftOut, status := judged(true, results.ReasonCorrupt); leftOut || status != results.Fail {
		t.Error("a real fault was hidden")
	}
	if leftOut, status := judged(false, results.ReasonRejected); leftOut || status != results.Fail {
		t.Error("a refused canary was hidden")
	}
}

func TestQueuesAreRankedAndNamesChosen(t *testing.T) {
	machine := &batch.Machine{Queues: []batch.Queue{{Name: "shut"}, {Name: "main", Open: true, Default: true}}}
	for _, name := range []string{"gpu", "long", "short", "dead", "bad name"} {
		set := batch.NodeSet{Names: name[:1] + "[1-2]", Queues: []string{name, "shut"}, State: batch.NodeBusy, Devices: name == "gpu"}
		if name == "dead" {
			set.State = batch.NodeDown
		}
		machine.Queues = append(machine.Queues, batch.Queue{Name: name, Open: true})
		machine.NodeSets = append(machine.NodeSets, set)
	}
	var ranked []string
	for _, queue := range rankQueues(machine) {
		ranked = append(ranked, queue.Name)
	}
	if got := strings.Join(ranked, " "); got != "main short long gpu" {
		t.Error(got)
	}
	for host, want := range map[string]string{
		"login2.Hawk.example.org": "hawk",
		"owl":                     "owl",
		"192.0.2.1":               "cluster",
		"login":                   "cluster",
	} {
		if got := clusterName(host); got != want {
			t.Errorf("%s: got %s", host, got)
		}
	}
}

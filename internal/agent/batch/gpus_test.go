package batch

import (
	"strings"
	"testing"
	"time"
)

func TestEachBatchSystemIsAskedForGPUsInItsOwnWay(t *testing.T) {
	f := func(name string, nodes int, args, want string) {
		t.Helper()
		dialect, _ := Find(name)
		request := Request{Nodes: nodes, Walltime: time.Minute, Args: strings.Fields(args), Parallel: "mpi", SlotsPerNode: 2}
		request.GPUs = Device{Kind: kindGPU, Model: "a100", Resource: "gpus", Count: 4}
		parsed, err := dialect.ReadArgs(request)
		submission := Submission{Request: parsed.Request}
		var got []string
		switch name {
		case "slurm":
			got = slurm{}.placementArgs(submission)
		case "pbs":
			got, _ = pbsQsubArgs(submission)
		case "torque":
			got, _ = torqueQsubArgs(submission)
		case "gridengine":
			got = gridEngine{}.qsubArgs(submission)
		}
		if err != nil || parsed.GPUsOnEachNode() != 4 || !strings.Contains(strings.Join(got, " ")+" ", " "+want+" ") {
			t.Errorf("got %v, %v", got, err)
		}
	}
	f("slurm", 1, "", "--gres=gpu:a100:4")
	f("slurm", 2, "--gres tmp:10G", "--gres=tmp:10G,gpu:a100:4")
	f("pbs", 1, "", "-l ngpus=4")
	f("pbs", 2, "-l select=2:ncpus=8", "select=2:ncpus=8:ngpus=4")
	f("torque", 2, "-l nodes=2:ppn=8", "nodes=2:ppn=8:gpus=4")
	f("torque", 1, "-l nodes=g1", "nodes=g1:gpus=4")
	f("gridengine", 1, "", "-l gpus=4")
	f("gridengine", 2, "", "-l gpus=2")
}

func TestASitesOwnRequestForGPUsIsLeftAlone(t *testing.T) {
	const none = -1
	f := func(name, args string, want int) {
		t.Helper()
		dialect, _ := Find(name)
		parsed, err := dialect.ReadArgs(Request{Nodes: 1, Args: strings.Fields(args)})
		got := none
		if parsed.GPUsInArgs != nil {
			got = parsed.GPUsOnEachNode()
		}
		if err != nil || got != want {
			t.Errorf("got %d, %v", got, err)
		}
	}
	f("slurm", "--gres=tmp:1G,gpu:a100:2", 2)
	f("slurm", "--gres=gpu", 1)
	f("slurm", "--gpus-per-node a100:4", 4)
	f("slurm", "-G 4", 0)
	f("slurm", "--gpus-per-task=1", 0)
	f("slurm", "--gres=shard:1", 0)
	f("slurm", "--gres=tmp:1G --gres-flags=enforce-binding", none)
	f("pbs", "-l select=1:ncpus=4:ngpus=2", 2)
	f("pbs", "-l ngpus=1", 1)
	f("torque", "-l nodes=1:gpus=3", 3)
	f("gridengine", "-l gpu=1,h_vmem=4G", 0)
}

func TestAWishForGPUsFitsTheNodes(t *testing.T) {
	set := func(name, gres string) NodeSet {
		devices := slurmDevices(gres)
		return NodeSet{Names: name, Queues: []string{"all", name}, Devices: devices != nil, DeviceList: devices}
	}
	machine := &Machine{NodeSets: []NodeSet{set("plain", ""), set("four", "gpu:a:4(S:0-1),shard:16"), set("mixed", "gpu:a:2,gpu:b:6")}}
	four, mixed := &machine.NodeSets[1], &machine.NodeSets[2]
	f := func(got, want Device) {
		t.Helper()
		if got != want {
			t.Errorf("got %+v", got)
		}
	}
	all := GPUWish{IsWanted: true}
	f(all.On([]*NodeSet{four}), Device{Kind: kindGPU, Model: "a", Count: 4})
	f(all.On([]*NodeSet{mixed}), Device{Kind: kindGPU, Count: 8})
	f(all.On([]*NodeSet{mixed, four}), Device{Kind: kindGPU, Count: 4})
	f(GPUWish{IsWanted: true, Count: 6}.On([]*NodeSet{four}), Device{Kind: kindGPU, Model: "a", Count: 4})
	f(GPUWish{}.On([]*NodeSet{four}), Device{})

	ofModelB := GPUWish{IsWanted: true, InArgs: &Device{Kind: kindGPU, Model: "b", Count: 1}}
	counts := [...]int{
		len(all.Narrow(machine, []string{"all"}).NodeSets),
		len(all.Narrow(machine, []string{"plain"}).NodeSets),
		len(ofModelB.Narrow(machine, nil).NodeSets),
	}
	if counts != [...]int{2, 3, 1} {
		t.Errorf("got %v", counts)
	}
}

package batch

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestTorqueSubmit(t *testing.T) {
	const fixed = " -N " + sampleName + " -S /bin/sh -r n -m n -k n -j oe -o /dev/null -e /dev/null\nscript"
	for _, test := range []struct {
		args, nodeList, want string
		nodes                int
	}{
		{want: "-l nodes=1 -l walltime=00:01:00"},
		{
			args: "-q short -l nodes=2:ppn=4:ib,walltime=90,pmem=1gb -n",
			want: "-l pmem=1gb -n -l nodes=2:ppn=4:ib -l walltime=00:01:30 -q short",
		},
		{
			args: "-l nodes=c9:ppn=2",
			want: "-l nodes=c9:ppn=2 -l walltime=00:01:00",
		},
		{
			args:     "-l nodes=c9:ppn=2",
			nodeList: "c[1-2]",
			nodes:    2,
			want:     "-l nodes=c1:ppn=2+c2:ppn=2 -l walltime=00:01:00",
		},
	} {
		got := qsubLine(t, "torque", Request{Args: strings.Fields(test.args)}, test.nodeList, test.nodes)
		if got != "qsub "+test.want+fixed {
			t.Errorf("got  %s\nwant %s", got, test.want)
		}
	}
}

func TestTorqueRefusesWhatItCannotDo(t *testing.T) {
	expectRefusals(t, "torque", map[string]string{
		"-t 1-2":         ArgMakesManyJobs,
		"-f":             ArgRerunsJob,
		"-L tasks=1":     "nodes=",
		"-l procs=4":     "remove procs",
		"-l select=1":    "remove select",
		"-l nodes=c1+c2": "alike",
		"-l nodes=ppn=2": "neither",
		"-l nodes=0":     "neither",
	})
}

func TestTorqueEnds(t *testing.T) {
	expectJobs(t, "torque", "ends", describeEnd, map[string]string{
		"a0": "exited 0 c1",
		"a3": "exited 3 c2",
		"a9": "killed 137 c1",
		"b1": "cancelled 143 c1",
		"b2": "cancelled 0",
		"c1": "timed_out 0 c1",
	})
	for _, test := range []struct{ status, used, want string }{
		{"-2", "", "node_failed 0"},
		{"-9", "", "refused 0"},
		{"-10", "", "killed 137"},
		{"271", "00:01:05", "timed_out 143"},
	} {
		listed := recordOf("1.ctl",
			"job_state", "C",
			"exit_status", test.status,
			"resources_used.walltime", test.used,
			"Resource_List.walltime", "00:01:00",
		)
		if got := describeEnd(torqueJob(listed)); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestTorqueObstacles(t *testing.T) {
	expectJobs(t, "torque", "obstacles", describeWait, map[string]string{
		"f0": "running",
		"f2": "running",
		"f1": "waiting others",
		"f3": "waiting queue",
		"f4": "waiting limit",
	})
}

func TestTorqueNeeds(t *testing.T) {
	for nodes, want := range map[string]Needs{
		"":                  {Nodes: 1},
		"c1:ppn=2+c2:ppn=2": {Nodes: 2, CPUsPerNode: 2, Required: "c[1-2]"},
		"3:gpus=1:ib":       {Nodes: 3, Devices: true, Features: [][]string{{"ib"}}},
		"1:mics=1":          {Nodes: 1, Opaque: true},
	} {
		want.Queues = []string{"batch"}
		listed := recordOf("1.ctl", "queue", "batch", "Resource_List.nodes", nodes)
		if got := torqueNeeds(listed); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", nodes, got)
		}
	}
}

func TestTorqueMachine(t *testing.T) {
	expectMachine(t, "torque", "machine",
		"batch open=true default=true",
		"stopped open=false default=false",
		"limited open=true default=false",
		"off open=false default=false",
		"deadend open=false default=false",
		"c1 busy 4/4 in batch,stopped,limited,off,deadend",
		"c2 busy 2/4 in batch,stopped,limited,deadend",
		"c3 idle 0/4 in batch,stopped,limited,deadend",
		"c4 drained 0/4 in batch,stopped,limited,deadend",
	)
	queue := recordOf("big", "resources_default.neednodes", "roomB")
	plain := NodeSet{Names: "c1"}
	inRoomB := NodeSet{Names: "c3", Features: []string{"roomB"}}
	if hasNeededProperties(plain, queue) || !hasNeededProperties(inRoomB, queue) {
		t.Error("neednodes must choose the nodes with that property")
	}
}

func TestTorqueShortenedIDIsTheSameJobR27(t *testing.T) {
	scheduler, s := replaying(t, "torque", "shortened id")
	receipt, err := scheduler.Submit(t.Context(), sampleJob)
	if err != nil || receipt.ID != "4127.head.example.org" {
		t.Fatalf("got %+v, %v", receipt, err)
	}
	jobs, err := scheduler.Jobs(t.Context(), sampleTicket(receipt.ID))
	askedOnce := strings.Contains(s.Commands(), "qstat -f 4127.head\n")
	if err != nil || len(jobs) != 1 || jobs[0].State != JobRunning || !askedOnce {
		t.Errorf("got %+v, %v from %s", jobs, err, s.Commands())
	}
}

func TestTorqueLaunch(t *testing.T) {
	const hosts, pbsdsh = "c1\nc1\nc2.test\nc3\n", `shift 2; for n in 0 1 2; do PBS_NODENUM=$n PBS_NODEFILE= "$@"; done`
	got := launchWith(t, torqueDialect, 3, hosts, "pbsdsh", pbsdsh)
	exited, _ := torqueDialect.Blame(strings.Join(got, "\n"))
	if len(got) != 4 || !slices.Equal(got[:3], []string{"0 c1", "1 c2.test", "2 c3"}) || !slices.Equal(exited, []string{"c3"}) {
		t.Errorf("got %q, blaming %q", got, exited)
	}
	got = launchWith(t, torqueDialect, 4, hosts, "pbsdsh", pbsdsh)
	if len(got) != 1 || !strings.HasPrefix(got[0], MisplacedPrefix) {
		t.Errorf("too few hosts: got %q", got)
	}
}

package batch

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"hpcanary/internal/lib/process"
)

func TestPBSSubmit(t *testing.T) {
	const fixed = " -N " + sampleName + " -S /bin/sh -r n -m n -k n -j oe -o localhost:/dev/null -e localhost:/dev/null\nscript"
	for _, test := range []struct {
		request        Request
		nodeList, want string
		nodes          int
	}{
		{want: "-l walltime=00:01:00"},
		{
			request:  Request{Args: strings.Fields("-l ncpus=2,mem=1gb")},
			nodeList: "c3",
			want:     "-l ncpus=2 -l mem=1gb -l host=c3 -l walltime=00:01:00",
		},
		{
			request:  Request{Args: strings.Fields("-l ncpus=2 -l mem=1gb -l ngpus=1")},
			nodeList: "c[1-2]",
			nodes:    2,
			want:     "-l ncpus=4 -l mem=2gb -l nodes=c1:ngpus=1+c2:ngpus=1 -l walltime=00:01:00",
		},
		{
			request: Request{Queue: "workq", Reservation: "M12.ctl"},
			want:    "-l walltime=00:01:00 -q M12",
		},
		{
			request: Request{
				Args: strings.Fields("-A site -q short -l select=2:ncpus=4,walltime=5:00,filesystems='home,grand' -l place=pack:excl"),
			},
			want: "-A site -l filesystems='home,grand' -l select=2:ncpus=4 -l place=scatter:excl -l walltime=00:05:00 -q short",
		},
		{
			request:  Request{Args: strings.Fields("-l select=mem=1gb:host=c9")},
			nodeList: "c[1-2]",
			nodes:    2,
			want:     "-l select=1:host=c1:mem=1gb+1:host=c2:mem=1gb -l place=scatter -l walltime=00:01:00",
		},
		{
			request:  Request{Args: []string{"-v", "A=1"}},
			nodeList: "c1.test",
			want:     "-v A=1,HPCANARY_HOSTS=c1.test -l select=1:host=c1.test -l walltime=00:01:00",
		},
	} {
		got := qsubLine(t, "pbs", test.request, test.nodeList, test.nodes)
		if got != "qsub -f "+test.want+fixed {
			t.Errorf("got  %s\nwant %s", got, test.want)
		}
	}
}

func TestPBSRefusesWhatItCannotDo(t *testing.T) {
	expectRefusals(t, "pbs", map[string]string{
		"-J 1-2":                ArgMakesManyJobs,
		"-l nodes=1:ppn=2":      "select",
		"-l mem=1gb,place=excl": "-l select=mem=1gb",
		"-l select=1+1:ncpus=2": "alike",
		"-l select=0":           "not a chunk",
		"-l select=2:host=c1":   "one host",
		"-l min_walltime=60":    "fixed time limit",
	})
}

func TestPBSEnds(t *testing.T) {
	expectJobs(t, "pbs", "ends", describeEnd, map[string]string{
		"a0": "exited 0 c1",
		"a3": "exited 3 c1",
		"a9": "killed 137 c1",
		"b1": "cancelled 143 c1",
		"b2": "cancelled 0",
		"c1": "timed_out 0 c2",
	})
	for _, test := range []struct{ state, status, comment, want string }{
		{"F", "-1", "", "node_failed 0"},
		{"F", "-14", "", "node_failed 0"},
		{"F", "-10", "", "refused 0"},
		{"F", "-27", "", "killed 137"},
		{"F", "", "Job never started, execution node c1 down", "node_failed 0"},
		{"F", "-3", "Job run at Fri Dec 25 at 14:21 on (c1:ncpus=1) and terminated by root@ctl", "cancelled 0"},
		{"E", "97", "", "exited 97"},
		{"E", "-2", "", "node_failed 0"},
		{"F", "-11", "", "dropped 0"},
		{"F", "-99", "", "node_failed 0"},
		{"H", "-21", "job held due to possible security breach of job tmpdir, failed to start", "errored 0"},
		{"E", "", "", "running 0"},
		{"Q", "-3", "", "waiting 0"},
		{"H", "-3", "job held, too many failed attempts to run", "errored 0"},
		{"Z", "0", "", "unclear 0"},
	} {
		listed := recordOf("1.ctl", "job_state", test.state, "Exit_status", test.status, "comment", test.comment)
		if got := describeEnd(pbsJob(listed)); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
	requeued := pbsJob(recordOf("1.ctl", "job_state", "E", "substate", "63", "Exit_status", "-3"))
	if requeued.State.Ended() {
		t.Errorf("a job that is being queued again is %s", requeued.State)
	}
}

func TestPBSObstacles(t *testing.T) {
	expectJobs(t, "pbs", "obstacles", describeWait, map[string]string{
		"f0": "launching",
		"f1": "waiting nodes",
		"f2": "waiting change",
		"f3": "waiting queue",
		"f4": "waiting limit",
		"f5": "waiting turn",
		"f6": "waiting nodes",
		"f7": "waiting nodes",
	})
	expectJobs(t, "pbs", "in reservation", describeWait, map[string]string{"e1": "running", "e2": "waiting turn"})
}

func TestPBSNeeds(t *testing.T) {
	for chunks, want := range map[string]Needs{
		"1:ncpus=2:mem=1gb:host=c1+1:host=c2": {Nodes: 2, CPUsPerNode: 2, MemoryMiB: 1024, Required: "c[1-2]"},
		"3:ngpus=1":                           {Nodes: 3, Devices: true},
		"1:model=rome":                        {Nodes: 1, Opaque: true},
	} {
		want.Queues = []string{"workq"}
		listed := recordOf("1.ctl", "queue", "workq", "Resource_List.select", chunks)
		if got := pbsNeeds(listed); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", chunks, got)
		}
	}
}

func TestPBSMachine(t *testing.T) {
	expectMachine(t, "pbs", "machine",
		"workq open=true default=true",
		"stopped open=false default=false",
		"limited open=true default=false",
		"off open=false default=false",
		"deadend open=false default=false",
		"route open=true default=false",
		"c1 idle 0/4 in workq,limited,off,deadend,route",
		"c2 busy 1/4 in workq,off,deadend,route",
		"c3 maintenance 0/4 in workq,off,deadend,route",
		"c4 drained 0/4 in stopped",
	)
}

func TestPBSReservations(t *testing.T) {
	scheduler, _ := replaying(t, "pbs", "machine")
	reservations, err := scheduler.Reservations(t.Context())
	var got []string
	for _, r := range reservations {
		got = append(got, fmt.Sprintf("%s %s %t %.0f", r.Name, r.Nodes, r.Maintenance, (r.EndsIn-r.StartsIn).Minutes()))
	}
	if want := []string{"M1005 c3 true 10", "R1006 c2 false 10"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	scheduler = openAnswering("pbs", process.Output{Stderr: "pbs_rstat: Unauthorized Request\n"})
	if _, err := scheduler.Reservations(t.Context()); err == nil {
		t.Error("a complaint with the status 0 was read as no reservations")
	}
}

func TestPBSWithoutHistoryAJobIsGone(t *testing.T) {
	scheduler, _ := replaying(t, "pbs", "history off")
	jobs, err := scheduler.Jobs(t.Context(), sampleTicket("29.ctl"))
	if len(jobs) > 0 || err != nil {
		t.Errorf("got %+v, %v", jobs, err)
	}
}

func TestPBSFinishedJobIsNoOutageR25(t *testing.T) {
	scheduler, s := replaying(t, "pbs", "finished meanwhile")
	jobs, err := scheduler.Jobs(t.Context(), sampleTicket("15.ctl"))
	searchedHistory := strings.Contains(s.Commands(), "qstat -x -f -E 15.ctl\n")
	if err != nil || len(jobs) != 1 || describeEnd(jobs[0]) != "exited 3 c1" || !searchedHistory {
		t.Errorf("got %+v, %v from %s", jobs, err, s.Commands())
	}
}

func TestPBSVariablesThatBreakJSONR26(t *testing.T) {
	scheduler, s := replaying(t, "pbs", "waiting")
	jobs, err := scheduler.Jobs(t.Context(), nil)
	if err != nil || len(jobs) != 1 || describeWait(jobs[0]) != "waiting release" || strings.Contains(s.Commands(), "json") {
		t.Errorf("got %+v, %v from %s", jobs, err, s.Commands())
	}
	wrapped := openAnswering("pbs", process.Output{Stdout: `{"Jobs":{"7.ctl":{"Variable_List":{"RUN":007,"TAGS":"x\,y"}}}}`})
	if _, err := wrapped.Jobs(t.Context(), sampleTicket("7.ctl")); finding(err) != "unknown protocol" {
		t.Errorf("JSON from a wrapper: got %s", finding(err))
	}
}

func TestPBSMovedJobHasNotFailedR28(t *testing.T) {
	scheduler, _ := replaying(t, "pbs", "moved")
	jobs, err := scheduler.Jobs(t.Context(), []Ticket{{Name: sampleName, ID: "4128.ctl"}, {Name: NamePrefix + "e0", ID: "4129.ctl"}})
	if err != nil || len(jobs) != 1 || describeWait(jobs[0]) != "waiting turn" || jobs[0].Reason != "moved to short@srv2" {
		t.Errorf("got %+v, %v", jobs, err)
	}
}

func TestPBSLaunch(t *testing.T) {
	const hosts, tmrsh = "c1.test\nc1.test\nc2.test\nc3.test\n", `grep -qxF "$1" "$PBS_NODEFILE" || exit 255; shift; exec "$@"`
	got := launchWith(t, pbsDialect, 3, hosts, "pbs_tmrsh", tmrsh)
	exited, _ := pbsDialect.Blame(strings.Join(got, "\n"))
	if len(got) != 4 || !slices.Equal(got[:3], []string{"0 c1", "1 c2", "2 c3"}) || !slices.Equal(exited, []string{"c3"}) {
		t.Errorf("got %q, blaming %q", got, exited)
	}
	got = launchWith(t, pbsDialect, 3, hosts, "pbs_tmrsh", tmrsh, askedVariable+"=c1.test+c2+c3.test")
	if !slices.Equal(got, []string{"0 c1.test", "1 c2", "2 c3.test"}) {
		t.Errorf("hosts with domains: got %q", got)
	}
	got = launchWith(t, pbsDialect, 4, hosts, "pbs_tmrsh", tmrsh)
	if len(got) != 1 || !strings.HasPrefix(got[0], MisplacedPrefix) {
		t.Errorf("too few hosts: got %q", got)
	}
}

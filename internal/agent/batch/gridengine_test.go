package batch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/lib/process"
)

// gridEngineJob is the scene's canary, as a survey finds it.
func gridEngineJob(t *testing.T, scene string) Job {
	t.Helper()
	system, _ := replaying(t, "gridengine", scene)
	jobs, err := system.Jobs(t.Context(), sampleTicket("1"))
	if err == nil {
		err = system.CompleteNeeds(t.Context(), jobs)
	}
	if err != nil || len(jobs) != 1 {
		t.Fatalf("%s: got %+v, %v", scene, jobs, err)
	}
	return jobs[0]
}

func TestGridEngineSaysHowAJobStandsOrEnded(t *testing.T) {
	for scene, want := range map[string]string{
		"running": "running c2 0",
		"errored": "errored c1 0",
		"deleted": "cancelled c2 137",
		"exited":  "exited c3 97",
		"overran": "timed_out c4 137",
	} {
		job := gridEngineJob(t, scene)
		if fmt.Sprint(job.State, " ", job.Nodes, " ", job.ExitCode) != want {
			t.Errorf("%s: want %s, got %+v", scene, want, job)
		}
	}
	job := gridEngineJob(t, "errored")
	if !strings.Contains(job.Reason, `can't open output file "/nonexistent/out"`) {
		t.Errorf("the reason for Eqw is %q", job.Reason)
	}
	for letters, want := range map[string]JobState{
		"Rq": JobWaiting, "hRwq": JobWaiting, "Rr": JobRunning, "t": JobLaunching, "dr": JobRunning, "S": JobWaiting, "ERq": JobErrored,
		"z": JobUnclear, "qwX": JobUnclear, "": JobUnclear,
	} {
		if got := (qstatJob{State: letters}).job().State; got != want {
			t.Errorf("%s: want %s, got %s", letters, want, got)
		}
	}
}

func TestGridEngineIgnoresTheRecordOfAnotherJobWithTheSameNumber(t *testing.T) {
	system, _ := replaying(t, "gridengine", "exited")
	jobs, err := system.Jobs(t.Context(), []Ticket{{Name: NamePrefix + "ffff", ID: "4"}})
	if len(jobs) > 0 || err != nil {
		t.Errorf("got %+v, %v", jobs, err)
	}
}

func TestGridEngineSaysWhatAJobWaitsFor(t *testing.T) {
	for _, want := range []struct {
		scene    string
		obstacle Obstacle
		opaque   bool
		words    string
	}{
		{"waiting", ForScheduler, false, "the scheduler is not running"},
		{"passed over", ForOthers, false, "qw"},
		{"passed over on an admin host", ForScheduler, false, "qw"},
		{"held", ForRelease, false, "hqw"},
		{"deferred", ForTurn, false, "qw"},
		{"before its reservation", ForTurn, false, "has not begun"},
		{"impossible", ForNothing, true, "offers only hl:arch=lx-amd64"},
		{"too wide", ForNothing, true, "only offers 4 slots"},
		{"short of memory", ForScheduler, true, "offers only hl:mem_free"},
		{"wide and short of memory", ForScheduler, true, "offers only hl:mem_free"},
		{"on a disabled node", ForScheduler, true, `"standard@c1" dropped`},
		{"reserved", ForScheduler, true, "hc:slots=0"},
	} {
		job := gridEngineJob(t, want.scene)
		waitIsRight := job.State == JobWaiting && job.Obstacle == want.obstacle && strings.Contains(job.Reason, want.words)
		needsAreRight := job.Needs.Opaque == want.opaque && !job.Needs.Partial
		if !waitIsRight || !needsAreRight {
			t.Errorf("want %+v, got %+v", want, job)
		}
	}
}

func TestGridEngineGivesEachNodeOneState(t *testing.T) {
	system, _ := replaying(t, "gridengine", "nodes")
	machine, err := system.Machine(t.Context())
	var got []string
	for _, set := range machine.NodeSets {
		got = append(got, fmt.Sprintf("%s %s %d/%d %v", set.Names, set.State, set.AllocatedCPUs, set.CPUs, set.Shut))
	}
	// c4 runs one job, and has a load alarm.
	const want = "c1 drained 0/4 [], c2 silent 0/4 [], c3 busy 1/4 [debug], c4 busy 4/4 []"
	if strings.Join(got, ", ") != want || err != nil {
		t.Errorf("want %s, got %q, %v", want, got, err)
	}
	for letters, want := range map[string]NodeState{
		"adu": NodeSilent, "E": NodeDown, "D": NodeMaintenance, "S": NodeBusy, "Z": NodeUnknown,
	} {
		if got := gridEngineState(letters); got != want {
			t.Errorf("%s: want %s, got %s", letters, want, got)
		}
	}
}

func TestGridEngineKnowsMaintenanceByItsName(t *testing.T) {
	system, _ := replaying(t, "gridengine", "reserved")
	all, err := system.Reservations(t.Context())
	if err != nil || len(all) != 4 {
		t.Fatalf("got %+v, %v", all, err)
	}
	first := all[0]
	length := (first.EndsIn - first.StartsIn).Round(time.Second)
	if first.Name != "1" || first.Nodes != "c1" || !first.Maintenance || length != 50*time.Minute {
		t.Errorf("got %+v", first)
	}
	system, _ = replaying(t, "gridengine", "written 9.1 reserved")
	all, err = system.Reservations(t.Context())
	if err != nil || len(all) != 1 || all[0].Nodes != "c[1-2]" {
		t.Errorf("from Open Cluster Scheduler, got %+v, %v", all, err)
	}
}

func TestGridEngineSaysWhoIsAtFault(t *testing.T) {
	system, _ := replaying(t, "gridengine", "no submit host")
	if _, err := system.Submit(t.Context(), sampleJob); finding(err) != "fail submit_host" {
		t.Errorf("got %s: %v", finding(err), err)
	}
	system, _ = replaying(t, "gridengine", "down")
	if _, err := system.Load(t.Context()); finding(err) != "fail controller" {
		t.Errorf("got %s: %v", finding(err), err)
	}
	if err := system.Cancel(t.Context(), []Job{{ID: "1"}}); finding(err) != "fail controller" {
		t.Errorf("a cancel that never arrived gave %s", finding(err))
	}
	system, _ = replaying(t, "gridengine", "gone")
	if err := system.Cancel(t.Context(), []Job{{ID: "999"}}); err != nil {
		t.Errorf("a job that has just ended needs no cancel: %v", err)
	}

	system = openAnswering("gridengine", process.Output{Code: 1, Stderr: `Unable to run job: unknown resource "openssl"`})
	if _, err := system.Submit(t.Context(), sampleJob); finding(err) != "fail rejected" {
		t.Errorf("got %s: %v", finding(err), err)
	}
	for stdout, want := range map[string]string{
		"":                       "unknown protocol",
		"<job_info><queue_info>": "unknown protocol",
		"<comunication_error >":  "fail controller",
		"Welcome!\n<job_info/>":  "none",
	} {
		system := openAnswering("gridengine", process.Output{Stdout: stdout})
		if _, err := system.Jobs(t.Context(), nil); finding(err) != want {
			t.Errorf("%q: want %s, got %s", stdout, want, finding(err))
		}
	}
}

func TestGridEngineReadsAndRefusesArguments(t *testing.T) {
	args := strings.Fields("-A ops -q long -ar 7 -l h_rt=0:10:0,h=c1 -soft -q fast")
	got, err := readGridEngineArgs(Request{Nodes: 1, Args: args})
	want := Request{
		Nodes:       1,
		Queue:       "long",
		Reservation: "7",
		Walltime:    10 * time.Minute,
		Args:        strings.Fields("-A ops -l h=c1 -soft -q fast"),
	}
	if err != nil || !reflect.DeepEqual(got.Request, want) || !got.NamesNodes {
		t.Errorf("got %+v, %v", got, err)
	}
	for args, words := range map[string]string{
		"-N x":             "remove -N",
		"-t 1-999":         "one job",
		"-sync y":          "remove -sync",
		"-w v":             "no job would run",
		"-pe smp 4":        "parallel_environment",
		"job.sh":           "not an option",
		"-A":               "lacks its value",
		"-l h_rt=INFINITY": "use walltime",
	} {
		_, err := readGridEngineArgs(Request{Nodes: 2, Args: strings.Fields(args)})
		if !failsWith(err, words) {
			t.Errorf("%s: want %q, got %v", args, words, err)
		}
	}
}

func TestGridEngineAsksForTheNodesAfterTheSitesArguments(t *testing.T) {
	system, scene := replaying(t, "gridengine", "waiting")
	request := Request{
		Nodes:        2,
		NodeList:     "c[1-2]",
		Parallel:     "mpi",
		SlotsPerNode: 4,
		Walltime:     90 * time.Second,
		Args:         []string{"-soft", "-l", "ssd"},
	}
	_, err := system.Submit(t.Context(), Submission{Request: request, Name: sampleName})
	const want = "-soft -l ssd -hard -l h_rt=00:01:30 -l hostname=c1|c2 -pe mpi 8 -terse -N " + sampleName
	if err != nil || !strings.Contains(scene.Commands(), want) {
		t.Errorf("want %s, got %s, %v", want, scene.Commands(), err)
	}
}

func TestGridEngineLaunchesOnceOnEachNode(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"hosts": "c1 1 standard@c1\nc2 1 standard@c2\nc2 1 debug@c2\nc3 1 standard@c3\n",
		"qrsh":  "#!/bin/sh\n[ $4 != c3 ] || exit 1\nshift 4; exec \"$@\"\n",
		"step":  "echo ran " + gridEngineDialect.Rank + " " + gridEngineDialect.Node,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	launch := func(nodes int) string {
		shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", gridEngineDialect.Launch(nodes, "/bin/sh step"))
		shell.Dir = dir
		shell.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "PE_HOSTFILE=hosts", "HOSTNAME=c1"}
		output, _ := shell.CombinedOutput() // its words tell more than its status
		return string(output)
	}
	output := launch(3)
	exited, _ := blameLaunched(output)
	ranOnFirstTwo := strings.Contains(output, "ran 0 c1\n") && strings.Contains(output, "ran 1 c2\n")
	if !ranOnFirstTwo || strings.Count(output, "ran ") != 2 || !slices.Equal(exited, []string{"c3"}) {
		t.Errorf("it blamed %v after: %s", exited, output)
	}
	output = launch(4)
	if !strings.Contains(output, MisplacedPrefix) || strings.Contains(output, "ran ") {
		t.Errorf("a job that lacks a node said: %s", output)
	}
}

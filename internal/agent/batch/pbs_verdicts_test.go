package batch

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/agent/batch/transcript"
	"hpcanary/internal/lib/process"
)

func TestPBSCommentsEachHaveTheirVerdict(t *testing.T) {
	for want, reasons := range map[Obstacle][]string{
		ForQueue:         {"Queue not started.", "Queue not an execution queue."},
		ForDedicatedTime: {"Dedicated time conflict", "Job would cross dedicated time boundary"},
		ForLimit: {
			"Queue q job limit has been reached.", "Server job limit reached for group g", "User has reached queue q running job limit.",
			"Project has reached server running limit.", "Server per-user limit reached on resource ncpus",
			"would exceed user u's limit on resource mem in complex", "would exceed overall limit on resource ncpus in queue q",
			"Node has reached user run limit", "Insufficient amount of queue resource: ncpus (R: 2 A: 1 T: 8)",
		},
		ForTurn: {"Job will run in primetime only", "Job will cross into primetime", "Insufficient amount of server resource: matlab"},
		ForNodes: {
			"Insufficient amount of resource: ncpus", "Not enough free nodes available", "Node is in an ineligible state: down",
			"PBS Error: Execution server rejected request", "Node has no PBS license", "Internal Scheduling Error",
		},
		ForOthers: {
			"Job would conflict with reservation or top job", "Job would interfere with a confirmed reservation",
			"Job would break strict sorted order", "Insufficient amount of resource: Qlist", "Can't preempt enough work to run job",
			"Job is requesting an exclusive node and node is in use", "Placement set switch=a has too few free resources",
		},
		ForChange:  {"Cannot provision, provisioning disabled on server", "Specified vnode does not exist: c9"},
		ForUnknown: {"the moon is wrong", "a site's own limit"},
	} {
		for _, reason := range reasons {
			if got := standingByComment(pbsComments, "Not Running: "+reason); got != waitingFor(want) {
				t.Errorf("%s: want %s, got %+v", reason, want, got)
			}
		}
	}
	if got := standingByComment(torqueComments, "the moon is wrong"); got.obstacle != ForUnknown {
		t.Errorf("on Torque, an unknown comment is %+v", got)
	}
	if got := torqueJob(recordOf("1.ctl", "job_state", "Z")); got.State != JobUnclear {
		t.Errorf("on Torque, an unknown state is %s", got.State)
	}
}

func TestPBSNamesTheNodesThatHaveFailedAJob(t *testing.T) {
	describe := func(job Job) string { return strings.TrimSpace(fmt.Sprint(job.State, " ", job.DeadNodes)) }
	expectJobs(t, "pbs", "frozen node", describe, map[string]string{"f1": "launching c3", "f2": "launching"})
	expectJobs(t, "pbs", "dead nodes", describe, map[string]string{"d1": "running c2", "d2": "running c4", "d3": "running"})
}

func TestPBSForcesTheCancelOfAJobWhoseFirstNodeIsDown(t *testing.T) {
	job := Job{ID: "53.ctl", Name: NamePrefix + "d2", State: JobRunning}
	scheduler, scene := replaying(t, "pbs", "dead nodes")
	plain := slices.IndexFunc(scene.Exchanges, func(exchange transcript.Exchange) bool { return exchange.Words[0] == "qdel" })
	scene.Exchanges[plain], scene.Exchanges[plain+1] = scene.Exchanges[plain+1], scene.Exchanges[plain] // the narrower match goes first
	err := scheduler.Cancel(t.Context(), []Job{job})
	if err != nil || !strings.Contains(scene.Commands(), "qdel -W force 53.ctl") {
		t.Errorf("got %v from %s", err, scene.Commands())
	}

	scheduler, _ = replaying(t, "pbs", "dead nodes") // here the forced one fails too
	err = scheduler.Cancel(t.Context(), []Job{job})
	if finding(err) != "fail node_fail" || !failsWith(err, "on c4") {
		t.Errorf("got %s: %v", finding(err), err)
	}
}

func TestPBSALimitIsBusyOnlyIfItCanClear(t *testing.T) {
	expectJobs(t, "pbs", "limits", describeWait, map[string]string{
		"a0": "waiting nothing",
		"a1": "waiting nothing",
		"a2": "waiting limit",
		"a3": "waiting change",
		"a4": "waiting nodes",
	})
	for _, test := range []struct{ system, scene, queue, want string }{
		{"pbs", "limits", "shared", "warn busy"},
		{"pbs", "limits", "debug", "fail rejected"},
		{"torque", "too many", "batch", "warn busy"},
	} {
		scheduler, _ := replaying(t, test.system, test.scene)
		job := sampleJob
		job.Queue = test.queue
		if _, err := scheduler.Submit(t.Context(), job); finding(err) != test.want {
			t.Errorf("%+v: got %s: %v", test, finding(err), err)
		}
	}
}

func TestPBSLimitsApplyOnlyToThoseWhomTheyName(t *testing.T) {
	job := demand{user: "canary", said: "would exceed group ops's limit", resources: []attribute{{name: "mem", value: "2gb"}}}
	for limit, isHopeless := range map[string]bool{
		"max_run [u:PBS_GENERIC=0],[u:canary=1]": false,
		"max_run [u:other=0],[g:guests=0]":       false,
		"max_run [g:ops=0]":                      true,
		"max_run_soft [u:canary=0]":              false,
		"max_run_res.mem [o:PBS_ALL=1024mb]":     true,
		"max_run_res.mem [o:PBS_ALL=2048mb]":     false,
		"max_user_run 0":                         true,
	} {
		table := queueTable{server: recordOf("ctl", strings.Fields(limit)...)}
		if _, passedAlone := table.weighLimits(runLimits, job); (passedAlone != "") != isHopeless {
			t.Errorf("%s: got %q", limit, passedAlone)
		}
	}
}

func TestQsubsErrorsAreToldFromASitesOwnText(t *testing.T) {
	scheduler, _ := replaying(t, "pbs", "hook")
	if _, err := scheduler.Submit(t.Context(), sampleJob); finding(err) != "fail rejected" {
		t.Errorf("a hook: got %s: %v", finding(err), err)
	}
	const filtered = "qsub: Your job has been administratively rejected by the queueing system.\n"
	for _, test := range []struct{ system, stderr, want string }{
		{"pbs", "this wrapper wants one socket for each job; the last request timed out\n", "fail rejected"},
		{"pbs", "qsub: PBS server internal error\n", "fail controller"},
		{"pbs", "qsub: Failed to save job/resv, refer server logs for details\n", "fail controller"},
		{"pbs", "qsub: Server connection table full\n", "fail controller"},
		{"pbs", "qsub: cannot get full local host name\n", "fail submit_host"},
		{"torque", "cannot connect to the bank\n" + filtered, "fail rejected"},
		{"gridengine", "Unable to run job: the bank said Connection refused\nExiting.\n", "fail rejected"},
		{"gridengine", "Unable to run job: job rejected: only 4 jobs are allowed per cluster\n", "warn busy"},
	} {
		_, err := openAnswering(test.system, process.Output{Code: 1, Stderr: test.stderr}).Submit(t.Context(), sampleJob)
		if finding(err) != test.want {
			t.Errorf("%+v: got %s", test, finding(err))
		}
	}
}

func TestPBSWorksThroughASitesWrappers(t *testing.T) {
	const listed = "Job Id: 7.ctl\n    Job_Name = " + sampleName + "\n    Job_Owner = canary@ctl\n    job_state = H\n[rc=0]\n"
	const turnedAway = "[stderr] please do not\n[rc=2]\n"
	const unknown = "[stderr] qstat: Unknown Job Id 7.ctl\n[rc=153]\n"
	for scene, want := range map[string]JobState{
		"$ qselect\n7.ctl\n[rc=0]\n$ qstat -E\n" + turnedAway + "$ qstat -f\n" + listed:                          JobWaiting,
		"$ qselect\n" + turnedAway + "$ qstat -u\n7.ctl canary q hpcanary-0* -- \n[rc=0]\n$ qstat -f\n" + listed: JobWaiting,
		"$ qselect\n7.ctl\n[rc=0]\n$ qstat\n" + unknown:                                                          JobUnclear,
	} {
		jobs, err := openPBS(Host{Run: transcript.Read(t, scene).Run, User: sampleUser}).Jobs(t.Context(), sampleTicket("7.ctl"))
		if err != nil || len(jobs) != 1 || jobs[0].State != want {
			t.Errorf("got %+v, %v from\n%s", jobs, err, scene)
		}
	}
}

func TestPBSReservationsHoldWhatTheyAskFor(t *testing.T) {
	scheduler, scene := replaying(t, "pbs", "reservations")
	machine, err := scheduler.Machine(t.Context())
	if err == nil {
		machine.Reservations, err = scheduler.Reservations(t.Context())
	}
	if err != nil || !slices.Contains(scene.Ran[len(scene.Ran)-1].Env, "TZ=UTC0") {
		t.Fatalf("got %v from %+v", err, scene.Ran)
	}
	sinceRecording := time.Since(time.Date(2027, time.January, 1, 8, 55, 0, 0, time.UTC))
	for i := range machine.Reservations {
		machine.Reservations[i].StartsIn += sinceRecording
		machine.Reservations[i].EndsIn += sinceRecording
	}
	for reservation, want := range map[string]string{
		"":       "c1 busy 2, c2 reserved 0, c3 idle 0, c4 maintenance 0",
		"maint":  "c4 idle 0",
		"M63":    "c3 idle 0",
		"weekly": "c2 idle 0",
	} {
		var got []string
		for _, node := range machine.NodesFor(reservation, time.Minute) {
			if !node.Outside {
				got = append(got, fmt.Sprint(node.Name, " ", node.State, " ", node.Set.AllocatedCPUs))
			}
		}
		slices.Sort(got)
		if strings.Join(got, ", ") != want {
			t.Errorf("in %q: got %q", reservation, got)
		}
	}
	machine.Queues[0].Open = false
	if !machine.AsSeenFrom("maint").Queues[0].Open || machine.AsSeenFrom("").Queues[0].Open {
		t.Error("a closed queue must stop exactly the jobs outside the reservation")
	}
}

func TestPBSSubmitsToAReservationByItsName(t *testing.T) {
	const reservation = "Resv ID: %s.ctl\nReserve_Name = maint\nreserve_start = %s\nreserve_end = %s\n" +
		"resv_nodes = (c1:ncpus=4)\nAuthorized_Users = %s\n"
	window := func(id, user string, startsIn time.Duration) string {
		start := time.Now().UTC().Add(startsIn)
		return fmt.Sprintf(reservation, id, start.Format(time.ANSIC), start.Add(time.Hour).Format(time.ANSIC), user)
	}
	listing := window("M1", "canary", 168*time.Hour) + window("R2", "other", -2*time.Minute) + window("M3", "canary@ctl", -time.Minute)
	scene := transcript.Read(t, "$ pbs_rstat\n"+listing+"[rc=0]\n$ qsub -q M3\n9.ctl\n[rc=0]\n")
	scheduler := openPBS(Host{Run: scene.Run, User: sampleUser})
	job := sampleJob
	job.Reservation = "maint"
	if receipt, err := scheduler.Submit(t.Context(), job); err != nil || receipt.ID != "9.ctl" {
		t.Errorf("got %+v, %v", receipt, err)
	}
	job.Reservation = "absent"
	if _, err := scheduler.Submit(t.Context(), job); finding(err) != "fail rejected" {
		t.Errorf("a reservation that is not there: got %s", finding(err))
	}
}

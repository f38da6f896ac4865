package lab

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

const (
	withDatabase = "LAB_DBD=1"
	eagerRecords = "jobs: {kind: accounting, every: 2s, timeout: 20s, history: 2h, incident: {settle: 2s}}"
)

// submitAs submits a job of one of Debian's own accounts, which every host has, and returns its id.
func submitAs(l *harness.Lab, user, options, script string) string {
	l.T.Helper()
	return l.On("ctl", fmt.Sprintf("sbatch --parsable --uid=%s -J secret-name -D /tmp -o /dev/null %s --wrap '%s'", user, options, script))
}

func awaitRunning(l *harness.Lab, id string) {
	l.T.Helper()
	harness.Eventually(l.T, "the user's job to run", func() bool { return l.On("ctl", "squeue -h -o %T -j "+id) == "RUNNING" })
}

type userJobFigures struct {
	Ended         int
	SystemFailed  int            `json:"system_failed"`
	SystemLikely  int            `json:"system_likely"`
	NodeHoursLost float64        `json:"node_hours_lost"`
	ByState       map[string]int `json:"by_state"`
	Lost          []struct{ Job, Node, Blame string }
}

// userJobs is nil if the report has no such figures.
func userJobs(l *harness.Lab, args ...string) *userJobFigures {
	l.T.Helper()
	type report struct {
		UserJobs *userJobFigures `json:"user_jobs"`
	}
	return harness.Decode[report](l.T, l.MustRun(append([]string{"report", "--from=3h", "--format=json"}, args...)...)).UserJobs
}

func awaitEnded(l *harness.Lab, runs int) (figures *userJobFigures) {
	l.T.Helper()
	harness.Eventually(l.T, fmt.Sprint(runs, " runs to have ended"), func() bool {
		figures = userJobs(l)
		return figures != nil && figures.Ended >= runs
	})
	if figures.Ended != runs {
		l.T.Fatalf("want %d runs, got %+v", runs, figures)
	}
	return figures
}

func TestLabP1ANodeDiesUnderAUsersJobWhichIsRequeued(t *testing.T) {
	l := harness.NewLab(t, withDatabase)
	l.ConfigureCluster(harness.EagerSlurmCluster+", "+kitAgent, eagerRecords, "nodes: {kind: nodes, every: 2s}")
	installKit(l)
	harness.Contains(t, harness.OneLine(l.Read("access-kit/REQUEST.md")), "record of all users' jobs", "no job's name")
	daemon := l.StartDaemon()
	id := submitAs(l, "games", "-N2 -w c[1-2]", `[ -n "$SLURM_RESTART_COUNT" ] || sleep 600`)
	awaitRunning(l, id)

	fault := l.BeginFault("P1")
	l.Signal("c2", "slurmd", "KILL")
	harness.Eventually(t, "Slurm to requeue the job", func() bool { return l.On("ctl", "squeue -h -o %T -j "+id) != "RUNNING" })
	lost := awaitEnded(l, 1)
	fault.RecordOutput("jobs list", l.MustRun("jobs", "list"), `node_fail system c\[1-2\] [\d.]+ c2 left service, \w+: Not responding`)
	l.StartService("c2", "slurmd")
	harness.Eventually(t, "the job to be pending", func() bool { return l.Try("ctl", "scontrol update StartTime=now JobId="+id).Code == 0 })

	daemon.Stop("KILL")
	daemon = l.StartDaemon()
	figures := awaitEnded(l, 2)
	isOneLoss := figures.SystemFailed == 1 && figures.SystemLikely == 0 && figures.ByState["completed"] == 1
	if !isOneLoss || figures.Lost[0].Node != "c2" || figures.NodeHoursLost != lost.NodeHoursLost || figures.NodeHoursLost < 2*10./3600 {
		t.Errorf("got %+v", figures)
	}
	record := harness.OneLine(l.MustRun("report", "--by=target", "--from=3h", "c2"))
	harness.Contains(t, record, "out of service", "Not responding", "a user's job "+id+" was lost")
	harness.Contains(t, l.Get(daemon, "/target?name=c2"), "The record of c2", "Not responding")
	worst := strings.Split(l.MustRun("report", "--by=target", "--from=3h", "--format=csv"), "\n")
	if !strings.HasPrefix(worst[1], "c2,lab,compute") || len(worst) != 6 {
		t.Errorf("got %q", worst)
	}

	l.MustRun("jobs", "note", id, "--blame=user", "--why=it pulled the plug")
	daemon.Stop("TERM")
	export := l.MustRun("export")
	harness.Lacks(t, export, "secret-name", "games", "/tmp")
	l.Write("all.jsonl", export)
	if noted := userJobs(l, "--input=all.jsonl"); noted.Ended != 2 || noted.SystemFailed != 0 || noted.Lost[0].Blame != "user" {
		t.Errorf("the export gives %+v", noted)
	}
	expectNoPolicyRefusal(l)
}

func TestLabP2P3ABrokenScriptAccusesNoNodeAndABrokenNodeIsASuspect(t *testing.T) {
	l := &alertingLab{Lab: harness.NewLab(t, withDatabase)}
	l.ConfigureEagerChecks(eagerRecords, "batch: {kind: job, every: 1h}")
	l.addReceiver()
	l.daemon = l.StartDaemon()
	l.awaitAllPass()

	runs := harness.Scale(24, 1000)
	fault := l.BeginFault("P2")
	array := submitAs(l.Lab, "games", fmt.Sprint("--array=1-", runs), "exit 1")
	harness.Poll(time.Second, 20*time.Minute, func() bool { return l.On("ctl", "squeue -h") == "" })
	figures := awaitEnded(l.Lab, runs)
	l.AwaitRounds("jobs", 2).ExpectAllPass()
	if figures.SystemFailed+figures.SystemLikely > 0 || len(l.alerts()) > 0 {
		t.Errorf("got %+v, and the alerts %v", figures, l.alerts())
	}
	fault.RecordOutput("report", l.MustRun("report", "--from=3h"), `Runs that ended \d+ Failed by the system 0 \(0%\)`)
	harness.Contains(t, l.MustRun("jobs", "list", array), array+"_1 ", array+"_24 ")
	harness.Lacks(t, l.MustRun("jobs", "list", array+"_2"), array+"_24", "No such run")

	const failsOnC3 = `test $SLURMD_NODENAME != c3`
	fault = l.BeginFault("P3")
	accused := time.Now()
	for _, user := range []string{"daemon", "bin", "sys"} {
		submitAs(l.Lab, user, "-w c3", failsOnC3)
		submitAs(l.Lab, user, "-w c2", failsOnC3)
	}
	alert := l.nextAlert("opened degraded jobs.*c3.*")
	l.recordAlert(fault, alert, `c3 has failed 3 jobs of 3 users within seconds`)
	harness.Eventually(t, "a canary on c3", func() bool {
		last := l.JSON("history", "batch").Verdicts("batch")
		return last[len(last)-1].Start.After(accused) && harness.Note(last[len(last)-1], results.NoteNode) == "c3"
	})
	harness.Contains(t, harness.OneLine(l.MustRun("incident", "show", alert.ID)), "more failed there and then")

	submitAs(l.Lab, "bin", "-w c3", "true")
	l.nextAlert("recovered degraded jobs.*")
	l.expectNoDowntime(accused)
}

func TestLabP4RecordsThatAreHiddenOrLate(t *testing.T) {
	l := harness.NewLab(t, withDatabase)
	l.ConfigureEagerChecks(eagerRecords)
	restartDatabase := func(settings string) {
		l.On("ctl", "echo "+settings+" >conf/slurmdbd.extra")
		l.RestartService("ctl", "slurmdbd")
	}
	submitAs(l, "games", "", "true")
	restartDatabase("PrivateData=jobs")
	fault := l.BeginFault("P4").Case("hidden")
	fault.Record(l.Probe().Expect("jobs", "unknown records", "PrivateData=jobs"))
	l.WrapCommand("sacctmgr", "exit 1")
	l.Probe().Expect("jobs", "unknown records", "only its own")
	l.AsCanary("rm bin/sacctmgr")
	if figures := userJobs(l); figures != nil {
		t.Errorf("a hidden machine has the figures %+v", figures)
	}
	harness.Contains(t, harness.OneLine(l.MustRun("report")), "nothing is known of users' jobs")

	l.On("ctl", "sacctmgr -i add account ops; sacctmgr -i add user canary account=ops adminlevel=operator")
	calls := l.ControllerCalls()
	daemon := l.StartDaemon()
	awaitEnded(l, 1)

	fault = l.BeginFault("P4").Case("slurmdbd is down")
	l.StopService("ctl", "slurmdbd")
	fault.Record(l.Await("jobs", "unknown records"))
	if more := l.ControllerCalls() - calls; more != 0 {
		t.Errorf("reading the records has cost the controller %d calls", more)
	}
	submitAs(l, "games", "--array=1-5", "exit 1")
	harness.Eventually(t, "the jobs to end", func() bool { return l.On("ctl", "squeue -h") == "" })
	l.StartService("ctl", "slurmdbd")
	awaitEnded(l, 6)
	daemon.Stop("KILL")
	l.StartDaemon()
	l.AwaitRounds("jobs", 3)
	awaitEnded(l, 6)
}

func TestLabATrialOnUsersJobsThatBothSidesSign(t *testing.T) {
	l := harness.NewLab(t, withDatabase)
	l.ConfigureEagerChecks(eagerRecords, "batch: {kind: job}")
	l.Write("terms.yaml", "name: signed\r\nduration: 15s\r\nworkload: [{check: batch, nodes: [50%], max_unknown: 90%}]\r\n"+
		"availability: {jobs: {max_jobs_lost: 10%, min_utilisation: 1%, min_mtbf: 1s}}\r\n")
	l.MustScript(`for side in site vendor; do
			ssh-keygen -q -N '' -t ed25519 -f $side
			echo "$side@example.org $(cat $side.pub)" >>signers
		done
		ssh-keygen -q -Y sign -n hpcanary -f vendor terms.yaml`)
	l.MustRun("accept", "sign", "terms.yaml", "--key=site")
	submitAs(l, "games", "-w c4", "sleep 600")
	lost := submitAs(l, "games", "-w c3 --no-requeue", "sleep 600")
	awaitRunning(l, lost)

	trial := l.Start("accept", "run", "--terms=terms.yaml")
	trial.AwaitLog("progress=.*%")
	l.On("ctl", "scontrol update NodeName=c3 State=DOWN Reason=psu")
	harness.ExpectExit(t, trial.Wait(), 2)
	verdict := harness.OneLine(l.Run("accept", "report", "--bundle=b.tar.gz").Stdout)
	harness.Contains(t, verdict, "users' jobs lost: jobs FAIL <= 10% 100%", "utilisation: jobs pass", "batch, 2 nodes pass", lost)

	l.MustRun("accept", "sign", "b.tar.gz", "--key=site")
	harness.Contains(t, l.MustRun("accept", "sign", "b.tar.gz", "--key=site"), "already, in b.tar.gz.sig")
	harness.ExpectExit(t, l.Run("accept", "verify", "b.tar.gz", "--allowed-signers="), 3)
	harness.ExpectExit(t, l.Run("accept", "verify", "b.tar.gz", "--allowed-signers=signers", "--terms-signed-by="), 3)
	verified := l.MustRun("accept", "verify", "b.tar.gz", "--allowed-signers=signers", "--terms-signed-by=vendor@example.org")
	harness.Contains(t, verified, "vendor@example.org signed the terms", "site@example.org signed the terms", "org signed the bundle")
}

func TestLabUsersJobsOnGridEngine(t *testing.T) {
	l := harness.NewLab(t, "LAB_BATCH=gridengine")
	l.ConfigureCluster(onGridEngine, eagerRecords, "batch: {kind: job}")
	l.Probe("jobs").Expect("jobs", "unknown records", "accounting") // the first job to end makes that file
	l.Probe("batch").ExpectAllPass()
	const qsub = "setpriv --reuid other --regid other --clear-groups qsub -wd /tmp -j y -o /dev/null "
	l.On("login1", "echo true | "+qsub+"-t 1-2; echo exit 3 | "+qsub)
	l.StartDaemon()
	if figures := awaitEnded(l, 3); figures.ByState["failed"] != 1 || figures.SystemFailed != 0 {
		t.Errorf("got %+v", figures)
	}
}

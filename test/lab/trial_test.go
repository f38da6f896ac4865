package lab

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/trial"
	"hpcanary/results"
	"hpcanary/test/harness"
)

// trialVerdict is the JSON that the accept commands print.
type trialVerdict struct {
	Status  results.Status
	Stage   trial.Stage
	Clauses []trial.Clause
	Clock   trial.Clock
	Jobs    []trial.ShapeCount
	Edges   []string
	Digest  string
}

// readVerdict also requires that the exit code agrees with the status.
func readVerdict(t testing.TB, raw harness.Output) trialVerdict {
	t.Helper()
	var verdict trialVerdict
	err := json.Unmarshal([]byte(raw.Stdout), &verdict)
	if err != nil {
		t.Fatalf("%v in %s", err, raw)
	}
	exitCodes := map[results.Status]int{results.Fail: 2, results.Unknown: 3}
	harness.ExpectExit(t, raw, exitCodes[verdict.Status])
	return verdict
}

// labTrial is a running trial. It starts with an hour to run, and a revision of its terms cuts it short once it has
// shown what it should. So no test depends on how fast the machine is.
type labTrial struct {
	lab     *harness.Lab
	process *harness.Process
	name    string
	// clauses are the lines of its terms, after the name and the duration.
	clauses []string
	// began is when its clock started. awaitVerdict sets it.
	began time.Time
}

func startTrial(l *harness.Lab, name string, clauses ...string) *labTrial {
	l.T.Helper()
	started := &labTrial{lab: l, name: name, clauses: clauses}
	started.run(time.Hour)
	return started
}

// run starts or resumes the trial, under terms with that duration.
func (r *labTrial) run(duration time.Duration) {
	r.lab.T.Helper()
	terms := fmt.Sprintf("name: %s\nduration: %s\n%s\n", r.name, duration, strings.Join(r.clauses, "\n"))
	r.lab.Write("terms.yaml", terms)
	r.process = r.lab.Start("accept", "run", "--terms=terms.yaml", "--format=json")
}

// awaitVerdict waits until the trial is running, and the condition holds of its verdict so far.
func (r *labTrial) awaitVerdict(what string, holds func(trialVerdict) bool) (verdict trialVerdict) {
	t := r.lab.T
	t.Helper()
	r.process.AwaitLog("msg=trial")
	harness.Eventually(t, what, func() bool {
		verdict = readVerdict(t, r.lab.Run("accept", "status", r.name, "--format=json"))
		return verdict.Stage == trial.Running && holds(verdict)
	})
	r.began = verdict.Clock.From
	return verdict
}

func (r *labTrial) awaitStart() {
	r.lab.T.Helper()
	r.awaitVerdict("the clock to start", func(trialVerdict) bool { return true })
}

// finish revises the terms so that the trial ends within a second, and requires its final status.
func (r *labTrial) finish(want results.Status) {
	t := r.lab.T
	t.Helper()
	if !r.process.HasEnded() {
		r.process.Stop("TERM")
	}
	soFar := time.Since(r.began).Truncate(time.Second)
	r.run(soFar + time.Second)
	verdict := readVerdict(t, r.process.Wait())
	if verdict.Status != want || verdict.Stage != trial.Finished {
		t.Fatalf("want %s, got %s", want, r.lab.Run("accept", "status"))
	}
}

func everyClausePasses(verdict trialVerdict) bool {
	for _, clause := range verdict.Clauses {
		if clause.Status != results.Pass {
			return false
		}
	}
	return true
}

func TestLabTrialsPassFailAndAreInconclusive(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(harness.SlurmCluster+", calls_per_minute: 20",
		"login: {kind: ssh, every: 5s, timeout: 1m}",
		"port: {kind: tcp, targets: ['"+harness.Login1+":22'], every: 1s, timeout: 3s}",
		"soak: {kind: soak, "+onScratch+", cron: '0 0 1 1 *'}")

	// This trial passes, though it is killed once and a daemon runs beside it.
	good := startTrial(l, "good",
		"availability: {login: {at_least: 60%}}",
		"workload: [{check: soak, nodes: [1, 2], for: 2s, max_unknown: 60%}]",
		"coverage: {nodes: 'c[1-4]', at_least: 50%}")
	harness.Eventually(t, "a job to be submitted", func() bool { return l.JobsEverSubmitted() > 0 })
	good.process.Stop("KILL")
	good.run(time.Hour)
	daemon := l.StartDaemon()
	good.awaitVerdict("every clause to be on course", everyClausePasses)
	daemon.Stop("TERM")
	good.finish(results.Pass)
	l.ExpectNothingLeft()
	onlyTheUntouchedBundleVerifies(l)

	// This one is inconclusive, as nobody watched for a part of it.
	gap := startTrial(l, "gap", "availability: {port: {at_least: 99.9%}}")
	gap.awaitStart()
	gap.process.Stop("KILL")
	l.Await("port", "unknown stale")
	gap.finish(results.Unknown)

	// This one fails.
	outage := startTrial(l, "outage", "availability: {port: {at_least: 99.99%}}")
	outage.awaitStart()
	l.StopService("login1", "sshd")
	outage.awaitVerdict("the allowance to be spent", func(verdict trialVerdict) bool { return verdict.Status == results.Fail })
	outage.finish(results.Fail)
}

func onlyTheUntouchedBundleVerifies(l *harness.Lab) {
	t := l.T
	digest := readVerdict(t, l.Run("accept", "report", "--bundle=good.tar.gz", "--format=json")).Digest
	verified := l.MustRun("accept", "verify", "good.tar.gz", "--digest="+digest, "--config=/nonexistent")
	harness.Contains(t, verified, "intact", "PASS", "REVISED 1 time")

	// One result is changed, first without new checksums and then with them.
	l.On("outside", `mkdir b
		cd b
		tar xf ../good.tar.gz
		sed -i '0,/"check":"soak","target":"","status":"pass"/s//"check":"soak","target":"","status":"fail"/' results.jsonl
		tar czf ../changed.tar.gz *
		sha256sum terms.yaml report.* results.jsonl >SHA256SUMS
		tar czf ../resummed.tar.gz *
		head -c 3000 ../good.tar.gz >../cut.tar.gz`)
	expectRefused := func(args, words string) {
		t.Helper()
		refused := l.Run(strings.Fields("accept verify " + args)...)
		if refused.Code != 2 || !strings.Contains(refused.Stderr, words) {
			t.Errorf("%s: want %q, got %s", args, words, refused)
		}
	}
	expectRefused("changed.tar.gz", "results.jsonl has been changed")
	expectRefused("resummed.tar.gz", "its evidence")
	expectRefused("resummed.tar.gz --digest="+digest, "not the one that was handed over")
	expectRefused("cut.tar.gz", "damaged")
	expectRefused("good.tar.gz --max-size=20kB", "larger than")

	// A forged page comes with a report that claims to be of another version.
	l.On("outside", `cd b
		tar xf ../good.tar.gz
		sed -i 's/"version": "/&x/' report.json
		echo forged >report.html
		sha256sum terms.yaml report.* results.jsonl >SHA256SUMS
		tar czf ../forged.tar.gz *`)
	expectRefused("forged.tar.gz", "but not its reports")
	forgedDigest, _, _ := strings.Cut(l.On("outside", "sha256sum forged.tar.gz"), " ")
	harness.Contains(t, l.MustRun("accept", "verify", "forged.tar.gz", "--digest="+forgedDigest), "NOT VERIFIED")
}

func TestLabAJobThatDiedWhileItsTrialWasDownCounts(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(harness.SlurmCluster+", calls_per_minute: 60",
		"long: {kind: command, from: compute, command: sleep 600, timeout: 10m}")
	late := startTrial(l, "late", "workload: [{check: long, nodes: 1}]")
	late.awaitVerdict("the job to run", func(trialVerdict) bool {
		return l.Try("ctl", "squeue -h -t R | grep -q .").Code == 0
	})
	late.process.Stop("KILL")
	l.On("ctl", "scancel -u canary")
	late.finish(results.Fail)
	l.ExpectNothingLeft()
}

// cancelLongJobs cancels each job that has run for more than 15 seconds.
const cancelLongJobs = `for job in $(squeue -h -o %i:%M); do
		IFS=: read id minutes seconds <<<"$job"
		if ((minutes > 0 || 10#$seconds > 15)); then scancel $id; fi
	done`

// Jobs die if they have more than two nodes, or run for long. The report must give both thresholds.
func TestLabA1ATrialShowsWhereTheEdgeLies(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(harness.SlurmCluster+", calls_per_minute: 60", "soak: {kind: soak, exchange: false}")
	l.WrapCommand("srun", `if ((SLURM_JOB_NUM_NODES > 2)); then
			scancel $SLURM_JOB_ID
			sleep 60
		fi
		exec /usr/bin/srun "$@"`)
	const edges = "jobs pass up to 1 node for 1s and die from 3 nodes or from 2m"

	fault := l.BeginFault("A1")
	edge := startTrial(l, "edge",
		"workload: [{check: soak, nodes: [1, 3], for: [1s, 2m], max_unknown: 60%}]",
		"max_nodes: 8")
	verdict := edge.awaitVerdict("both edges", func(verdict trialVerdict) bool {
		l.On("ctl", cancelLongJobs)
		if len(verdict.Edges) == 0 {
			return false
		}
		return strings.Contains(verdict.Edges[0], edges)
	})
	if verdict.Status != results.Fail {
		t.Errorf("got %+v", verdict)
	}
	fault.RecordOutput("accept run", l.Run("accept", "status").Stdout, `FAIL\w*`, edges)

	edge.process.Stop("INT")
	page := l.Run("accept", "report", "--format=html").Stdout
	harness.Contains(t, page, "The edge: jobs pass up to 1 node", `class="trouble"`)
	l.ExpectNothingLeft()
}

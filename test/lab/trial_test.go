package lab

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/trial"
	"hpcanary/results"
	"hpcanary/test/harness"
)

type trialVerdict struct {
	Status  results.Status
	Stage   trial.Stage
	Clauses []trial.Clause
	Clock   trial.Clock
	Jobs    []trial.Cell
	Edges   []string
	Digest  string
}

func readVerdict(t testing.TB, raw harness.Output) (verdict trialVerdict) {
	t.Helper()
	if err := json.Unmarshal([]byte(raw.Stdout), &verdict); err != nil || raw.Code != map[results.Status]int{results.Fail: 2, results.Unknown: 3}[verdict.Status] {
		t.Fatalf("%v in %s", err, raw)
	}
	return verdict
}

// labTrial starts with an hour to run, and is cut short by a revision once it has shown what it should.
// So no test depends on how fast the machine is.
type labTrial struct {
	*harness.Lab
	*harness.Process
	name, clauses string
}

func startTrial(l *harness.Lab, name, clauses string) *labTrial {
	l.T.Helper()
	running := &labTrial{Lab: l, name: name, clauses: clauses}
	running.begin(time.Hour)
	return running
}

func (r *labTrial) begin(duration time.Duration) {
	r.Lab.T.Helper()
	r.Lab.Write("terms.yaml", fmt.Sprintf("name: %s\nduration: %s\n%s\n", r.name, duration, r.clauses))
	r.Process = r.Lab.Start("accept", "run", "--terms=terms.yaml", "--format=json")
}

func (r *labTrial) awaitVerdict(what string, holds func(trialVerdict) bool) (verdict trialVerdict) {
	r.Lab.T.Helper()
	r.AwaitLog("msg=trial")
	harness.Eventually(r.Lab.T, what, func() bool {
		verdict = readVerdict(r.Lab.T, r.Lab.Run("accept", "status", r.name, "--format=json"))
		return verdict.Stage == trial.Running && holds(verdict)
	})
	return verdict
}

func (r *labTrial) finish(began time.Time, want results.Status) {
	r.Lab.T.Helper()
	if !r.HasEnded() {
		r.Stop("TERM")
	}
	r.begin(time.Since(began).Truncate(time.Second) + time.Second)
	if verdict := readVerdict(r.Lab.T, r.Wait()); verdict.Status != want || verdict.Stage != trial.Finished {
		r.Lab.T.Fatalf("want %s, got %s", want, r.Lab.Run("accept", "status"))
	}
}

func TestLabTrialsPassFailAndAreInconclusive(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster("login: {"+harness.LabLogin+"}, batch: slurm, calls_per_minute: 20", "login: {kind: ssh, every: 5s, timeout: 1m}",
		"port: {kind: tcp, targets: ['"+harness.Login1+":22'], every: 1s, timeout: 3s}", "soak: {kind: soak, path: /mnt/scratch/canary, mount: /mnt/scratch, cron: '0 0 1 1 *'}")
	good := startTrial(l, "good", "availability: {login: {at_least: 60%}}\nworkload: [{check: soak, nodes: [1, 2], for: 2s, max_unknown: 60%}]\ncoverage: {nodes: 'c[1-4]', at_least: 50%}")
	awaitASubmit(l)
	good.Stop("KILL")
	good.begin(time.Hour)
	daemon := l.StartDaemon()
	began := good.awaitVerdict("every clause to be on course", func(verdict trialVerdict) bool {
		return !slices.ContainsFunc(verdict.Clauses, func(clause trial.Clause) bool { return clause.Status != results.Pass })
	}).Clock.From
	daemon.Stop("TERM")
	good.finish(began, results.Pass)
	l.ExpectNothingLeft()

	digest := readVerdict(t, l.Run("accept", "report", "--bundle=good.tar.gz", "--format=json")).Digest
	harness.Contains(t, l.MustRun("accept", "verify", "good.tar.gz", "--digest="+digest, "--config=/nonexistent"), "intact", "PASS", "REVISED 1 time")
	l.On("outside", `mkdir b; cd b; tar xf ../good.tar.gz; sed -i '0,/"check":"soak","target":"","status":"pass"/s//"check":"soak","target":"","status":"fail"/' results.jsonl
tar czf ../changed.tar.gz *; sha256sum terms.yaml report.* results.jsonl >SHA256SUMS; tar czf ../resummed.tar.gz *; head -c 3000 ../good.tar.gz >../cut.tar.gz`)
	for args, words := range map[string]string{
		"changed.tar.gz": "results.jsonl has been changed", "resummed.tar.gz": "its evidence", "resummed.tar.gz --digest=" + digest: "not the one that was handed over",
		"cut.tar.gz": "damaged", "good.tar.gz --max-size=20kB": "larger than",
	} {
		if refused := l.Run(append([]string{"accept", "verify"}, strings.Fields(args)...)...); refused.Code != 2 || !strings.Contains(refused.Stderr, words) {
			t.Errorf("%s: want %q, got %s", args, words, refused)
		}
	}
	l.On("outside", `cd b; tar xf ../good.tar.gz; sed -i 's/"version": "/&x/' report.json; echo forged >report.html
sha256sum terms.yaml report.* results.jsonl >SHA256SUMS; tar czf ../forged.tar.gz *`)
	harness.Contains(t, l.MustRun("accept", "verify", "forged.tar.gz"), "NOT VERIFIED")

	gap := startTrial(l, "gap", "availability: {port: {at_least: 99.9%}}")
	began = gap.awaitVerdict("the clock to start", func(trialVerdict) bool { return true }).Clock.From
	gap.Stop("KILL")
	l.Await("port", "unknown stale")
	gap.finish(began, results.Unknown)

	outage := startTrial(l, "outage", "availability: {port: {at_least: 99.99%}}")
	outage.awaitVerdict("the clock to start", func(trialVerdict) bool { return true })
	l.StopService("login1", "sshd")
	outage.finish(outage.awaitVerdict("the allowance to be spent", func(verdict trialVerdict) bool { return verdict.Status == results.Fail }).Clock.From, results.Fail)
}

func TestLabAJobThatDiedWhileItsTrialWasDownCounts(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster("login: {"+harness.LabLogin+"}, batch: slurm, calls_per_minute: 60", "long: {kind: command, from: compute, command: sleep 600, timeout: 10m}")
	running := startTrial(l, "late", "workload: [{check: long, nodes: 1}]")
	began := running.awaitVerdict("the job to run", func(trialVerdict) bool { return l.Try("ctl", "squeue -h -t R | grep -q .").Code == 0 }).Clock.From
	running.Stop("KILL")
	l.On("ctl", "scancel -u canary")
	running.finish(began, results.Fail)
	l.ExpectNothingLeft()
}

func awaitASubmit(l *harness.Lab) {
	l.T.Helper()
	harness.Eventually(l.T, "a job to be submitted", func() bool { return l.JobsEverSubmitted() > 0 })
}

func TestLabA1ATrialShowsWhereTheEdgeLies(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster("login: {"+harness.LabLogin+"}, batch: slurm, calls_per_minute: 60", "soak: {kind: soak, exchange: false}")
	l.WrapCommand("srun", `if ((SLURM_JOB_NUM_NODES > 2)); then scancel $SLURM_JOB_ID; sleep 60; fi; exec /usr/bin/srun "$@"`)
	fault := l.BeginFault("A1")
	running := startTrial(l, "edge", "workload: [{check: soak, nodes: [1, 3], for: [1s, 2m], max_unknown: 60%}]\nmax_nodes: 8")
	verdict := running.awaitVerdict("both edges", func(verdict trialVerdict) bool {
		l.On("ctl", `for job in $(squeue -h -o %i:%M); do IFS=: read id minutes seconds <<<"$job"
if ((minutes > 0 || 10#$seconds > 15)); then scancel $id; fi; done`)
		return len(verdict.Edges) > 0 && strings.Contains(verdict.Edges[0], "up to 1 node and die from 3") && strings.Contains(verdict.Edges[0], "up to 1s and die from 2m")
	})
	if verdict.Status != results.Fail {
		t.Errorf("got %+v", verdict)
	}
	fault.RecordOutput("accept run", l.Run("accept", "status").Stdout, `FAIL\w*`, "up to 1 node and die from 3", "up to 1s and die from 2m")
	running.Stop("INT")
	harness.Contains(t, l.Run("accept", "report", "--format=html").Stdout, "The edge: jobs pass up to 1 node", `class="trouble"`)
	l.ExpectNothingLeft()
}

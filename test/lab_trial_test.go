package test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/trial"
	"hpcanary/results"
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

func readVerdict(t testing.TB, raw ran) (verdict trialVerdict) {
	t.Helper()
	if err := json.Unmarshal([]byte(raw.stdout), &verdict); err != nil || raw.code != map[results.Status]int{results.Fail: 2, results.Unknown: 3}[verdict.Status] {
		t.Fatalf("%v in %s", err, raw)
	}
	return verdict
}

// labTrial starts with an hour to run, and is cut short by a revision once it has shown what it should.
// So no test depends on how fast the machine is.
type labTrial struct {
	*lab
	*background
	name, clauses string
}

func (l *lab) trial(name, clauses string) *labTrial {
	l.t.Helper()
	running := &labTrial{lab: l, name: name, clauses: clauses}
	running.begin(time.Hour)
	return running
}

func (r *labTrial) begin(duration time.Duration) {
	r.lab.t.Helper()
	r.lab.write("terms.yaml", fmt.Sprintf("name: %s\nduration: %s\n%s\n", r.name, duration, r.clauses))
	r.background = r.lab.start("accept", "run", "--terms=terms.yaml", "--format=json")
}

func (r *labTrial) awaitVerdict(what string, holds func(trialVerdict) bool) (verdict trialVerdict) {
	r.lab.t.Helper()
	r.awaitLog("msg=trial")
	eventually(r.lab.t, what, func() bool {
		verdict = readVerdict(r.lab.t, r.lab.run("accept", "status", r.name, "--format=json"))
		return verdict.Stage == trial.Running && holds(verdict)
	})
	return verdict
}

func (r *labTrial) finish(began time.Time, want results.Status) {
	r.lab.t.Helper()
	if !r.hasEnded() {
		r.stop("TERM")
	}
	r.begin(time.Since(began).Truncate(time.Second) + time.Second)
	if verdict := readVerdict(r.lab.t, r.wait()); verdict.Status != want || verdict.Stage != trial.Finished {
		r.lab.t.Fatalf("want %s, got %s", want, r.lab.run("accept", "status"))
	}
}

func TestLabTrialsPassFailAndAreInconclusive(t *testing.T) {
	l := newLab(t)
	l.cluster("login: {"+labLogin+"}, batch: slurm, calls_per_minute: 20", "login: {kind: ssh, every: 5s, timeout: 1m}",
		"port: {kind: tcp, targets: ['"+login1+":22'], every: 1s, timeout: 3s}", "soak: {kind: soak, path: /mnt/scratch/canary, mount: /mnt/scratch, cron: '0 0 1 1 *'}")
	good := l.trial("good", "availability: {login: {at_least: 60%}}\nworkload: [{check: soak, nodes: [1, 2], for: 2s, max_unknown: 60%}]\ncoverage: {nodes: 'c[1-4]', at_least: 50%}")
	l.awaitASubmit()
	good.stop("KILL")
	good.begin(time.Hour)
	daemon := l.daemon()
	began := good.awaitVerdict("every clause to be on course", func(verdict trialVerdict) bool {
		return !slices.ContainsFunc(verdict.Clauses, func(clause trial.Clause) bool { return clause.Status != results.Pass })
	}).Clock.From
	daemon.stop("TERM")
	good.finish(began, results.Pass)
	l.expectNothingLeft()

	digest := readVerdict(t, l.run("accept", "report", "--bundle=good.tar.gz", "--format=json")).Digest
	contains(t, l.mustRun("accept", "verify", "good.tar.gz", "--digest="+digest, "--config=/nonexistent"), "intact", "PASS", "REVISED 1 time")
	l.on("outside", `mkdir b; cd b; tar xf ../good.tar.gz; sed -i '0,/"check":"soak","target":"","status":"pass"/s//"check":"soak","target":"","status":"fail"/' results.jsonl
tar czf ../changed.tar.gz *; sha256sum terms.yaml report.* results.jsonl >SHA256SUMS; tar czf ../resummed.tar.gz *; head -c 3000 ../good.tar.gz >../cut.tar.gz`)
	for args, words := range map[string]string{
		"changed.tar.gz": "results.jsonl has been changed", "resummed.tar.gz": "its evidence", "resummed.tar.gz --digest=" + digest: "not the one that was handed over",
		"cut.tar.gz": "damaged", "good.tar.gz --max-size=20kB": "larger than",
	} {
		if refused := l.run(append([]string{"accept", "verify"}, strings.Fields(args)...)...); refused.code != 2 || !strings.Contains(refused.stderr, words) {
			t.Errorf("%s: want %q, got %s", args, words, refused)
		}
	}
	l.on("outside", `cd b; tar xf ../good.tar.gz; sed -i 's/"version": "/&x/' report.json; echo forged >report.html
sha256sum terms.yaml report.* results.jsonl >SHA256SUMS; tar czf ../forged.tar.gz *`)
	contains(t, l.mustRun("accept", "verify", "forged.tar.gz"), "NOT VERIFIED")

	gap := l.trial("gap", "availability: {port: {at_least: 99.9%}}")
	began = gap.awaitVerdict("the clock to start", func(trialVerdict) bool { return true }).Clock.From
	gap.stop("KILL")
	l.await("port", "unknown stale")
	gap.finish(began, results.Unknown)

	outage := l.trial("outage", "availability: {port: {at_least: 99.99%}}")
	outage.awaitVerdict("the clock to start", func(trialVerdict) bool { return true })
	l.stopService("login1", "sshd")
	outage.finish(outage.awaitVerdict("the allowance to be spent", func(verdict trialVerdict) bool { return verdict.Status == results.Fail }).Clock.From, results.Fail)
}

func TestLabAJobThatDiedWhileItsTrialWasDownCounts(t *testing.T) {
	l := newLab(t)
	l.cluster("login: {"+labLogin+"}, batch: slurm, calls_per_minute: 60", "long: {kind: command, from: compute, command: sleep 600, timeout: 10m}")
	running := l.trial("late", "workload: [{check: long, nodes: 1}]")
	began := running.awaitVerdict("the job to run", func(trialVerdict) bool { return l.try("ctl", "squeue -h -t R | grep -q .").code == 0 }).Clock.From
	running.stop("KILL")
	l.on("ctl", "scancel -u canary")
	running.finish(began, results.Fail)
	l.expectNothingLeft()
}

func (l *lab) awaitASubmit() {
	l.t.Helper()
	eventually(l.t, "a job to be submitted", func() bool { return l.jobsEverSubmitted() > 0 })
}

func TestLabA1ATrialShowsWhereTheEdgeLies(t *testing.T) {
	l := newLab(t)
	l.cluster("login: {"+labLogin+"}, batch: slurm, calls_per_minute: 60", "soak: {kind: soak, exchange: false}")
	l.wrap("srun", `if ((SLURM_JOB_NUM_NODES > 2)); then scancel $SLURM_JOB_ID; sleep 60; fi; exec /usr/bin/srun "$@"`)
	fault := l.cause("A1")
	running := l.trial("edge", "workload: [{check: soak, nodes: [1, 3], for: [1s, 2m], max_unknown: 60%}]\nmax_nodes: 8")
	verdict := running.awaitVerdict("both edges", func(verdict trialVerdict) bool {
		l.on("ctl", `for job in $(squeue -h -o %i:%M); do IFS=: read id minutes seconds <<<"$job"
if ((minutes > 0 || 10#$seconds > 15)); then scancel $id; fi; done`)
		return len(verdict.Edges) > 0 && strings.Contains(verdict.Edges[0], "up to 1 node and die from 3") && strings.Contains(verdict.Edges[0], "up to 1s and die from 2m")
	})
	if verdict.Status != results.Fail {
		t.Errorf("got %+v", verdict)
	}
	fault.printed("accept run", l.run("accept", "status").stdout, `FAIL\w*`, "up to 1 node and die from 3", "up to 1s and die from 2m")
	running.stop("INT")
	contains(t, l.run("accept", "report", "--format=html").stdout, "The edge: jobs pass up to 1 node", `class="trouble"`)
	l.expectNothingLeft()
}

// roundThatFailed is the first in which a target did, with its verdict.
func (l *lab) roundThatFailed(check string) probeOutput {
	l.t.Helper()
	history := l.json("history", check)
	all := history.Results
	history.Results = nil
	for _, result := range all {
		history.Results = append(history.Results, result)
		if !result.IsVerdict() {
			continue
		}
		if result.Status == results.Fail && len(history.Results) > 1 {
			return history
		}
		history.Results = nil
	}
	l.t.Fatalf("no round failed: %s", history.raw)
	return history
}

// replayDaily imports a past in which the round came back each day, and passed in each of the other hours.
func (l *lab) replayDaily(round probeOutput, days int) {
	l.t.Helper()
	var past strings.Builder
	for hours := 24 * days; hours > 0; hours-- {
		for _, result := range round.Results {
			result.Start = result.Start.Add(-time.Duration(hours) * time.Hour)
			result.ValidUntil = result.Start.Add(time.Hour)
			if hours%24 != 0 {
				result.Finding = results.Finding{Status: results.Pass}
			}
			if err := json.NewEncoder(&past).Encode(result); err != nil {
				l.t.Fatal(err)
			}
		}
	}
	l.write("past.jsonl", past.String())
	l.mustRun("import", "past.jsonl")
}

func TestLabS6ASoakSeesARemountAndASilentNode(t *testing.T) {
	l := newLab(t)
	l.eager("soak: {kind: soak, nodes: 4, for: 1m, path: /mnt/scratch/canary, mount: /mnt/scratch, every: 1s, timeout: 40s}")
	daemon := l.daemon()
	awaitYoungSoak := func() {
		eventually(t, "a soak that has most of its time left", func() bool {
			return slices.ContainsFunc(l.json("status").of("soak", ""), func(verdict results.Result) bool {
				_, age, _ := strings.Cut(verdict.Message, "on all its nodes for ")
				length, err := time.ParseDuration(strings.TrimSuffix(age, " of 1m"))
				return err == nil && length < 30*time.Second && time.Since(verdict.Start) < 10*time.Second
			})
		})
	}
	awaitYoungSoak()
	fault := l.cause("S6")
	l.on("c2 c3", "umount -l /mnt/scratch; lab _start scratch")
	eventually(t, "the incident to name both nodes", func() bool {
		return strings.Contains(oneLine(l.run("incident", "show").stdout), "2 of 4 targets: c[2-3]")
	})
	round := l.roundThatFailed("soak")
	fault.as("under a soak").gave(round.expectOnly("soak", "c2 c3", "fail remounted"), "/mnt/scratch was unmounted or mounted again")
	fault.as("its incident").printed("incident show", l.mustRun("incident", "show"), `2 of 4 targets: c\[2-3]`, `\d\d:\d\d:\d\d UTC by its clock`)
	daemon.stop("INT")
	l.expectNothingLeft()

	fault = l.cause("S6").as("at one hour each day").using("recorded data: that round, replayed")
	l.replayDaily(round, 6)
	fault.printed("incident show", l.mustRun("incident", "show", "soak"), `The same 2 nodes, c\[2-3]`, round.expect("soak", "fail").Start.Format("15:04"), `7 \w+ running`)

	l.eager("soak: {kind: soak, nodes: 3, for: 1m, args: [-w, 'c[1-3]']}")
	probe := l.start("probe", "--format=json")
	latestBeat := func(rank int) float64 {
		var beat struct{ Seconds float64 }
		_, text, _ := strings.Cut(l.try("login1", fmt.Sprintf("head -n 1 /home/canary/.hpcanary/hpcanary-*/beat.%d", rank)).stdout, " beat ")
		_ = json.Unmarshal([]byte(text), &beat)
		return beat.Seconds
	}
	eventually(t, "c2 to beat", func() bool { return latestBeat(1) > 0 })
	l.on("c2", "pkill -KILL -f '[a]gent tasks'")
	eventually(t, "the others to go on", func() bool { return latestBeat(0) > latestBeat(1)+10 || probe.hasEnded() })
	l.try("ctl", "scancel -u canary")
	parse(t, probe.wait()).expect("soak", "fail node_fail", "c2 went silent after")
}

// The step's limit outlasts the soak, so the neighbour has finished by the time that the link is given up.
func TestLabASoakDoesNotPassOverALinkThatWasCutNearItsEnd(t *testing.T) {
	l := newLab(t)
	l.eager("soak: {kind: soak, nodes: 2, for: 15s, timeout: 20s, args: [-w, 'c[1-2]']}")
	probe := l.start("probe", "--format=json")
	l.on("login1", "timeout 120 sh -c 'until grep -q seconds /home/canary/.hpcanary/hpcanary-*/beat.0; do sleep 0.2; done'")
	port := l.on("c2", `sed -n 's/.*"port":\([0-9]*\).*/\1/p' /home/canary/.hpcanary/hpcanary-*/card.0.1 | head -n 1`)
	l.drop("c2", "tcp dport "+port)
	parse(t, probe.wait()).expect("soak", "fail unreachable", "over TCP from c1")
}

package lab

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// loggingSbatch logs a line before each submit, with the tokens of all canaries that have a folder. Its own is among them.
// It lingers so that kills land in it.
const loggingSbatch = `[ "$1" = --version ] && exec /usr/bin/sbatch "$@"
	echo $(ls ~/.hpcanary | grep -x 'hpcanary-[0-9a-z]*' | cut -d- -f2) >>~/submits
	sleep .1
	/usr/bin/sbatch "$@"
	status=$?
	sleep .1
	exit $status`

// loggedSubmits returns the lines that loggingSbatch has written.
func loggedSubmits(l *harness.Lab) []string {
	return slices.Collect(strings.Lines(l.Read("home/canary/submits")))
}

func TestLabKillsLoseAndDoubleNothing(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks(
		"batch: {kind: job, every: 1s, timeout: 20s}",
		"up: {kind: tcp, targets: ['"+harness.Login1+":22'], every: 1s, timeout: 1m}",
		"down: {kind: tcp, targets: ['"+harness.Login1+":1'], every: 1s}",
		"site: {kind: command, command: 'test ! -e "+l.Dir+"/broken', every: 1s, incident: {settle: 1s, flap_window: 0s}}")
	outages := plantedOutages{alertingLab: &alertingLab{Lab: l}}
	outages.addReceiver()
	l.WrapCommand("sbatch", loggingSbatch)
	daemon := l.StartDaemon()
	incident := l.AwaitIncident("down")

	kills := harness.Scale(8, 1000)
	random := rand.New(rand.NewPCG(10, 1))
	storedBefore := 0
	for kill := range kills {
		l.MustRun("incident", "note", incident, "--responsible=outside", fmt.Sprintf("--why=note %d.", kill), "--by=ops")
		stored := len(l.JSON("history", "up").Results)
		if stored < storedBefore {
			t.Fatalf("there were %d results, and are %d", storedBefore, stored)
		}
		storedBefore = stored

		// Half of the kills follow a submit closely: they land in it, in the job, or in its verdict and clean-up.
		if kill%2 == 0 {
			submits := len(loggedSubmits(l))
			harness.Poll(5*time.Millisecond, harness.Patience, func() bool { return len(loggedSubmits(l)) > submits })
		}
		time.Sleep(time.Duration(random.IntN(1200)) * time.Millisecond)
		if daemon.HasEnded() {
			t.Fatal("the daemon ended by itself")
		}
		daemon.Stop("KILL")
		daemon = l.StartDaemon()
		outages.advance()
	}
	outages.expectEachToldOnce()
	// A job is over once the next has been submitted.
	finished := len(loggedSubmits(l)) + 1
	harness.Eventually(t, "two more canaries", func() bool { return len(loggedSubmits(l)) > finished })
	daemon.Stop("INT")
	expectEachJobAloneAndPassed(l, finished)

	exported := l.MustRun("export")
	for kill := range kills {
		harness.Contains(t, exported, fmt.Sprintf("note %d.", kill))
	}
	l.MustRun("backup", "checked.db")
	l.ExpectNothingLeft()
	t.Logf("%d kills and %d jobs", kills, len(loggedSubmits(l)))
}

// plantedOutages breaks the check site once its last recovery has been told, and mends it once the outage has been.
type plantedOutages struct {
	*alertingLab
	// changes counts the times that it has been broken or mended.
	changes int
}

// told returns the messages about one check, and how many came again. A kill between a delivery and its record repeats
// the very same message, which the receiver can drop by its Idempotency-Key.
func (o *plantedOutages) told(check string) (events []string, repeats int) {
	var last string
	for line := range strings.Lines(o.Read("alerts.jsonl")) {
		var alert struct{ Event, Check string }
		switch {
		case json.Unmarshal([]byte(line), &alert) != nil || alert.Check != check: // a kill may cut a request short
		case line == last:
			repeats++
		default:
			last = line
			events = append(events, alert.Event)
		}
	}
	return events, repeats
}

func (o *plantedOutages) advance() {
	if events, _ := o.told("site"); len(events) == o.changes {
		o.MustScript([]string{"touch broken", "rm broken"}[o.changes%2])
		o.changes++
	}
}

func (o *plantedOutages) expectEachToldOnce() {
	o.T.Helper()
	harness.Eventually(o.T, "the last recovery", func() bool {
		events, _ := o.told("site")
		if o.changes%2 == 1 {
			o.advance()
		}
		return len(events) >= o.changes && o.changes%2 == 0
	})
	events, repeats := o.told("site")
	if want := slices.Repeat([]string{"opened", "recovered"}, o.changes/2); !slices.Equal(events, want) {
		o.T.Errorf("%d outages were told as %v", o.changes/2, events)
	}
	if lasting, _ := o.told("down"); !slices.Equal(lasting, []string{"opened"}) {
		o.T.Errorf("the outage that lasts was told as %v", lasting)
	}
	o.T.Logf("%d outages, and %d messages that came a second time with the same key", o.changes/2, repeats)
}

// expectEachJobAloneAndPassed requires of the first so many submits that each was made once, beside no other job, and has a pass.
func expectEachJobAloneAndPassed(l *harness.Lab, finished int) {
	l.T.Helper()
	passes := map[string]int{}
	for _, result := range l.JSON("history", "batch").Results {
		if result.Status == results.Pass {
			passes[harness.Note(result, "token")]++
		} else if result.Reason != results.ReasonWaiting {
			l.T.Errorf("a kill was held against the cluster: %+v", result)
		}
	}
	submits := loggedSubmits(l)
	for i, line := range submits[:finished] {
		tokens := strings.Fields(line)
		wasRepeated := slices.Contains(submits[i+1:], line)
		if len(tokens) != 1 || passes[tokens[0]] == 0 || wasRepeated {
			l.T.Errorf("a submit found the canaries %v, of which the first has %d passes", tokens, passes[tokens[0]])
		}
	}

	// Slurm forgets old jobs, but numbers them from 1. The last submit may have been cut short.
	highestID := l.On("ctl", "squeue -h -t all -o %i | sort -n | tail -n 1")
	jobs, _ := strconv.Atoi(highestID)
	if jobs < finished || jobs > len(submits) {
		l.T.Errorf("Slurm has had %d jobs of %d submits", jobs, len(submits))
	}
}

func TestLabAJobGoesWithItsClustersNewName(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, every: 2s, max_wait: 2s}")
	l.FillCluster()
	daemon := l.StartDaemon()
	waiting := harness.Note(l.Await("batch", "warn busy"), "job")
	daemon.Stop("TERM")
	rename := func(from, to string) {
		l.Write("hpcanary.yaml", strings.Replace(l.Read("hpcanary.yaml"), from+":", to+":", 1))
	}

	rename("lab", "hawk")
	daemon = l.StartDaemon()
	followed := harness.Note(l.AwaitRounds("batch", 2).Expect("batch", "warn busy"), "job")
	if followed != waiting || l.JobsEverSubmitted() != 1 {
		t.Errorf("it follows job %s, and not %s, among %v", followed, waiting, l.Canaries())
	}
	daemon.Stop("TERM")

	rename("hawk", "owl")
	l.MustRun("cleanup")
	l.ExpectNothingLeft()
}

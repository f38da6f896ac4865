package lab

import (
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
		"down: {kind: tcp, targets: ['"+harness.Login1+":1'], every: 1s}")
	l.WrapCommand("sbatch", loggingSbatch)
	daemon := l.StartDaemon()
	incident := l.AwaitIncident("down")

	kills := harness.Scale(8, 200)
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
	}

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

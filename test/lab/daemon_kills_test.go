package lab

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// Before each submit, this logs the folders of all canaries, among which is its own. It lingers so that kills land in it.
const loggingSbatch = `[ "$1" = --version ] && exec /usr/bin/sbatch "$@"
echo $(ls ~/.hpcanary | grep -x 'hpcanary-[0-9a-z]*' | cut -d- -f2) >>~/submits
sleep .1; /usr/bin/sbatch "$@"; status=$?; sleep .1; exit $status`

func TestLabKillsLoseAndDoubleNothing(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, every: 1s, timeout: 20s}", "up: {kind: tcp, targets: ['"+harness.Login1+":22'], every: 1s, timeout: 1m}", "down: {kind: tcp, targets: ['"+harness.Login1+":1'], every: 1s}")
	l.WrapCommand("sbatch", loggingSbatch)
	submits := func() []string {
		text, _ := os.ReadFile(filepath.Join(l.Dir, "home/canary/submits")) // there is none before the first
		return slices.Collect(strings.Lines(string(text)))
	}
	daemon := l.StartDaemon()
	incident := l.AwaitIncident("down")
	kills := harness.Scale(8, 200)
	random := rand.New(rand.NewPCG(10, 1))
	seen := 0
	for kill := range kills {
		l.MustRun("incident", "note", incident, "--responsible=outside", fmt.Sprintf("--why=note %d.", kill), "--by=ops")
		stored := len(l.JSON("history", "up").Results)
		if stored < seen {
			t.Fatalf("there were %d results, and are %d", seen, stored)
		}
		seen = stored
		// Half of the kills follow a submit closely: they land in it, in the job, or in its verdict and clean-up.
		for before, giveUp := len(submits()), time.Now().Add(3*time.Minute); kill%2 == 0 && len(submits()) == before && time.Now().Before(giveUp); {
			time.Sleep(5 * time.Millisecond)
		}
		time.Sleep(time.Duration(random.IntN(1200)) * time.Millisecond)
		if daemon.HasEnded() {
			t.Fatal("the daemon ended by itself")
		}
		daemon.Stop("KILL")
		daemon = l.StartDaemon()
	}
	before := len(submits())
	harness.Eventually(t, "two more canaries", func() bool { return len(submits()) >= before+2 })
	daemon.Stop("INT")

	judged, all := map[string]int{}, submits()
	for _, result := range l.JSON("history", "batch").Results {
		if result.Status == results.Pass {
			judged[harness.Note(result, "token")]++
		} else if result.Reason != results.ReasonWaiting {
			t.Errorf("a kill was held against the cluster: %+v", result)
		}
	}
	for _, line := range all[:before+1] {
		if tokens := strings.Fields(line); len(tokens) != 1 || judged[tokens[0]] == 0 || slices.Contains(all[slices.Index(all, line)+1:], line) {
			t.Errorf("a submit found the canaries %v, of which the first has %d passes", tokens, judged[tokens[0]])
		}
	}
	// Slurm forgets old jobs, but numbers them from 1. The last submit may have been cut short.
	if jobs, _ := strconv.Atoi(l.On("ctl", "squeue -h -t all -o %i | sort -n | tail -n 1")); jobs < before+1 || jobs > len(all) {
		t.Errorf("Slurm has had %d jobs of %d submits", jobs, len(all))
	}
	exported := l.MustRun("export")
	for kill := range kills {
		harness.Contains(t, exported, fmt.Sprintf("note %d.", kill))
	}
	l.MustRun("backup", "checked.db")
	l.ExpectNothingLeft()
	t.Logf("%d kills and %d jobs", kills, len(all))
}

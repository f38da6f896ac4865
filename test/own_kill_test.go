package test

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
)

// Before each submit, this logs the folders of all canaries, among which is its own. It lingers so that kills land in it.
const loggingSbatch = `[ "$1" = --version ] && exec /usr/bin/sbatch "$@"
echo $(ls ~/.hpcanary | grep -x 'hpcanary-[0-9a-z]*' | cut -d- -f2) >>~/submits
sleep .1; /usr/bin/sbatch "$@"; status=$?; sleep .1; exit $status`

func TestLabKillsLoseAndDoubleNothing(t *testing.T) {
	l := newLab(t)
	l.eager("batch: {kind: job, every: 1s, timeout: 20s}", "up: {kind: tcp, targets: ['"+login1+":22'], every: 1s, timeout: 1m}", "down: {kind: tcp, targets: ['"+login1+":1'], every: 1s}")
	l.wrap("sbatch", loggingSbatch)
	submits := func() []string {
		text, _ := os.ReadFile(filepath.Join(l.dir, "home/canary/submits")) // there is none before the first
		return slices.Collect(strings.Lines(string(text)))
	}
	daemon := l.daemon()
	incident := l.awaitIncident("down")
	kills := scale(8, 200)
	random := rand.New(rand.NewPCG(10, 1))
	seen := 0
	for kill := range kills {
		l.mustRun("incident", "note", incident, "--responsible=outside", fmt.Sprintf("--why=note %d.", kill), "--by=ops")
		stored := len(l.json("history", "up").Results)
		if stored < seen {
			t.Fatalf("there were %d results, and are %d", seen, stored)
		}
		seen = stored
		// Half of the kills follow a submit closely: they land in it, in the job, or in its verdict and clean-up.
		for before, giveUp := len(submits()), time.Now().Add(3*time.Minute); kill%2 == 0 && len(submits()) == before && time.Now().Before(giveUp); {
			time.Sleep(5 * time.Millisecond)
		}
		time.Sleep(time.Duration(random.IntN(1200)) * time.Millisecond)
		if daemon.hasEnded() {
			t.Fatal("the daemon ended by itself")
		}
		daemon.stop("KILL")
		daemon = l.daemon()
	}
	before := len(submits())
	eventually(t, "two more canaries", func() bool { return len(submits()) >= before+2 })
	daemon.stop("INT")

	judged, all := map[string]int{}, submits()
	for _, result := range l.json("history", "batch").Results {
		if result.Status == results.Pass {
			judged[note(result, "token")]++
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
	if jobs, _ := strconv.Atoi(l.on("ctl", "squeue -h -t all -o %i | sort -n | tail -n 1")); jobs < before+1 || jobs > len(all) {
		t.Errorf("Slurm has had %d jobs of %d submits", jobs, len(all))
	}
	exported := l.mustRun("export")
	for kill := range kills {
		contains(t, exported, fmt.Sprintf("note %d.", kill))
	}
	l.mustRun("backup", "checked.db")
	l.expectNothingLeft()
	t.Logf("%d kills and %d jobs", kills, len(all))
}

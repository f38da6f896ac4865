package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// The specimen is kept in the folder HPCANARY_SPECIMEN, if that is set. That is how a release gets its own.
func TestSlowLabMakeASpecimen(t *testing.T) {
	l := harness.NewLab(t, withDatabase, withGPUs)
	l.Configure(`vantage: specimen
timezone: Europe/London
keep_results: 30d
services: {access: {all_of: [login, batch]}}
clusters:
  lab: {` + harness.EagerSlurmCluster + `}
checks:
  login: {kind: ssh, every: 2s, timeout: 30s}
  batch: {kind: job, every: 3s, max_wait: 2s}
  scratch: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, cron: '0 0 29 2 *'}
  gpu: {kind: gpu, burn: 1s, timeout: 20s, every: 1h}
  half: {kind: tcp, targets: ['login1.lab.test:22', '127.0.0.1:9471'], quorum: 1, every: 2s, incident: {settle: 1s, flap_window: 0s}}
  ` + eagerRecords)
	fillEveryTable(l)
	l.MustScript(`set -e
		hpcanary export >export.jsonl
		mkdir -p specimen/state
		hpcanary backup specimen/state/hpcanary.db
		cp hpcanary.yaml export.jsonl bundle.tar.gz specimen`)

	from := "--from=" + time.Now().AddDate(0, 0, -50).Format(time.DateOnly)
	to := "--to=" + time.Now().Format(time.RFC3339)
	var readings []harness.Reading
	addReading := func(args ...string) {
		t.Helper()
		args = append(args, "--format=json")
		readings = append(readings, harness.Reading{Args: args, Code: 0, Stdout: l.MustRun(args...)})
	}
	addReading("export")
	addReading("report", from, to)
	addReading("report", "--input=export.jsonl", from, to)
	addReading("incident", "list", from, to)
	addReading("maintenance", "list")
	addReading("history", "batch", from, to)
	addReading("accept", "status", "specimen")
	addReading("accept", "status", "signed")
	addReading("accept", "verify", "bundle.tar.gz")
	addReading("cleanup", "--dry-run")
	addReading("report", "--vantage=all", from, to)
	addReading("report", "--by=target", from, to)
	addReading("jobs", "list", from, to)
	addReading("history", "gpu", from, to)
	text, _ := json.MarshalIndent(readings, "", " ")
	l.Write("specimen/readings.json", string(text)+"\n")
	l.Write("specimen/names.txt", strings.Join(harness.PublicNames(t), "\n")+"\n")

	folder := cmp.Or(os.Getenv("HPCANARY_SPECIMEN"), filepath.Join(t.TempDir(), "specimen"))
	err := os.CopyFS(folder, os.DirFS(l.Dir+"/specimen"))
	if err != nil {
		t.Fatal(err)
	}
	harness.ExpectSpecimenReadable(t, folder)
}

// pastLogins is an export of half a day that is due for pruning, and half a day that is not. Each has an outage.
func pastLogins() string {
	const line = `{"check": "login", "vantage": "specimen", "status": %q, "start": %q, "valid_until": %q, "seconds": 0.%d}` + "\n"
	today := time.Now().UTC().Truncate(24 * time.Hour)
	var past strings.Builder
	for _, daysAgo := range []int{40, 3} {
		day := today.AddDate(0, 0, -daysAgo)
		for hour := range 12 {
			status := results.Pass
			if hour >= 4 && hour < 8 {
				status = results.Fail
			}
			start := day.Add(time.Duration(hour) * time.Hour)
			end := start.Add(time.Hour)
			fmt.Fprintf(&past, line, status, start.Format(time.RFC3339), end.Format(time.RFC3339), 11+hour)
		}
	}
	return past.String()
}

// fillEveryTable leaves raw, summed and pruned days, a window, a note, a trial, a saved sweep and a job in the journal.
// It also leaves a user's job with a note, signed terms, and a peer's verdicts.
func fillEveryTable(l *harness.Lab) {
	l.T.Helper()
	l.Write("past.jsonl", pastLogins())
	l.MustRun("import", "past.jsonl")
	incident := l.AwaitIncident("login")
	l.MustRun("incident", "note", incident, "--responsible=outside", "--why=the campus network was down", "--by=ops")
	l.MustRun("maintenance", "add", "batch", "--from=2d", "--for=2h", "--why=an upgrade", "--by=ops")
	l.Probe("scratch", "--nodes=all", "--save=before").ExpectAllPass()

	usersJob := submitAs(l, "games", "-N1", "false")
	short := startTrial(l, "specimen",
		"workload: [{check: batch, nodes: [1]}]",
		"values: [{check: login, value: seconds, at_most: 30s}]")
	short.awaitVerdict("a job and a login", func(verdict trialVerdict) bool {
		return verdict.Clauses[0].Status == results.Pass && verdict.Clauses[1].Status == results.Pass
	})
	short.finish(results.Pass)
	l.MustRun("accept", "report", "--bundle=bundle.tar.gz")

	l.Write("signed.yaml", "name: signed\nduration: 5s\navailability: {login: {at_least: 50%}}\n")
	l.MustRun("accept", "sign", "signed.yaml", "--key=keys/id")
	l.MustRun("accept", "run", "--terms=signed.yaml")

	l.AgeImports()
	alone := l.Read("hpcanary.yaml")
	l.Write("peer.yaml", "state_dir: peer\nvantage: witness\nlisten: 127.0.0.1:9471\nclusters: {lab: {"+harness.SlurmCluster+"}}\n"+
		"checks: {login: {kind: ssh, every: 2s, timeout: 30s}}")
	l.AddToConfig("peers: {witness: {url: 'http://127.0.0.1:9471'}}\n")
	defer l.Write("hpcanary.yaml", alone)
	daemon := l.StartDaemon()
	l.AwaitIncident("half") // the peer's port ends it
	l.Start("run", "--config=peer.yaml").AwaitLog("msg=running")
	l.Await("half", "pass")
	l.AwaitRounds("half", 2)
	l.Await("batch", "pass")
	l.Await("gpu", "pass")
	awaitEnded(l, 1)
	l.MustRun("jobs", "note", usersJob, "--blame=system", "--why=a disk was full", "--by=ops")
	harness.Eventually(l.T, "the peer's verdicts", func() bool { return strings.Contains(l.MustRun("export", "login"), "witness") })
	l.FillCluster()
	l.Await("batch", "warn busy")
	harness.Eventually(l.T, "the old day to be pruned", func() bool {
		return len(l.JSON("history", "login", "--from=50d", "--to=30d").Results) == 0
	})
	daemon.Stop("TERM")
}

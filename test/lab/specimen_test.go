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

// It keeps the specimen in the folder HPCANARY_SPECIMEN, if that is set.
func TestSlowLabMakeASpecimen(t *testing.T) {
	l := harness.NewLab(t)
	l.Configure(`vantage: specimen
timezone: Europe/London
keep_results: 30d
services: {access: {all_of: [login, batch]}}
clusters:
  lab: {login: {` + harness.LabLogin + `}, batch: slurm, calls_per_minute: 600}
checks:
  login: {kind: ssh, every: 2s, timeout: 30s}
  batch: {kind: job, every: 3s, max_wait: 2s}
  scratch: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, cron: '0 0 29 2 *'}`)
	fillEveryTable(l)
	folder := cmp.Or(os.Getenv("HPCANARY_SPECIMEN"), filepath.Join(t.TempDir(), "specimen"))
	if made := harness.Execute(t, l.Shell("hpcanary export >export.jsonl && mkdir -p specimen/state && hpcanary backup specimen/state/hpcanary.db && cp hpcanary.yaml export.jsonl bundle.tar.gz specimen")); made.Code != 0 {
		t.Fatal(made)
	}
	period := []string{"--from=" + time.Now().AddDate(0, 0, -50).Format(time.DateOnly), "--to=" + time.Now().Format(time.RFC3339)}
	var readings []harness.Reading
	for _, args := range [][]string{
		{"export"}, {"report", period[0], period[1]}, {"report", "--input=export.jsonl", period[0], period[1]},
		{"incident", "list", period[0], period[1]}, {"maintenance", "list"}, {"history", "batch", period[0], period[1]},
		{"accept", "status", "specimen"}, {"accept", "verify", "bundle.tar.gz"}, {"cleanup", "--dry-run"},
	} {
		args = append(args, "--format=json")
		answer := l.Run(args...)
		if answer.Code != 0 {
			t.Fatal(args, answer)
		}
		readings = append(readings, harness.Reading{Args: args, Code: answer.Code, Stdout: answer.Stdout})
	}
	text, _ := json.MarshalIndent(readings, "", " ")
	l.Write("specimen/readings.json", string(text)+"\n")
	l.Write("specimen/names.txt", strings.Join(harness.PublicNames(t), "\n")+"\n")
	if err := os.CopyFS(folder, os.DirFS(l.Dir+"/specimen")); err != nil {
		t.Fatal(err)
	}
	harness.ExpectSpecimenReadable(t, folder)
}

// fillEveryTable leaves raw, summed and pruned days, a window, a note, a trial, a saved sweep and a job in the journal.
func fillEveryTable(l *harness.Lab) {
	l.T.Helper()
	var past strings.Builder
	for _, daysAgo := range []int{40, 3} {
		for hour := range 12 {
			at := time.Now().Truncate(24*time.Hour).AddDate(0, 0, -daysAgo).Add(time.Duration(hour) * time.Hour).UTC()
			fmt.Fprintf(&past, `{"check": "login", "vantage": "specimen", "status": %q, "start": %q, "valid_until": %q, "seconds": 0.%d}`+"\n",
				map[bool]string{true: "fail", false: "pass"}[hour/4 == 1], at.Format(time.RFC3339), at.Add(time.Hour).Format(time.RFC3339), 11+hour)
		}
	}
	l.Write("past.jsonl", past.String())
	l.MustRun("import", "past.jsonl")
	l.MustRun("incident", "note", l.AwaitIncident("login"), "--responsible=outside", "--why=the campus network was down", "--by=ops")
	l.MustRun("maintenance", "add", "batch", "--from=2d", "--for=2h", "--why=an upgrade", "--by=ops")
	l.Probe("scratch", "--nodes=all", "--save=before").ExpectAllPass()

	short := startTrial(l, "specimen", "workload: [{check: batch, nodes: [1]}]\nvalues: [{check: login, value: seconds, at_most: 30s}]")
	short.finish(short.awaitVerdict("a job and a login", func(verdict trialVerdict) bool {
		return verdict.Clauses[0].Status == results.Pass && verdict.Clauses[1].Status == results.Pass
	}).Clock.From, results.Pass)
	l.MustRun("accept", "report", "--bundle=bundle.tar.gz")

	daemon := l.StartDaemon()
	l.Await("batch", "pass")
	l.FillCluster()
	l.Await("batch", "warn busy")
	harness.Eventually(l.T, "the old day to be pruned", func() bool { return len(l.JSON("history", "login", "--from=50d", "--to=30d").Results) == 0 })
	daemon.Stop("TERM")
}

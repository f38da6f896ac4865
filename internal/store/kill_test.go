package store

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

const (
	victimDir = "HPCANARY_VICTIM_DIR"
	perDay    = 1440
	// laterSchema stands for a future migration, and is slow enough to be killed in.
	laterSchema = `CREATE TABLE later AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
		SELECT i, randomblob(20) FROM n;
		ALTER TABLE jobs ADD COLUMN later TEXT`
)

// TestMain turns this program into the child that gets killed, if it is given a folder.
func TestMain(m *testing.M) {
	if dir := os.Getenv(victimDir); dir != "" {
		panic(writeUntilKilled(dir))
	}
	m.Run()
}

// daysIn counts the days that have been written. Part of a day is an error.
func daysIn(store *Store) (int, error) {
	account, err := store.Account("c", "v", results.AllTime())
	verdicts := 0
	for _, run := range account.Runs {
		verdicts += run.Count
	}
	if verdicts%perDay != 0 {
		err = errors.Join(err, fmt.Errorf("%d verdicts are no whole number of days", verdicts))
	}
	return verdicts / perDay, err
}

// writeUntilKilled prints each step before it begins, and the number of days that it has been told are on disk.
func writeUntilKilled(dir string) error {
	if os.Getenv("HPCANARY_VICTIM_MIGRATES") != "" {
		migrations = append(migrations, laterSchema)
	}
	fmt.Println("migration")
	store, err := OpenExisting(dir, slog.Default())
	if errors.Is(err, ErrEmpty) {
		store, err = Open(dir, slog.Default())
	}
	if err != nil {
		return err
	}
	fmt.Println("reading")
	days, err := daysIn(store)
	for giveUp := time.Now().Add(time.Minute); err == nil && time.Now().Before(giveUp); days++ {
		midnight := epoch.AddDate(0, 0, days)
		job := Job{Token: fmt.Sprint(days, "-", os.Getpid()), Check: fmt.Sprint(days)}
		fmt.Println("commit")
		err = errors.Join(store.AddOverlay(Overlay{Notes: []health.Note{{Why: job.Check}}}), store.AddJob(job))
		store.writing.Lock() // a day goes in one commit
		for minute := range perDay {
			at := midnight.Add(time.Duration(minute) * time.Minute)
			store.Add(results.Result{
				Check:      "c",
				Vantage:    "v",
				Origin:     results.Scheduled,
				Start:      at,
				ValidUntil: at.Add(time.Hour),
				Seconds:    1,
				Finding:    results.Finding{Status: results.Pass},
			})
		}
		store.writing.Unlock()
		job.Done = true
		store.UpdateJob(job)
		fmt.Println(days + 1)
		fmt.Println("pruning")
		err = errors.Join(err, store.Prune(context.Background(), midnight))
	}
	return err
}

// killDuring runs writeUntilKilled in a child process, and kills that a while after the step begins.
// It returns the last step that began, and how many days were acknowledged.
func killDuring(t *testing.T, step string, after time.Duration, env ...string) (last string, acknowledged int) {
	t.Helper()
	victim := exec.Command(os.Args[0])
	victim.Env = env
	victim.Stderr = os.Stderr
	output, err := victim.StdoutPipe()
	err = cmp.Or(err, victim.Start())
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if _, err := fmt.Sscan(lines.Text(), &acknowledged); err != nil {
			last = lines.Text()
		}
		if last == step {
			step = ""
			time.AfterFunc(after, func() { _ = victim.Process.Kill() })
		}
	}
	if err := victim.Wait(); !strings.Contains(err.Error(), "killed") {
		t.Fatalf("it ended by itself: %v", err)
	}
	return last, acknowledged
}

func expectWhole(t *testing.T, dir string, acknowledged int) {
	t.Helper()
	store, err := OpenChecked(dir, slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	days, daysErr := daysIn(store)
	overlay, overlayErr := store.Overlay()
	jobs, jobsErr := store.Jobs()
	if err := errors.Join(daysErr, overlayErr, jobsErr); err != nil || days < acknowledged || len(overlay.Notes) < days {
		t.Fatalf("%d days and %d notes of %d: %v", days, len(overlay.Notes), acknowledged, err)
	}
	done := 0
	for _, job := range jobs {
		if job.Done {
			done++
		}
	}
	if done != days {
		t.Fatalf("%d jobs are done, and %d have their results", done, days)
	}
}

func TestKillsInCommitsPruningAndMigrationLoseNothing(t *testing.T) {
	kills := 24
	random := rand.New(rand.NewPCG(10, 10))
	landed := map[string]int{}
	if os.Getenv("HPCANARY_SLOW") != "" {
		kills = 200
	}
	var dir string
	acknowledged := 0
	kill := func(step string, within time.Duration, env ...string) {
		after := time.Duration(random.Int64N(int64(within)))
		last, days := killDuring(t, step, after, append(env, victimDir+"="+dir)...)
		landed[last]++
		acknowledged = max(acknowledged, days)
	}
	for range kills / 8 {
		dir = t.TempDir()
		acknowledged = 0
		kill("migration", 10*time.Millisecond)
		for _, step := range [...]string{"commit", "pruning", "commit", "pruning", "commit", "pruning"} {
			expectWhole(t, dir, acknowledged)
			kill(step, 30*time.Millisecond)
		}
		kill("migration", 40*time.Millisecond, "HPCANARY_VICTIM_MIGRATES=yes")
		released := migrations
		migrations = slices.Concat(released, []string{laterSchema})
		expectWhole(t, dir, acknowledged)
		migrations = released
	}
	t.Logf("the kills landed in %v", landed)
}

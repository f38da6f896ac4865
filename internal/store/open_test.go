package store

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/results"
)

func TestADatabaseThatIsDamagedNewerOrForeignIsRefusedAndLeftUntouched(t *testing.T) {
	refuses := func(cause, statement string, damage func([]byte) []byte) {
		t.Helper()
		for _, wasKilled := range []bool{false, true} {
			live := open(t, t.TempDir())
			dir := t.TempDir()
			random := rand.New(rand.NewPCG(1, 1))
			for range 3000 {
				live.Add(arbitrary(random))
			}
			err := live.Flush()
			_, checkpointErr := live.db.Exec(`PRAGMA wal_checkpoint(TRUNCATE); INSERT INTO memos VALUES ('a', x'00');` + statement)
			err = errors.Join(err, checkpointErr)
			if !wasKilled {
				err = errors.Join(err, live.Close())
			}
			before, readErr := os.ReadFile(filepath.Join(live.dir, fileName))
			log, _ := os.ReadFile(filepath.Join(live.dir, fileName+"-wal")) // only a kill leaves one
			before = damage(before)
			path := filepath.Join(dir, fileName)
			err = errors.Join(err, readErr, os.WriteFile(path, before, 0o600), os.WriteFile(path+"-wal", log, 0o600))
			if err != nil {
				t.Fatal(err)
			}
			_, err = Open(dir, slog.Default())
			after, _ := os.ReadFile(path)
			if err == nil || !strings.Contains(err.Error(), cause) || !bytes.Equal(before, after) {
				t.Errorf("killed: %v, untouched: %v, and got %v", wasKilled, bytes.Equal(before, after), err)
			}
		}
	}
	refuses("use a newer hpcanary", `PRAGMA user_version = 99`, bytes.Clone)
	refuses("another program's", `PRAGMA application_id = 1`, bytes.Clone)
	refuses("put a backup in its place", "", func([]byte) []byte { return bytes.Repeat([]byte("rubbish "), 999) })
	refuses("put a backup in its place", "", func(file []byte) []byte { return file[:len(file)/2] })
	refuses("put a backup in its place", "", func(file []byte) []byte {
		clear(file[len(file)/2:][:8192])
		return file
	})
}

func TestAResultIsOnDiskWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		writer := open(t, dir)
		reader := open(t, dir)
		for second := range 3 {
			writer.Add(results.Result{Check: "c", Start: epoch, ValidUntil: epoch})
			time.Sleep(time.Second)
			if len(history(t, reader, "c", epoch, epoch.Add(time.Hour))) != second+1 {
				t.Fatalf("result %d is not there", second+1)
			}
		}
	})
}

func TestWhileCommitsFailThisProcessSeesItsChangesAndLaterAllDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		writer := open(t, dir)
		other := open(t, dir)
		err := errors.Join(
			writer.AddJob(Job{Token: "gone"}),
			writer.AddJob(Job{Token: "kept"}),
			other.exec(`ALTER TABLE memos RENAME TO away`),
		)
		if err != nil {
			t.Fatal(err)
		}
		writer.Remember("key", []byte("value"))
		writer.DeleteJob("gone")
		writer.UpdateJob(Job{Token: "gone", Done: true})
		writer.UpdateJob(Job{Token: "kept", Done: true})
		sees := func(store *Store) bool {
			jobs, _ := store.Jobs()
			return string(store.Recall("key")) == "value" && len(jobs) == 1 && jobs[0].Token == "kept" && jobs[0].Done
		}
		time.Sleep(time.Minute)
		if writer.Works() || !sees(writer) || sees(other) {
			t.Fatalf("it works: %v, it sees: %v, and another sees: %v", writer.Works(), sees(writer), sees(other))
		}
		err = other.exec(`ALTER TABLE away RENAME TO memos`)
		time.Sleep(time.Second)
		if err != nil || !writer.Works() || !sees(other) {
			t.Fatal("it did not recover: ", err)
		}
	})
}

func TestAClaimRemovesTheLocksOfKilledRuns(t *testing.T) {
	store, err := Open(t.TempDir(), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	release, _ := store.Claim(OneOffClaim + "alive")
	defer release()
	for name, age := range map[string]time.Duration{"alive": time.Hour, "killed": time.Hour, "starting": 0} {
		path := store.claimPath(OneOffClaim + name)
		if err := errors.Join(os.WriteFile(path, nil, 0o644), os.Chtimes(path, time.Time{}, time.Now().Add(-age))); err != nil {
			t.Fatal(err)
		}
	}
	release, _ = store.Claim(OneOffClaim + "next")
	release()
	left, _ := filepath.Glob(store.claimPath(OneOffClaim + "*"))
	if len(left) != 2 || slices.Contains(left, store.claimPath(OneOffClaim+"killed")) {
		t.Errorf("left %v", left)
	}
}

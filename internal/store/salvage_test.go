package store

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"hpcanary/results"
)

func numbered(check string, number int) results.Result {
	result := results.Result{Check: check, Vantage: "v", Origin: results.Scheduled, Start: epoch.Add(time.Duration(number) * time.Minute)}
	result.Status = results.Pass
	result.ValidUntil = result.Start.Add(time.Minute)
	result.Message = fmt.Sprint(rand.New(rand.NewPCG(1, uint64(number))).Uint64())
	return result
}

// exported returns the number of results, each of which must come once.
func exported(t *testing.T, store *Store) (int, error) {
	t.Helper()
	seen := map[string]bool{}
	err := store.Export(nil, results.AllTime(), Visitor{
		Overlay: func(Overlay) error { return nil },
		Pruned:  func(Pruned) error { return nil },
		Result: func(result results.Result) error {
			key := result.Check + result.Message
			if seen[key] {
				t.Errorf("%v came twice", result)
			}
			seen[key] = true
			return nil
		},
	})
	return len(seen), err
}

// listed adds up the results that the losses name.
func listed(err error) (count int) {
	losses, _ := errors.AsType[Losses](err)
	for _, match := range regexp.MustCompile(`(\d+) results? of`).FindAllStringSubmatch(losses.Error(), -1) {
		more, _ := strconv.Atoi(match[1])
		count += more
	}
	return count
}

func TestAllThatCanBeReadOfADamagedDatabaseIsSavedAndTheRestIsListed(t *testing.T) {
	const total, pageSize = 12_000, 4096
	dir := t.TempDir()
	whole := open(t, dir)
	for i := range total {
		whole.Add(numbered([]string{"a", "b", "c"}[i%3], i))
		if i%3300 == 3299 {
			_ = whole.Flush()
		}
	}
	_ = whole.Close()
	sound, _ := os.ReadFile(filepath.Join(dir, fileName))

	withLoss := 0
	for page := 2; page < len(sound)/pageSize; page += 3 {
		for _, offset := range []int{0, pageSize - 40} { // a page's header, and its content
			damaged := append([]byte(nil), sound...)
			copy(damaged[page*pageSize+offset:], "twenty bytes of junk")
			dir := t.TempDir()
			_ = os.WriteFile(filepath.Join(dir, fileName), damaged, 0o600)
			store, err := OpenExisting(dir, slog.New(slog.DiscardHandler))
			if err != nil {
				t.Fatal(page, err)
			}
			count, exportErr := exported(t, store)
			copyDir := t.TempDir()
			backupErr := store.Backup(filepath.Join(copyDir, fileName))
			_ = store.Close()
			saved, err := exported(t, open(t, copyDir))
			if err != nil || count+listed(exportErr) != total || saved+listed(backupErr) != total || count < total/2 {
				t.Fatalf("page %d at %d: exported %d (%v), and saved %d (%v, %v)", page, offset, count, exportErr, saved, backupErr, err)
			}
			if count < total {
				withLoss++
			}
		}
	}
	if withLoss == 0 {
		t.Error("no damage has hit any result")
	}
}

func TestImportedResultsAreAsOldAsTheirImport(t *testing.T) {
	store := open(t, t.TempDir())
	batch := &Batch{}
	old := numbered("a", 0)
	old.Start = time.Now().AddDate(-2, 0, 0)
	old.ValidUntil = old.Start.Add(time.Minute)
	batch.Add(old)
	if _, err := store.Import(batch, nil); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		before time.Time
		left   int
	}{{time.Now().AddDate(0, 0, -90), 1}, {time.Now().Add(time.Second), 0}} {
		err := store.Prune(t.Context(), step.before)
		if left, _ := exported(t, store); err != nil || left != step.left {
			t.Errorf("before %v: %d are left, %v", step.before, left, err)
		}
	}
}

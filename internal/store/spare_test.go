package store

import (
	"strconv"
	"sync"
	"testing"
)

func TestWhatADaemonCouldNotCommitIsTakenUpOnce(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	first.UseSpare()
	const refuse = `CREATE TRIGGER refusal BEFORE INSERT ON chunks BEGIN SELECT RAISE(FAIL, 'full'); END`
	if err := first.exec(refuse); err != nil {
		t.Fatal(err)
	}
	first.Add(numbered("a", 1))
	first.Remember("told", []byte("yes"))
	if first.Works() || !first.IsKept() {
		t.Fatalf("it works: %v", first.Works())
	}
	_ = first.Close()

	for start := range 3 {
		next := open(t, dir)
		if start == 1 { // until then, the database still refuses
			_ = next.exec(`DROP TRIGGER refusal`)
		}
		next.UseSpare()
		count, _ := exported(t, next)
		if string(next.Recall("told")) != "yes" || count != min(start, 1) {
			t.Errorf("start %d: it recalls %q, and has %d results", start, next.Recall("told"), count)
		}
		_ = next.Close()
	}
}

func TestNoUpdateOfAMemoIsLostBetweenProcesses(t *testing.T) {
	dir := t.TempDir()
	var all sync.WaitGroup
	for range 4 {
		store := open(t, dir) // each has locks of its own, as a process does
		all.Go(func() {
			for range 10 {
				store.Exclusively(func() {
					count, _ := strconv.Atoi(string(store.Recall("count")))
					store.Remember("count", []byte(strconv.Itoa(count+1)))
				})
			}
		})
	}
	all.Wait()
	if got := string(open(t, dir).Recall("count")); got != "40" {
		t.Error(got)
	}
}

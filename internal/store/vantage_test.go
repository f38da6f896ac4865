package store

import "testing"

func TestAFolderKeepsItsVantageWhenTheHostIsRenamed(t *testing.T) {
	dir := t.TempDir()
	if got := VantageOf(dir, "old"); got != "old" {
		t.Errorf("a new folder got %q", got)
	}
	store := open(t, dir)
	store.KeepVantage("old")
	if err := store.Flush(); err != nil {
		t.Fatal(err)
	}
	if got := VantageOf(dir, "new"); got != "old" {
		t.Errorf("got %q", got)
	}
}

package wholefile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFailedWriteLeavesTheOldFileAndNothingElse(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	full := errors.New("the disk is full")
	expect := func(text string, failure error, want string) {
		t.Helper()
		err := Write(path, func(file *os.File) error {
			_, err := file.WriteString(text)
			return errors.Join(err, failure)
		})
		got, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(filepath.Dir(path)); !errors.Is(err, failure) || string(got) != want || len(entries) != 1 {
			t.Errorf("got %q among %v, and %v", got, entries, err)
		}
	}
	expect("first", nil, "first")
	expect("second", full, "first")
	expect("third", nil, "third")
	if err := Write(filepath.Join(path, "below"), nil); err == nil || !strings.Contains(err.Error(), "cannot write in "+path+":") {
		t.Errorf("got %v", err)
	}
}

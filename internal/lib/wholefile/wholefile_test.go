package wholefile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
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
		entries, _ := os.ReadDir(filepath.Dir(path))
		if !errors.Is(err, failure) || string(got) != want || len(entries) != 1 {
			t.Errorf("got %q among %v, and %v", got, entries, err)
		}
	}
	expect("first", nil, "first")
	expect("second", full, "first")
	expect("third", nil, "third")
	err := Write(filepath.Join(path, "below"), nil)
	if err == nil || !strings.Contains(err.Error(), "cannot write in "+path+":") {
		t.Errorf("got %v", err)
	}
}

func TestTheFileStartsHiddenInItsFolderAndFollowsTheUmask(t *testing.T) {
	usual := syscall.Umask(0o027)
	defer syscall.Umask(usual)
	folder := t.TempDir()
	path := filepath.Join(folder, "file")
	err := Write(path, func(file *os.File) error {
		if !strings.HasPrefix(file.Name(), folder+"/.") {
			t.Errorf("it starts as %s", file.Name())
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("got %v, %v", info, err)
	}
}

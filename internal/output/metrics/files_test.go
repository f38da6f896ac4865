package metrics

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/output/web"
	"hpcanary/internal/status"
)

func TestACopyThatWasUnderWayDoesNotReplaceTheLast(t *testing.T) {
	copies := &publicCopies{folder: t.TempDir()}
	public := web.Public{AsOf: time.Now()}
	copies.latest.Store(&public)
	lastErr := copies.writeLast()
	lateErr := copies.write(public)
	page, _ := os.ReadFile(filepath.Join(copies.folder, "index.html"))
	if lastErr != nil || lateErr != nil || !strings.Contains(string(page), "Monitoring stopped") {
		t.Errorf("got %v, %v and %s", lastErr, lateErr, page)
	}
}

func TestAHungFolderDoesNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mount := make(chan error)
		defer close(mount)
		hung := destination{leave: func() error { return <-mount }}
		q := &queue{to: hung, source: status.New(nil, slog.New(slog.DiscardHandler))}
		began := time.Now()
		q.leave()
		if waited := time.Since(began); waited > 5*time.Second {
			t.Errorf("it waited %v", waited)
		}
	})
}

func TestAFolderThatKeepsAWebServerOutIsNamed(t *testing.T) {
	home := t.TempDir()
	folder := filepath.Join(home, "public")
	if err := os.Chmod(home, 0o750); err != nil {
		t.Fatal(err)
	}
	if err := makeReadableFolder(folder); err != nil {
		t.Fatal(err)
	}
	if got := describePublicFolder(folder); !strings.HasSuffix(got, "cannot enter "+home) {
		t.Error(got)
	}
}

package payload

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
)

// The complaints are made up, in the form of lfs's source.
func TestATargetOutsideTheFoldersPoolIsNotBlamed(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("PATH", folder)
	const lfs = "#!/bin/sh\necho \"lfs setstripe: setstripe error for '$4': $CAUSE\" >&2; exit 1\n"
	if err := os.WriteFile(filepath.Join(folder, "lfs"), []byte(lfs), 0o700); err != nil {
		t.Fatal(err)
	}
	for cause, want := range map[string]string{"Invalid argument": "unknown untested", "Input/output error": "fail io_error"} {
		t.Setenv("CAUSE", cause)
		w := &worker{IORequest: IORequest{Storage: Storage{Path: folder, Bytes: StorageBlock}}, events: json.NewEncoder(io.Discard)}
		w.measure("OST0003", func() error { return w.testTarget(lustreTarget{name: "OST0003", index: "3", answers: true}) })
		if got := fmt.Sprint(w.result.Status, " ", w.result.Reason); got != want {
			t.Errorf("%s: want %s, got %+v", cause, want, w.result.Finding)
		}
	}
}

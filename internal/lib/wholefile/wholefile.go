// Package wholefile replaces a file atomically, so that neither a reader nor a crash finds it half written.
package wholefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write calls fill with a hidden file beside path, and then renames that file to path.
// Its mode is 0644 less the umask. After an error, the file at path is unchanged.
func Write(path string, fill func(*os.File) error) error {
	// The library would rather start in $TMPDIR, and the file would then lack the folder's group, ACL and SELinux label.
	folder := filepath.Dir(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(folder), renameio.WithPermissions(0o644))
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write in %s: %w; make it a folder that this user may write", folder, failure.Err)
	}
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // the first error is the one to report
	if err := fill(file.File); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// Package wholefile writes a file so that no reader, and no crash, finds a part of it.
package wholefile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write has fill write a hidden file beside path, which then takes its place. After an error, what was at path is as it was.
func Write(path string, fill func(*os.File) error) error {
	folder := filepath.Dir(path)
	file, err := os.OpenFile(filepath.Join(folder, ".hpcanary-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write in %s: %w; make it a folder that this user may write", folder, failure.Err)
	} else if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(fill(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

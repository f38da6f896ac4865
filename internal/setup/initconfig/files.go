package initconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// portablePath writes a path so that the config can be moved with the files beside it.
func (w *writer) portablePath(path string) string {
	if path != "" && filepath.Dir(path) == filepath.Dir(w.Path) {
		return filepath.Base(path)
	}
	home, err := os.UserHomeDir()
	if err == nil && strings.HasPrefix(path, home+"/.ssh/") {
		return "~" + path[len(home):]
	}
	return path
}

// writeBeside makes a new file that is named after the config.
func (w *writer) writeBeside(ending, text string) (path string, err error) {
	const mostTries = 100
	stem := strings.TrimSuffix(w.Path, filepath.Ext(w.Path))
	path = stem + "." + ending
	for try := 2; try < mostTries; try++ {
		err = w.create(path, text)
		if !errors.Is(err, fs.ErrExist) {
			break
		}
		path = fmt.Sprint(stem, ".", try, ".", ending)
	}
	return path, err
}

// create never replaces a file, and follows no link.
func (w *writer) create(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	w.Files = append(w.Files, path)
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

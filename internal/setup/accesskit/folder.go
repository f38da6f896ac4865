package accesskit

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// sumsFile lists the files of a kit as sha256sum would. By it, the next kit knows which are its own to replace.
const sumsFile = ".hpcanary-kit"

func sumLine(name string, text []byte) string {
	return fmt.Sprintf("%x  %s\n", sha256.Sum256(text), name)
}

// replaceFiles changes nothing unless it can write all of the texts, which are by name.
func replaceFiles(folder string, texts map[string][]byte) error {
	own, err := findOwnFiles(folder, texts)
	if err != nil {
		return err
	}
	for _, name := range own {
		err = errors.Join(err, os.Remove(filepath.Join(folder, name)))
	}
	names := slices.Sorted(maps.Keys(texts))
	var sums strings.Builder
	for _, name := range names {
		sums.WriteString(sumLine(name, texts[name]))
	}
	if err == nil {
		err = os.MkdirAll(folder, 0o755)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(folder, sumsFile), []byte(sums.String()), 0o644)
	}
	for _, name := range names {
		mode := fs.FileMode(0o644)
		if filepath.Ext(name) == ".sh" {
			mode = 0o755
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, name), texts[name], mode)
		}
	}
	return err
}

// findOwnFiles lists those that an earlier kit wrote, and that are as it left them. Any other that is in the way is an error.
func findOwnFiles(folder string, texts map[string][]byte) (own []string, _ error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && len(entries) == 0) {
		return nil, nil
	}
	sums, err := os.ReadFile(filepath.Join(folder, sumsFile))
	if err != nil {
		return nil, fmt.Errorf("%s is not an empty folder, or one that this command wrote; remove it, or name another with --out", folder)
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		var text []byte
		if entry.Type().IsRegular() && strings.Contains(string(sums), "  "+entry.Name()+"\n") {
			text, _ = os.ReadFile(path) // one that cannot be read is not as it was left
		}
		switch {
		case strings.Contains(string(sums), sumLine(entry.Name(), text)):
			own = append(own, entry.Name())
		case texts[entry.Name()] != nil:
			return nil, fmt.Errorf("%s has been changed since the kit was written; move it away, or name another folder with --out", path)
		}
	}
	return own, nil
}

package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// builds is a folder for the programs that the tests build.
var Binary, Builds string

// Main is the TestMain of each package that uses the harness. It builds the binary, unless HPCANARY names one.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "hpcanary-binary-")
	if err != nil {
		panic(err)
	}
	Builds = dir
	Binary = os.Getenv("HPCANARY")
	if Binary == "" {
		Binary = filepath.Join(dir, "hpcanary")
		if err := build(Binary); err != nil {
			panic(err)
		}
	} else if filepath.Base(Binary) != "hpcanary" { // the tests' shells find it on PATH
		panic("HPCANARY must be the path of a file named hpcanary")
	}
	code := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func build(path string) error {
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "../../cmd/hpcanary")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

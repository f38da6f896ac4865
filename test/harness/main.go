package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

var (
	// Binary is the path of the hpcanary under test.
	Binary string
	// builds is a folder for the programs that the tests build.
	builds string
)

// Main is the TestMain of each package that uses the harness. It builds the binary, unless HPCANARY names one.
func Main(m *testing.M) {
	var err error
	builds, err = os.MkdirTemp("", "hpcanary-binary-")
	if err != nil {
		panic(err)
	}
	Binary, err = findOrBuildBinary()
	if err != nil {
		panic(err)
	}
	code := m.Run()
	_ = os.RemoveAll(builds)
	os.Exit(code)
}

func findOrBuildBinary() (string, error) {
	given := os.Getenv("HPCANARY")
	if given == "" {
		_, gpuErr := Build("cmd/hpcanary-gpu")
		binary, err := Build("cmd/hpcanary")
		return binary, errors.Join(gpuErr, err)
	}
	if filepath.Base(given) != "hpcanary" { // the tests' shells find it on PATH by that name
		return "", errors.New("HPCANARY must be the path of a file named hpcanary")
	}
	return given, nil
}

// Build compiles the command in a folder of the checkout into a temporary one, and returns the path of the program.
func Build(folder string) (string, error) {
	program := filepath.Join(builds, filepath.Base(folder))
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, InCheckout(folder))
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return program, nil
}

// InCheckout returns the absolute path of a file of this repository, such as "docs/checks.md".
func InCheckout(path string) string {
	absolute, err := filepath.Abs(filepath.Join("../..", path))
	if err != nil {
		panic(err)
	}
	return absolute
}

// ReadFromCheckout returns the text of a file of this repository.
func ReadFromCheckout(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(InCheckout(path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Needs skips the test if something that it needs is not present. With HPCANARY_LAB=require it fails the test instead,
// and with HPCANARY_LAB=off it always skips.
func Needs(t testing.TB, what string, present bool) {
	t.Helper()
	mode := os.Getenv("HPCANARY_LAB")
	switch {
	case mode == "require" && !present:
		t.Fatal("this test needs " + what)
	case mode == "off" || !present:
		t.Skip("this test needs " + what + "; as root on Debian, scripts/test installs the lab")
	}
}

// NeedsProgram is Needs for a program on PATH. It returns the program's path.
func NeedsProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	Needs(t, name, err == nil)
	return path
}

// IsSlowRun reports whether the tests run at their full size, as under scripts/test --slow.
func IsSlowRun() bool {
	return os.Getenv("HPCANARY_SLOW") != ""
}

// Scale returns long in a slow run, and short otherwise.
func Scale(short, long int) int {
	if IsSlowRun() {
		return long
	}
	return short
}

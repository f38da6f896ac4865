package payload

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hpcanary/results"
)

const samplePort = "mlx5_0/ports/1"

// portCounting writes a made-up sysfs with one active port, and reads it back.
func portCounting(t *testing.T, root, symbolErrors string) ports {
	t.Helper()
	folder := filepath.Join(root, samplePort)
	err := os.MkdirAll(folder+"/counters", 0o700)
	for name, text := range map[string]string{
		"link_layer":            "InfiniBand",
		"state":                 "4: ACTIVE",
		"rate":                  "200 Gb/sec (4X HDR)",
		"counters/symbol_error": symbolErrors,
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), []byte(text+"\n"), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	return readPorts(root)
}

func TestAFullCounterIsNoProofOfACleanLink(t *testing.T) {
	root := t.TempDir()
	nearlyFull := portCounting(t, root, "65534")
	full := portCounting(t, root, "65535")
	if got := full.judge(full, nil); got.Status != results.Warn || !strings.Contains(got.Message, "symbol_error") {
		t.Errorf("a full one gave %+v", got.Finding)
	}
	filled := full.judge(nearlyFull, nil)
	still := nearlyFull.judge(nearlyFull, nil)
	if filled.Status != results.Fail || still.Status != results.Pass {
		t.Errorf("one that filled gave %+v, and one with room %+v", filled.Finding, still.Finding)
	}
}

func TestACounterThatCouldNotBeReadHasNotRisen(t *testing.T) {
	root := t.TempDir()
	folder := filepath.Join(root, samplePort)
	counting := func(symbolErrors string) ports { return portCounting(t, root, symbolErrors) }
	expect := func(before ports, want string) {
		t.Helper()
		if got := counting("72").judge(before, nil); got.Status.Up() != (want == "") || !strings.HasSuffix(got.Message, want) {
			t.Errorf("want %q, got %+v", want, got.Finding)
		}
	}
	restored := func(saved string) ports {
		before := counting("72")
		before.restoreCounts(folder + "/counters/symbol_error:" + saved)
		return before
	}
	expect(counting("70"), "symbol_error +2")
	expect(counting("N/A (no PMA)"), "")
	expect(restored("70\n"), "symbol_error +2")
	expect(restored("N/A (no PMA)\n"), "")
	expect(restored("7"), "")
}

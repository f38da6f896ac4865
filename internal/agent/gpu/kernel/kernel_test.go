package kernel

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestRepeatedStepsAreTheSameAsTakingEach(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		one := step{factor: random.Uint32(), addend: random.Uint32()}
		start, times := random.Uint32(), random.Uint32N(5000)
		want := start
		for range times {
			want = one.of(want)
		}
		if got := one.repeated(times).of(start); got != want {
			t.Fatalf("%+v %d times from %d: got %d, want %d", one, times, start, got, want)
		}
	}
}

// A fast GPU takes far more rounds than any test can run through a driver.
func TestTheFloatsStayExactForTheMostRounds(t *testing.T) {
	for _, root := range []float32{0, 1, 1234, 2047} {
		sum := root
		for range mostRounds {
			sum = float32(root*root) + sum
			sum = float32((1+root)*(1-root)) + sum
		}
		if sum != root+mostRounds {
			t.Errorf("from %v: got %v", root, sum)
		}
	}
}

func skipUnlessRequired(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("HPCANARY_LAB") == "require" {
		t.Fatal("this test needs " + what)
	}
	t.Skip("this test needs " + what)
}

// OpenCL and the stand-in for CUDA run only the source, so the PTX must be what a compiler makes of that.
func TestThePTXIsMadeFromTheSource(t *testing.T) {
	source, _ := os.ReadFile("kernel.go")
	_, rest, _ := strings.Cut(string(source), "//go:generate ")
	line, _, _ := strings.Cut(rest, "\n")
	words := strings.Fields(strings.Replace(line, "-o kernels.ptx", "-o -", 1))
	if _, err := exec.LookPath(words[0]); err != nil {
		skipUnlessRequired(t, words[0])
	}
	made, err := exec.CommandContext(t.Context(), words[0], words[1:]...).Output()
	if err != nil || string(made) != PTX {
		t.Errorf("run go generate; error: %v", err)
	}
}

func TestThePTXPassesNVIDIAsAssembler(t *testing.T) {
	ptxas := os.Getenv("HPCANARY_PTXAS")
	if ptxas == "" {
		t.Skip("HPCANARY_PTXAS names no ptxas; testdata/lab/install-ptxas fetches one")
	}
	for _, architecture := range []string{"sm_60", "sm_70", "sm_80", "sm_90"} {
		out := filepath.Join(t.TempDir(), "out")
		command := exec.CommandContext(t.Context(), ptxas, "-v", "-arch", architecture, "-o", out, "kernels.ptx")
		said, err := command.CombinedOutput()
		if err != nil || strings.Count(string(said), "Compiling entry function") != len(Names()) {
			t.Errorf("%s: %v: %s", architecture, err, said)
		}
	}
}

package gpu

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"hpcanary/results"
)

// standIns builds the real hpcanary-gpu beside the test's binary, and the stand-ins of testdata/gpus.
var standIns = sync.OnceValues(func() (string, error) {
	folder := filepath.Join(filepath.Dir(programPath()), "stand-ins")
	const script = `cd ../../.. && CGO_ENABLED=0 go build -o "$1" ./cmd/hpcanary-gpu && testdata/gpus/build "$2"`
	if said, err := exec.Command("sh", "-c", script, "sh", programPath(), folder).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, said)
	}
	return folder, nil
})

// node is a test's own node, with stand-ins for NVIDIA's GPUs. Its job has asked for all of them.
type node struct {
	*testing.T
	Test
	Job
	state, standIns string
}

func newNode(t *testing.T, gpus int) *node {
	t.Helper()
	_, err := os.Stat("/etc/OpenCL/vendors/pocl.icd")
	if err != nil && os.Getenv("HPCANARY_LAB") != "require" {
		t.Skip("this test needs gcc and pocl; as root on Debian, scripts/test installs them")
	}
	built, err := standIns()
	if err != nil {
		t.Fatal(err)
	}
	n := &node{T: t, state: t.TempDir(), standIns: built}
	n.Test = Test{Burn: 100 * time.Millisecond}
	n.Job = Job{Token: "0123456789abcdef", Asked: gpus, Limit: time.Minute}
	t.Setenv("STANDIN_GPUS", n.state)
	t.Setenv("HOME", n.state)
	t.Setenv("LD_LIBRARY_PATH", built+"/cuda")
	t.Setenv("PATH", n.state+"/bin:"+built+"/bin:/usr/bin:/bin")
	usualFolder := pciFolder
	pciFolder = n.state + "/pci"
	t.Cleanup(func() { pciFolder = usualFolder })
	for gpu := range gpus {
		n.set(fmt.Sprint(gpu, "/present"), "")
	}
	return n.set("pause", "1000")
}

// set writes one of the files that the stand-ins heed.
func (n *node) set(file, text string) *node {
	n.Helper()
	path := filepath.Join(n.state, file)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		n.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text+"\n"), 0o700); err != nil {
		n.Fatal(err)
	}
	return n
}

// install puts a shell script on the job's PATH.
func (n *node) install(name, script string) *node { return n.set("bin/"+name, "#!/bin/sh\n"+script) }

// plug puts GPUs of a vendor on the bus, where the stand-ins say that they are.
func (n *node) plug(vendor string, gpus int) *node {
	for gpu := range gpus {
		n.set(fmt.Sprintf("pci/0000:%da:00.0/class", gpu+1), "0x030200")
		n.set(fmt.Sprintf("pci/0000:%da:00.0/vendor", gpu+1), vendor)
	}
	return n
}

// expect runs the test. Want is "STATUS", "STATUS REASON" or "STATUS REASON PHASE". A word that starts with ! must be absent.
func (n *node) expect(want string, words ...string) results.Result {
	n.Helper()
	result := n.Test.Run(n.Context(), n.Job)
	if !strings.HasPrefix(fmt.Sprintf("%s %s %s ", result.Status, result.Reason, result.Phase), want+" ") {
		n.Fatalf("want %s, got %+v", want, result.Finding)
	}
	for _, word := range words {
		word, isBarred := strings.CutPrefix(word, "!")
		if strings.Contains(result.Message, word) == isBarred {
			n.Errorf("%q, barred: %v, in: %s", word, isBarred, result.Message)
		}
	}
	return result
}

// The stand-ins' first two GPUs.
const (
	first  = "GPU 0000:1a:00.0 (GPU-00000000-0000-0000-0000-000000000000)"
	second = "GPU 0000:2a:00.0 (GPU-00000000-0000-0000-0000-000000000001)"
)

func valueOf(values results.Measures, name string) float64 {
	value, _ := values.Get(name)
	return value
}

// scene runs one case on a node of its own, with two GPUs.
func scene(t *testing.T, name string, play func(n *node)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { play(newNode(t, 2)) })
}

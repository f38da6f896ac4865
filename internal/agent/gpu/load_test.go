package gpu

import (
	"os"
	"testing"
	"time"

	"hpcanary/results"
)

func TestEachGPUIsProvenAndMeasuredThroughCUDA(t *testing.T) {
	n := newNode(t, 2).set("1/speed", "0.5").set("0/copy-speed", "0.8")
	result := n.expect("pass", "2 GPUs computed rightly through CUDA", "not covered: Xids")
	for i, want := range []struct{ compute, copy float64 }{{400e6, 40e9}, {200e6, 50e9}} {
		got := result.GPUs[i]
		rates := [...]float64{valueOf(got.Values, results.ValueComputeRate), valueOf(got.Values, results.ValueToGPURate)}
		if got.Status != results.Pass || rates != [...]float64{want.compute, want.copy} {
			t.Errorf("got %+v", got)
		}
	}
	if valueOf(result.Values, results.ValueComputeRate) != 200e6 || valueOf(result.Values, results.ValueFromGPURate) != 40e9 {
		t.Errorf("the node has %v", result.Values)
	}
}

func TestWhatGoesWrongInAKernelNamesItsGPU(t *testing.T) {
	for file, want := range map[string]string{
		"wrong-answer": "fail corrupt gpu_compute",
		"wrong-memory": "fail corrupt gpu_memory",
		"wrong-copy":   "fail corrupt gpu_copy",
		"unreachable":  "fail missing",
	} {
		scene(t, file, func(n *node) { n.set("1/"+file, "").expect(want, second, "!"+first, "drain the node") })
	}
	scene(t, "a fault ends a long burn", func(n *node) {
		n.Burn = time.Hour
		n.set("1/wrong-answer", "").expect("fail corrupt")
	})
	scene(t, "hang", func(n *node) {
		n.Burn = time.Hour
		n.Limit = 3 * time.Second
		n.set("1/hang", "").expect("fail hung gpu_compute", second, "!"+first)
	})
	scene(t, "an ECC error", func(n *node) { n.set("1/context-error", "214").expect("fail ecc gpu_open", second) })
	scene(t, "left-over work", func(n *node) { n.set("1/context-error", "46").expect("fail driver", second, "an earlier job") })
}

func TestWhatGoesWrongInTheDriver(t *testing.T) {
	scene(t, "crash", func(n *node) { n.set("1/crash", "").expect("fail driver", "crashed") })
	scene(t, "mismatch", func(n *node) { n.set("init-error", "803").expect("fail driver gpu_open", "do not match") })
	scene(t, "no fabric manager", func(n *node) { n.set("init-error", "802").expect("fail link", "nvidia-fabricmanager") })
	scene(t, "an unknown code", func(n *node) { n.set("init-error", "999").expect("fail driver", "cuInit gave error 999") })
	scene(t, "no device", func(n *node) { n.set("init-error", "100").expect("fail driver", "offers the job none") })
	scene(t, "hang", func(n *node) {
		n.Limit = 2 * time.Second
		n.set("init-hang", "").expect("fail hung gpu_open")
	})
}

func TestANodeOnWhichNoKernelRanNeverPasses(t *testing.T) {
	scene(t, "a limit on the address space", func(n *node) { n.set("init-error", "2").expect("unknown agent", "address space") })
	scene(t, "only a CPU in OpenCL", func(n *node) {
		n.Setenv("LD_LIBRARY_PATH", "")
		n.expect("unknown agent", "OpenCL offers no GPU")
	})
	scene(t, "no library", func(n *node) {
		n.Setenv("LD_LIBRARY_PATH", "")
		n.Setenv("OCL_ICD_VENDORS", n.state+"/0")
		n.expect("unknown agent", "neither libcuda.so.1 nor libOpenCL.so.1")
	})
	withProgram := func(n *node, script string) {
		if err := os.Rename(programPath(), programPath()+".real"); err != nil {
			n.Fatal(err)
		}
		n.Cleanup(func() { _ = os.Rename(programPath()+".real", programPath()) })
		if script != "" {
			_ = os.WriteFile(programPath(), []byte("#!/bin/sh\n"+script), 0o700) // or the message differs
		}
	}
	scene(t, "no program", func(n *node) {
		withProgram(n, "")
		n.expect("unknown agent", "hpcanary-gpu is not beside the agent")
	})
	scene(t, "another job's token", func(n *node) {
		withProgram(n, `echo '{"api": "CUDA", "found": [{"bus": "0000:1a:00.0"}]}'; echo '{"gpu": 1, "token": "old"}'`)
		n.expect("unknown agent", "without its proof")
	})
	scene(t, "killed for its memory", func(n *node) {
		withProgram(n, "kill -9 $$")
		n.expect("unknown agent", "more memory")
	})
}

func TestAJobTestsOnlyItsShare(t *testing.T) {
	scene(t, "by a variable", func(n *node) {
		n.Asked = 1
		n.Setenv("CUDA_VISIBLE_DEVICES", "1")
		result := n.set("0/wrong-answer", "").expect("pass", "1 GPU computed", "1 other GPU of the node")
		if result.GPUs[0].Status != results.Unknown {
			n.Errorf("got %+v", result.GPUs)
		}
	})
	scene(t, "by a cgroup", func(n *node) {
		n.Asked = 1
		n.plug("0x10de", 4).set("seen", "0").set("1/unreachable", "").expect("pass", "3 other GPUs of the node")
	})
	scene(t, "it was given none", func(n *node) {
		n.Asked = 0
		n.Count = 2
		n.plug("0x10de", 2).set("smi", "echo No devices were found; exit 6").expect("unknown agent", "ask for GPUs")
	})
	scene(t, "nothing hands them out, and one is in use", func(n *node) {
		n.Asked = 0
		n.set("0/memory.used", "40000").set("0/wrong-answer", "").expect("pass", "1 GPU computed")
		n.set("1/memory.used", "40000").expect("unknown busy")
	})
	scene(t, "MIG", func(n *node) {
		n.Asked = 14
		n.Setenv("CUDA_VISIBLE_DEVICES", "0")
		for _, gpu := range []string{"0/", "1/"} {
			n.set(gpu+"mig.mode.current", "Enabled").set(gpu+"instances", "7").set(gpu+"remapped_rows.pending", "[N/A]")
			n.set(gpu+"nvlink", "Nvlink queries are not supported for Devices in MIG mode")
		}
		result := n.expect("pass", "MIG is on", "row remapping", "links between GPUs")
		if valueOf(result.Values, results.ValueComputeRate) != 0 {
			n.Errorf("an instance has no peers, and got %v", result.Values)
		}
		n.set("1/instances", "6").expect("fail missing", "13 of 14")
	})
}

// onPOCL gives the node one GPU of another vendor, which is pocl's CPU behind a library that says it is a GPU.
func onPOCL(n *node) *node {
	n.Asked = 1
	n.Setenv("LD_LIBRARY_PATH", n.standIns+"/opencl")
	n.Setenv("POCL_CACHE_DIR", n.standIns+"/cache")
	n.Setenv("PATH", n.state+"/bin:/usr/bin:/bin")
	return n
}

func TestTheKernelsRunThroughARealOpenCL(t *testing.T) {
	n := onPOCL(newNode(t, 1))
	result := n.expect("pass", "1 GPU computed rightly through OpenCL", "for lack of nvidia-smi or amd-smi")
	for _, name := range []string{results.ValueComputeRate, results.ValueMemoryRate, results.ValueToGPURate, results.ValueFromGPURate} {
		if valueOf(result.Values, name) < 1e6 {
			t.Errorf("%s: got %v", name, result.Values)
		}
	}
	n.set("0/wrong-answer", "").expect("fail corrupt gpu_compute", "GPU 0000:1a:00.0", "1 of 262144 threads")
	n.Asked = 0
	n.set("0/says-cpu", "").expect("unknown agent", "no GPU")
}

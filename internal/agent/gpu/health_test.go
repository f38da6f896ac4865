package gpu

import (
	"fmt"
	"testing"
	"time"

	"hpcanary/results"
)

func TestEachCellOfNVIDIASMIHasItsVerdict(t *testing.T) {
	for _, row := range []struct{ file, cell, want, words string }{
		{"lost", "", "fail missing", "fallen off the bus"},
		{"pstate", "[GPU is lost]", "fail missing", "fallen off the bus"},
		{"temperature.gpu", "[GPU requires reset]", "fail driver", "reset the GPU"},
		{"gpu_recovery_action", "Reboot", "fail driver", "action Reboot"},
		{"ecc.errors.uncorrected.volatile.total", "2", "fail ecc", "2 uncorrected ECC errors; drain the node and reset"},
		{"ecc.errors.uncorrected.volatile.total.loaded", "1", "fail ecc", "1 uncorrected"},
		{"ecc.errors.corrected.volatile.total", "30000000", "warn ecc", "plan to replace"},
		{"ecc.errors.uncorrected.aggregate.sram.thresholdExceeded", "Yes", "fail ecc", "replaced"},
		{"remapped_rows.pending", "Yes", "fail ecc", "pending; drain the node and reset"},
		{"remapped_rows.failure", "1", "fail ecc", "failed; drain the node and have the GPU replaced"},
		{"retired_pages.pending", "Yes", "fail ecc", "reset"},
		{"retired_pages.single_bit_ecc.count", "61", "fail ecc", "replaced"},
		{"fabric.state", "In Progress", "fail link", "nvidia-fabricmanager"},
		{"clocks_throttle_reasons.active.loaded", "0x0000000000000048", "fail throttled", "by heat, at 41 C"},
		{"clocks_throttle_reasons.active.loaded", "0x0000000000000088", "fail throttled", "by the power brake"},
		{"nvlink", "\t Link 0: 26.562 GB/s\n\t Link 7: <inactive>", "fail link", "(link 7)"},
		{"nvlink", "NVML: Unable to retrieve NVLink information as all links are inActive", "fail link", "all of its NVLinks"},
	} {
		scene(t, row.file, func(n *node) { n.set("1/"+row.file, row.cell).expect(row.want, "0000:2a:00.0", "!0000:1a", row.words) })
	}
}

func TestWhatIsNoFaultPasses(t *testing.T) {
	scene(t, "slowed only while idle, and capped under load", func(n *node) {
		n.set("0/clocks_throttle_reasons.active", "0x0000000000000009").set("0/clocks_throttle_reasons.active.loaded", "0x0000000000000006")
		n.expect("pass", "!clocks")
	})
	scene(t, "fields without a value", func(n *node) {
		n.set("0/ecc.errors.uncorrected.volatile.total", "[N/A]").set("1/clocks_throttle_reasons.active", "[Not Supported]")
		n.set("0/fabric.state", "N/A").set("1/pcie.link.width.current", "[Unknown Error]")
		n.expect("pass", "not covered: ECC, clocks under load, PCIe width, fabric state, Xids")
	})
	scene(t, "cards without a bridge, or with some links unwired", func(n *node) {
		n.set("0/name", "NVIDIA H100 PCIe").set("0/nvlink", "\t Link 0: 26.562 GB/s\n\t Link 4: <inactive>")
		n.set("1/name", "NVIDIA H200 NVL").set("1/nvlink", "NVML: Unable to retrieve NVLink information as all links are inActive")
		n.expect("pass")
	})
	scene(t, "a part that the site ignores", func(n *node) {
		n.Ignore = []Part{partLinks}
		n.set("0/nvlink", "\t Link 0: 26.562 GB/s\n\t Link 4: <inactive>").expect("pass", "not covered: links between GPUs")
	})
	scene(t, "a tool that the account may not use", func(n *node) {
		n.set("smi", "echo Failed to initialize NVML: Insufficient Permissions; exit 4").expect("pass", "health, since nvidia-smi said")
	})
}

func TestDriversDifferInTheirFields(t *testing.T) {
	scene(t, "an old one", func(n *node) {
		n.set("unknown-fields", "remapped_rows.pending\nremapped_rows.failure\nfabric.state\nfabric.status\ngpu_recovery_action")
		n.expect("pass", "not covered: fabric state")
		n.set("1/remapped_rows.pending", "1").expect("fail ecc", second)
	})
	scene(t, "a new one", func(n *node) {
		n.set("unknown-fields", "clocks_throttle_reasons.active\ndriver_version").set("1/clocks_event_reasons.active", "0x0000000000000020")
		result := n.expect("fail throttled", second)
		if version, _ := result.Notes.Get(results.NoteGPUDriver); version != "590.48.01" {
			n.Errorf("got %v", result.Notes)
		}
	})
}

func TestWhenNVIDIASMIListsTooFew(t *testing.T) {
	scene(t, "mismatch", func(n *node) {
		n.set("smi", "echo Failed to initialize NVML: Driver/library version mismatch; exit 18").expect("fail driver", "do not match")
	})
	const noDriver = `echo "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."; exit 9`
	scene(t, "no driver", func(n *node) { n.set("smi", noDriver).expect("fail driver", "load its driver") })
	scene(t, "a node that should have none", func(n *node) {
		n.Asked = 0
		n.set("smi", noDriver).expect("unknown agent", "queue of GPU nodes")
	})
	scene(t, "one is gone", func(n *node) {
		n.Count = 3
		n.expect("fail missing", "lists 2 of 3")
		n.plug("0x10de", 3).expect("fail missing", "GPU 0000:3a:00.0: it is on the bus")
	})
	scene(t, "it hangs", func(n *node) {
		n.Limit = time.Second
		n.set("log", "[99999999.0] NVRM: Xid (PCI:0000:2a:00): 119, pid=1, Timeout waiting for RPC from GSP0!")
		n.set("0/wrong-answer", "").set("smi", "sleep 100").expect("fail hung gpu_health", "nvidia-smi had not returned", "Xid 119")
	})
}

func TestWhichLinesOfTheLogAreFaults(t *testing.T) {
	for line, want := range map[string]results.Reason{
		"[ 9000.1] NVRM: Xid (PCI:0000:43:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.": results.ReasonMissing,
		"[ 9000.1] NVRM: GPU 0000:43:00.0: GPU has fallen off the bus.":                                          results.ReasonMissing,
		"[ 9000.1] NVRM: Xid (0000:43:00): 48, An uncorrectable double bit error":                                results.ReasonECC,
		"[ 9000.1] NVRM: Xid (PCI:0000:43:00): 149, NETIR Fatal XC0 i0 Link 08":                                  results.ReasonLink,
		"[ 9000.1] nvidia-nvswitch1: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 4 LTSSM Fault Up":               results.ReasonLink,
		"[ 9000.1] nvidia-nvswitch1: SXid (PCI:0000:07:00.0): 12028, Non-fatal, Link 4 egress":                   "",
		"[ 9000.1] NVRM: Xid (PCI:0000:43:00): 145, RLW Nonfatal XC0 i0 Link 00":                                 "",
		"[ 9000.1] NVRM: Xid (PCI:0000:43:00): 31, pid=7, name=Fatal, Ch 00000008, MMU Fault":                    "",
		"[ 9000.1] NVRM: Xid (PCI:0000:43:00): 63, pid=7, Row Remapper: New row marked for remapping":            "",
		"[  100.1] NVRM: Xid (PCI:0000:43:00): 79, pid=1, GPU has fallen off the bus.":                           "",
	} {
		r := &run{}
		r.cardAt("0000:43:00.0")
		r.judgeLog(line, 10000*time.Second)
		var got results.Reason
		for _, group := range r.groupProblems() {
			got = group.reason
		}
		if got != want || !r.hasReadLog {
			t.Errorf("got %q for %s", got, line)
		}
	}
}

// withAMDSMI has amd-smi list one GPU, and give it these members in the output of metric and bad-pages.
func withAMDSMI(n *node, wrapper, members string) *node {
	const script = `[ "$1" != list ] || exec echo '[{"gpu": 0, "bdf": "0000:1a:00.0", "uuid": "a0ff74a1"}]'; echo Warning; echo '%s'`
	return onPOCL(n).plug("0x1002", 1).install("amd-smi", fmt.Sprintf(script, fmt.Sprintf(wrapper, `[{"gpu": 0, `+members+`}]`)))
}

func TestWhatAMDSMISays(t *testing.T) {
	const bare, wrapped = "%s", `{"gpu_data": %s}`
	scene(t, "healthy, beside NVIDIA's tool", func(n *node) {
		withAMDSMI(n, wrapped, `"ecc": {"total_correctable_count": 3, "total_uncorrectable_count": 0}, "pcie": {"width": 16},
			"temperature": {"edge": "N/A", "hotspot": {"value": 44, "unit": "C"}}, "throttle": "N/A",
			"xgmi_err": "AMDSMI_XGMI_STATUS_NO_ERRORS", "pending": "No bad pages found.", "un_res": "No bad pages found."`)
		result := n.install("nvidia-smi", "exit 9").expect("pass", "through OpenCL", "not covered: clocks under load", "!ECC")
		if valueOf(result.Values, results.ValueTemperature) != 44 || result.GPUs[0].UUID != "a0ff74a1" {
			n.Errorf("got %+v", result)
		}
	})
	for members, want := range map[string]string{
		`"ecc": {"total_correctable_count": "N/A", "total_uncorrectable_count": 4}, "pcie": "N/A"`:                "fail ecc",
		`"pending": {"page_address": 1234, "page_size": 4096, "status": "PENDING"}`:                               "fail ecc",
		`"xgmi_err": "AMDSMI_XGMI_STATUS_MULTIPLE_ERRORS"`:                                                        "fail link",
		`"throttle": {"socket_thermal_violation_status": "NOT ACTIVE", "hbm_thermal_violation_status": "ACTIVE"}`: "fail throttled",
	} {
		scene(t, want, func(n *node) { withAMDSMI(n, bare, members).expect(want, "GPU 0000:1a:00.0 (a0ff74a1)") })
	}
}

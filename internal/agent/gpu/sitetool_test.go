package gpu

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

const (
	ranks = `#  Rank  0 Group  0 Pid  41230 on      gpu01 device  0 [0000:1b:00] NVIDIA H100 80GB HBM3
#  Rank  1 Group  0 Pid  41231 on      gpu02 device  0 [0000:1b:00] NVIDIA H100 80GB HBM3
`
	table = `#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)
gpu01:41230:41230 [0] NCCL INFO comm 0x55 rank 0 nranks 2 cudaDev 0 busId 1b000 - Init COMPLETE
           8             2     float     sum      -1    21.50    0.00    0.00       0    20.80    0.00    0.00       0
   268435456      67108864     float     sum      -1  1021.50  262.78  459.87       %s  1019.80  263.22  460.64       %s
# Out of bounds values : %s
# Avg bus bandwidth    : 230.13
`
	oldTable = `#   Rank  0 Pid   9218 on      gpu01 device  0 [0x00] A100-SXM4-40GB
#       size         count    type   redop     time   algbw   busbw  error     time   algbw   busbw  error
           8             2   float     sum    35.20    0.00    0.00  2e-07    34.05    0.00    0.00  1e-07
  1073741824     268435456   float     sum   8283.0  129.63  226.86  5e-07   8280.1  129.68  226.94  5e-07
# Out of bounds values : 0 OK
`
	timedTable = `#  size count type redop root time algbw busbw #wrong i_min i_max i_p99 i_cv% ` +
		`time algbw busbw #wrong i_min i_max i_p99 i_cv%
   1024 256 float sum -1 10.0 0.10 0.18 0 9.0 11.0 11.0 3.1 10.0 0.10 0.18 5 9.0 11.0 11.0 3.1
`
)

func TestAllReduceIsReadByItsHeading(t *testing.T) {
	const delay, rate = 21.5e-6, 459.9e9
	both := []string{"gpu01", "gpu02"}
	for output, want := range map[string]AllReduce{
		ranks + fmt.Sprintf(table, "0", "0", "0 OK"):   {Tables: 1, Hosts: both, Latency: delay, Bandwidth: rate, IsChecked: true},
		fmt.Sprintf(table, "0", "1.2e+03", "1 FAILED"): {Tables: 1, Latency: delay, Bandwidth: rate, Wrong: 1200, IsChecked: true},
		fmt.Sprintf(table, "N/A", "N/A", "0 OK"):       {Tables: 1, Latency: delay, Bandwidth: rate},
		oldTable:                                       {Tables: 1, Hosts: both[:1], Latency: 35.2e-6, Bandwidth: 226.9e9, IsChecked: true},
		timedTable:                                     {Tables: 1, Latency: 10e-6, Bandwidth: 0.18e9, Wrong: 5},
		ranks + "gpu01: Test NCCL failure":             {Hosts: both},
	} {
		if got := ReadAllReduce(output); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v, from:\n%s", got, want, output)
		}
	}
}

func printing(text string, status int) string {
	return fmt.Sprintf("printf %%s %s; exit %d", process.Quote(text), status)
}

func TestAnAllReduceAmongANodesGPUs(t *testing.T) {
	scene(t, "it is found on PATH", func(n *node) {
		n.install(AllReduceProgram, `case "$*" in *"-g 2 "*) `+printing(ranks+fmt.Sprintf(table, "0", "0", "0 OK"), 0)+"; esac")
		result := n.expect("pass", "!all_reduce")
		if valueOf(result.Values, results.ValueAllReduceRate) != 459.9e9 {
			n.Errorf("got %v", result.Values)
		}
	})
	scene(t, "wrong values, and the status 0", func(n *node) {
		n.install(AllReduceProgram, printing(fmt.Sprintf(table, "3", "0", "0 OK"), 0)).expect("fail corrupt all_reduce", "3 wrong values")
	})
	scene(t, "NCCL fails", func(n *node) {
		n.install(AllReduceProgram, printing(ranks+"Test NCCL failure 'unhandled cuda error'", 3)).expect("fail exit all_reduce")
	})
	scene(t, "it does not start", func(n *node) {
		n.install(AllReduceProgram, printing("libmpi.so.40: cannot open", 127)).expect("pass", "all_reduce, which gave no result")
		n.AllReduce = AllReduceProgram
		n.expect("unknown agent all_reduce", "libmpi")
	})
	scene(t, "it hangs", func(n *node) {
		n.AllReduce = "sleep 100 #"
		n.Limit = 3 * time.Second
		n.expect("fail hung all_reduce")
	})
}

func TestWhatDCGMISays(t *testing.T) {
	const fourth = `{"DCGM Diagnostic": {"test_categories": [{"category": "Hardware", "tests": [{"name": "memory",
		"test_summary": {"status": "%[1]s"}, "results": [{"entity_group": "GPU", "entity_id": 0, "status": "Pass"},
		{"entity_group": "GPU", "entity_id": 1, "status": "%[1]s", "warnings": [{"warning": "some text", "error_severity": %d}]}]}]}]}}`
	const third = `{"DCGM GPU Diagnostic": {"test_categories": [{"tests": [{"name": "PCIe", "results": [%s]}]}]}}`
	for _, row := range []struct {
		output      string
		status      int
		want, words string
	}{
		{fmt.Sprintf(fourth, "Pass", 0), 0, "pass", "!dcgmi"},
		{fmt.Sprintf(fourth, "Fail", 2), 0, "fail driver dcgmi", second + `: dcgmi's test memory says Fail: "some text"`},
		{fmt.Sprintf(fourth, "WARN", 1), 0, "warn driver dcgmi", second},
		{fmt.Sprintf(fourth, "Fail", 5), 226, "pass", "!dcgmi"},
		{fmt.Sprintf(third, `{"gpu_id": "1", "status": "Fail", "warnings": "low bandwidth"}`), 226, "fail driver", second},
		{fmt.Sprintf(third, `{"gpu_ids": "0,1", "status": "FAIL", "warnings": ["a"]}`), 226, "fail driver", `PCIe says FAIL: "a"`},
		{fmt.Sprintf(third, `{"gpu_ids": "0,1", "status": "Skip"}`), 0, "unknown agent dcgmi", "no result"},
		{`{"DCGM Diagnostic": {"runtime_error": "already running"}}`, 217, "unknown agent", "already running"},
		{"Error: unable to establish a connection to the specified host: localhost", 255, "unknown agent", "unable to establish"},
	} {
		scene(t, row.want, func(n *node) {
			n.DCGMI = 2
			n.install("dcgmi", `[ "$*" = "diag -r 2 -j" ] && `+printing(row.output, row.status)).expect(row.want, row.words)
		})
	}
	scene(t, "it would reach other jobs' GPUs", func(n *node) {
		n.Asked = 1
		n.Setenv("CUDA_VISIBLE_DEVICES", "0")
		n.install("dcgmi", printing(fmt.Sprintf(fourth, "Fail", 2), 226)).expect("pass", "dcgmi, since the job has only a share")
	})
}

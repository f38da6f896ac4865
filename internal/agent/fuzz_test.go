package agent

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
)

const sampleToken = "0123456789abcdef"

const samplePolicy = `workdir: /w
batch: slurm
requests_per_minute: 60
queues: [q]
submit: [{args: [--qos=a]}]
max_nodes: 2
max_time: 2m
paths: [/s/c]
mounts: [/s]
max_file_size: 8KiB
max_fabric_size: 8KiB
job_commands: [hostname]
`

func policyOf(tb testing.TB, folder, text string) (*Policy, error) {
	path := filepath.Join(folder, "policy.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		tb.Fatal(err)
	}
	return readPolicy(path)
}

// sampleOperations are one of each kind that has fields to get wrong.
func sampleOperations() []string {
	const token = `"` + sampleToken + `"`
	const storage = `{"path": "/s/c/d", "mount": "/s", "bytes": 4096}`
	submit := func(task string) string {
		return `"submit": {"token": ` + token + `, "queue": "q", "nodes": 2, "walltime_ns": 60000000000, ` +
			`"node_list": "c[1-2]", "args": ["--qos=a"], "tasks": [{"limit_ns": 1000000000, ` + task + `}]}`
	}
	return []string{
		`"follow": {"token": ` + token + `, "offset": 1}`,
		`"remove": {"tokens": [` + token + `]}`,
		`"survey": {"jobs": true, "sought": [{"name": "hpcanary-` + sampleToken + `", "id": "7"}]}`,
		`"measure": {"limit_ns": 1000000000, "storage": ` + storage + `}`,
		submit(`"fabric": {"transport": "tcp", "bytes": 4096, "pairs": [[0, 1]]}`),
		submit(`"storage": ` + storage),
		submit(`"command": {"line": "hostname"}`),
		submit(`"soak": {"for_ns": 1000000000, "mounts": [` + storage + `]}`),
	}
}

// FuzzRequest only reads requests, and carries none out.
func FuzzRequest(f *testing.F) {
	for _, operation := range sampleOperations() {
		f.Add(requestFor("/w", ", "+operation))
	}
	policy, err := policyOf(f, f.TempDir(), samplePolicy)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, line string) {
		s := &server{}
		if err := s.decode([]byte(line)); err != nil {
			return
		}
		var tokens []string
		if s.Submit != nil {
			tokens = append(tokens, s.Submit.Token)
		}
		if s.Follow != nil {
			tokens = append(tokens, s.Follow.Token)
		}
		if s.Remove != nil {
			tokens = append(tokens, s.Remove.Tokens...)
		}
		if strings.ContainsAny(strings.Join(tokens, ""), "./ \n'\"$") || s.Limit <= 0 {
			t.Errorf("it took the tokens %q and the limit %s", tokens, s.Limit)
		}
		if s.Submit == nil {
			return
		}
		refusal := policy.admitJob(s.Submit)
		if refusal == nil && !withinSamplePolicy(*s.Submit) {
			t.Errorf("the policy let in %s", line)
		}
	})
}

func withinSamplePolicy(job Job) bool {
	placeIsAllowed := job.Queue == "q" && job.Reservation == "" && job.Parallel == ""
	sizeIsAllowed := job.Nodes <= 2 && job.Walltime <= 2*time.Minute
	argsAreAllowed := len(job.Args) == 0 || slices.Equal(job.Args, []string{"--qos=a"})
	return placeIsAllowed && sizeIsAllowed && argsAreAllowed && !slices.ContainsFunc(job.Tasks, taskExceedsSamplePolicy)
}

func taskExceedsSamplePolicy(task payload.Task) bool {
	switch {
	case task.Limit > 2*time.Minute, task.Lookup != nil, task.UsesMPI():
		return true
	case task.Command != nil && task.Command.Line != "hostname":
		return true
	case task.Storage != nil && storageExceedsSamplePolicy(*task.Storage):
		return true
	case task.Fabric != nil && task.Fabric.Bytes > 8<<10:
		return true
	case task.Soak != nil:
		addsLoad := task.Soak.CPUs != 0 || task.Soak.Memory != 0
		return addsLoad || slices.ContainsFunc(task.Soak.Mounts, storageExceedsSamplePolicy)
	}
	return false
}

func storageExceedsSamplePolicy(storage payload.Storage) bool {
	isInside := strings.HasPrefix(filepath.Clean(storage.Path)+"/", "/s/c/")
	return !isInside || storage.Bytes > 8<<10 || !slices.Equal(storage.Roots, []string{"/s/c"})
}

func FuzzPolicy(f *testing.F) {
	f.Add(samplePolicy)
	f.Add(`workdir: ~/w
requests_per_minute: 1
log: /l
discovery: true
soak_cpus: true
max_soak_memory: 1GB
lookups: [a at 127.0.0.1:53]
`)
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := policyOf(t, folder, text)
		if err != nil {
			return
		}
		for _, path := range slices.Concat([]string{policy.Workdir}, policy.Paths, policy.Mounts) {
			if !filepath.IsAbs(path) || filepath.Clean(path) != path {
				t.Errorf("the path %q is not absolute and clean in %+v", path, policy)
			}
		}
		if _, known := batch.Find(policy.Batch); !known && policy.Batch != "" {
			t.Errorf("the batch system is unknown in %+v", policy)
		}
		if min(policy.MaxFileSize, policy.MaxFabricSize, policy.MaxSoakMemory, policy.MaxNodes, int(policy.MaxTime)) < 0 {
			t.Errorf("a limit is negative in %+v", policy)
		}
	})
}

func FuzzProof(f *testing.F) {
	prefix := proofPrefix(sampleToken)
	f.Add(joinLines(
		prefix+"start c1 1.5",
		prefix+`report {"node": "c1", "task": 0, "results": [{"status": "pass"}]}`,
		prefix+"beat {}",
		"noise",
		prefix+"end 0 2.%N",
	))
	f.Fuzz(func(t *testing.T, text string) {
		proof := ReadProof(sampleToken, text)
		ownLines := strings.Count("\n"+text, "\n"+prefix)
		entries := len(proof.Reports) + len(proof.Beats) + countTrue(proof.Started, proof.Ended)
		hasValidLength := proof.Seconds >= 0 // NaN is not valid
		if (proof.Ended && !proof.Started) || entries > ownLines || !hasValidLength {
			t.Errorf("got %+v", proof)
		}
		distinct := DistinctReports(proof.Reports)
		repeated := slices.Concat(distinct, proof.Reports)
		if len(DistinctReports(repeated)) != len(distinct) {
			t.Errorf("a report counts twice among %+v", proof.Reports)
		}
		if _, err := json.Marshal(proof); err != nil {
			t.Error(err)
		}
	})
}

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

const fuzzToken = "0123456789abcdef"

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

// FuzzRequest only reads requests, and carries none out.
func FuzzRequest(f *testing.F) {
	const job = `"submit": {"token": "T", "queue": "q", "nodes": 2, "walltime_ns": 60000000000, "node_list": "c[1-2]", "args": ["--qos=a"], "tasks": [{"limit_ns": 1000000000, `
	const storage = `{"path": "/s/c/d", "mount": "/s", "bytes": 4096}`
	for _, operation := range []string{
		`"follow": {"token": "T", "offset": 1}`, `"remove": {"tokens": ["T"]}`, `"survey": {"jobs": true, "sought": [{"name": "hpcanary-T", "id": "7"}]}`,
		`"measure": {"limit_ns": 1000000000, "storage": ` + storage + `}`,
		job + `"fabric": {"transport": "tcp", "bytes": 4096, "pairs": [[0, 1]]}}]}`, job + `"storage": ` + storage + `}]}`,
		job + `"command": {"line": "hostname"}}]}`, job + `"soak": {"for_ns": 1000000000, "mounts": [` + storage + `]}}]}`,
	} {
		f.Add(requestFor("/w", ", "+strings.ReplaceAll(operation, `T"`, fuzzToken+`"`)))
	}
	policy, err := policyOf(f, f.TempDir(), samplePolicy)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, line string) {
		s := &server{}
		if s.decode([]byte(line)) != nil {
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
		if s.Submit != nil && policy.admitJob(s.Submit) == nil && !withinSamplePolicy(*s.Submit) {
			t.Errorf("the policy let in %s", line)
		}
	})
}

func withinSamplePolicy(job Job) bool {
	strays := func(storage payload.Storage) bool {
		return !strings.HasPrefix(filepath.Clean(storage.Path)+"/", "/s/c/") || storage.Bytes > 8<<10 || !slices.Equal(storage.Roots, []string{"/s/c"})
	}
	exceeds := func(task payload.Task) bool {
		return task.Limit > 2*time.Minute || task.Lookup != nil || task.UsesMPI() || (task.Command != nil && task.Command.Line != "hostname") ||
			(task.Storage != nil && strays(*task.Storage)) || (task.Fabric != nil && task.Fabric.Bytes > 8<<10) ||
			(task.Soak != nil && (task.Soak.CPUs != 0 || task.Soak.Memory != 0 || slices.ContainsFunc(task.Soak.Mounts, strays)))
	}
	return job.Queue == "q" && job.Reservation+job.Parallel == "" && job.Nodes <= 2 && job.Walltime <= 2*time.Minute &&
		(len(job.Args) == 0 || slices.Equal(job.Args, []string{"--qos=a"})) && !slices.ContainsFunc(job.Tasks, exceeds)
}

func FuzzPolicy(f *testing.F) {
	f.Add(samplePolicy)
	f.Add("workdir: ~/w\nrequests_per_minute: 1\nlog: /l\ndiscovery: true\nsoak_cpus: true\nmax_soak_memory: 1GB\nlookups: [a at 127.0.0.1:53]\n")
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := policyOf(t, folder, text)
		if err != nil {
			return
		}
		_, known := batch.Find(policy.Batch)
		unsound := func(path string) bool { return !filepath.IsAbs(path) || filepath.Clean(path) != path }
		if slices.ContainsFunc(slices.Concat([]string{policy.Workdir}, policy.Paths, policy.Mounts), unsound) || (!known && policy.Batch != "") ||
			min(policy.MaxFileSize, policy.MaxFabricSize, policy.MaxSoakMemory, policy.MaxNodes, int(policy.MaxTime)) < 0 {
			t.Errorf("got %+v", policy)
		}
	})
}

func FuzzProof(f *testing.F) {
	f.Add(strings.ReplaceAll("T start c1 1.5\nT report {\"node\": \"c1\", \"task\": 0, \"results\": [{\"status\": \"pass\"}]}\nT beat {}\nnoise\nT end 0 2.%N\n", "T ", proofPrefix(fuzzToken)))
	f.Fuzz(func(t *testing.T, text string) {
		proof := ReadProof(fuzzToken, text)
		ownLines := strings.Count("\n"+text, "\n"+proofPrefix(fuzzToken))
		if (proof.Ended && !proof.Started) || len(proof.Reports)+len(proof.Beats)+howMany(proof.Started, proof.Ended) > ownLines || !(proof.Seconds >= 0) {
			t.Errorf("got %+v", proof)
		}
		if distinct := Distinct(proof.Reports); len(Distinct(slices.Concat(distinct, proof.Reports))) != len(distinct) {
			t.Errorf("a report counts twice among %+v", proof.Reports)
		}
		if _, err := json.Marshal(proof); err != nil {
			t.Error(err)
		}
	})
}

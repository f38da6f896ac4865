package agent

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// Policy is all that a restricted account may do. What it does not list is refused.
type Policy struct {
	// Workdir, Batch and Setup take the place of a request's own.
	Workdir, Batch, Setup string
	// Log is a file for refusals, which also go to syslog.
	Log string
	// Discovery lets the account list its mounts, accounts and adapters.
	Discovery bool

	// DefaultQueue allows a job that names no queue.
	DefaultQueue                        bool
	Queues, Reservations, BatchClusters []string
	// Parallel is the one parallel environment that a job may use, with SlotsPerNode.
	Parallel     string
	SlotsPerNode int
	// Args holds whole lists of submit arguments, so that they cannot be recombined.
	Args     [][]string
	MaxNodes int
	// RotationNodes and RotationJobsPerHour take the place of MaxNodes and JobsPerHour for the jobs of the rotation.
	RotationNodes, RotationJobsPerHour int

	payload.Grants

	MaxJobs, JobsPerHour, CallsPerMinute, RequestsPerMinute int
	// RecordQueriesPerMinute is zero if the account may not read the record of users' jobs.
	RecordQueriesPerMinute int
}

// logPath is empty for a nil policy, which is that of an unrestricted account.
func (p *Policy) logPath() string {
	if p == nil {
		return ""
	}
	return p.Log
}

// bounds are zero for a nil policy.
func (p *Policy) bounds() Bounds {
	if p == nil {
		return Bounds{}
	}
	return Bounds{
		Nodes:               p.MaxNodes,
		Jobs:                p.MaxJobs,
		Time:                p.MaxTime,
		RotationNodes:       p.RotationNodes,
		RotationJobsPerHour: p.RotationJobsPerHour,
	}
}

func loadPolicy(path string) (*Policy, error) {
	if err := requireRootOwned(path); err != nil {
		return nil, err
	}
	return readPolicy(path)
}

// requireRootOwned refuses a file that the account could rewrite or replace.
func requireRootOwned(path string) error {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	if !filepath.IsAbs(path) {
		return fmt.Errorf("%s is not an absolute path; write it out in the forced command", path)
	}
	for _, start := range []string{filepath.Dir(path), resolved} {
		for step := start; step != "/"; step = filepath.Dir(step) {
			info, err := os.Stat(step)
			if err != nil {
				return err
			}
			if !onlyRootCanChange(info) {
				return fmt.Errorf("others than root can change %s; run chown root and chmod go-w on it", step)
			}
		}
	}
	return nil
}

// onlyRootCanChange accepts a sticky folder such as /tmp, in which others cannot replace root's files.
func onlyRootCanChange(info fs.FileInfo) bool {
	othersMayWrite := info.Mode()&0o022 != 0
	isSticky := info.IsDir() && info.Mode()&os.ModeSticky != 0
	return ownerOf(info) == 0 && (!othersMayWrite || isSticky)
}

func ownerOf(info fs.FileInfo) (uid int) {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid)
}

// readPolicy parses a policy, whoever owns it.
func readPolicy(path string) (*Policy, error) {
	file, err := yamlfile.Open(path)
	if err != nil {
		return nil, err
	}
	root := file.Root
	root.Require("workdir", "/work/canary")
	root.Require("requests_per_minute", "300")
	count := func(key string) int { return yamlfile.Value(root, key, yamlfile.Int(0, math.MaxInt32), 0) }
	policy := &Policy{
		Workdir:           yamlfile.Value(root, "workdir", parsePolicyPath, ""),
		Batch:             yamlfile.Value(root, "batch", yamlfile.OneOf(batch.Names()...), ""),
		Setup:             yamlfile.Value(root, "setup", yamlfile.Text, ""),
		Log:               yamlfile.Value(root, "log", parsePolicyPath, ""),
		Discovery:         yamlfile.Value(root, "discovery", yamlfile.Bool, false),
		DefaultQueue:      yamlfile.Value(root, "default_queue", yamlfile.Bool, false),
		Queues:            yamlfile.List(root, "queues", yamlfile.Text),
		Reservations:      yamlfile.List(root, "reservations", yamlfile.Text),
		BatchClusters:     yamlfile.List(root, "batch_clusters", yamlfile.Text),
		Parallel:          yamlfile.Value(root, "parallel_environment", yamlfile.Text, ""),
		SlotsPerNode:      count("slots_per_node"),
		MaxNodes:          count("max_nodes"),
		Grants:            readGrants(root),
		MaxJobs:           count("max_jobs"),
		JobsPerHour:       count("jobs_per_hour"),
		CallsPerMinute:    count("calls_per_minute"),
		RequestsPerMinute: count("requests_per_minute"),

		RotationNodes:       count("rotation_nodes"),
		RotationJobsPerHour: count("rotation_jobs_per_hour"),

		RecordQueriesPerMinute: count("record_queries_per_minute"),
	}
	for _, list := range root.Sections("submit", "args") {
		policy.Args = append(policy.Args, yamlfile.List(list, "args", yamlfile.Text))
		list.Finish()
	}
	for _, listed := range root.Sections("journeys", "steps") {
		policy.Journeys = append(policy.Journeys, yamlfile.List(listed, "steps", yamlfile.Text))
		listed.Finish()
	}
	root.Finish()
	return policy, file.Err()
}

func readGrants(root *yamlfile.Section) payload.Grants {
	return payload.Grants{
		MaxTime:       yamlfile.Value(root, "max_time", units.ParseDuration, 0),
		Paths:         yamlfile.List(root, "paths", parsePolicyPath),
		Mounts:        yamlfile.List(root, "mounts", parsePolicyPath),
		MaxFileSize:   yamlfile.Value(root, "max_file_size", parsePolicySize, 0),
		MaxFabricSize: yamlfile.Value(root, "max_fabric_size", parsePolicySize, 0),
		LoginCommands: yamlfile.List(root, "login_commands", yamlfile.Text),
		JobCommands:   yamlfile.List(root, "job_commands", yamlfile.Text),
		MPICompilers:  yamlfile.List(root, "mpi_compilers", yamlfile.Text),
		MPILaunchers:  yamlfile.List(root, "mpi_launchers", yamlfile.Text),
		SoakCPUs:      yamlfile.Value(root, "soak_cpus", yamlfile.Bool, false),
		MaxSoakMemory: yamlfile.Value(root, "max_soak_memory", parsePolicySize, 0),
		Lookups:       yamlfile.List(root, "lookups", yamlfile.Text),
		Payloads:      yamlfile.List(root, "payloads", yamlfile.Text),
	}
}

func parsePolicyPath(text string) (string, error) {
	path := payload.ExpandHome(text)
	return path, payload.ValidatePath(path)
}

func parsePolicySize(text string) (int, error) {
	size, err := units.Parse(text, units.Bytes)
	size = min(size, payload.MaxSoakMemory)
	return int(size), err
}

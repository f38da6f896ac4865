package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
)

// The files in a job's folder.
const (
	// proofFile is written by the job's script, and followed by the prober.
	proofFile = "proof"
	// stepFile is the script that runs on each node.
	stepFile = "step"
	// orderFile holds the taskOrder.
	orderFile = "order"
	// reportPrefix and beatPrefix are followed by a node's rank.
	reportPrefix = "report."
	beatPrefix   = "beat."
)

func reportFile(rank int) string { return reportPrefix + strconv.Itoa(rank) }

func beatFile(rank int) string { return beatPrefix + strconv.Itoa(rank) }

// statusPrefixOf starts the names of a task's status files.
func statusPrefixOf(folder string, task int) string {
	return filepath.Join(folder, fmt.Sprint("card.", task))
}

// jobName is the name of a job in the batch system, and of its folder in the workdir.
func jobName(token string) string { return batch.NamePrefix + token }

func tokenOf(jobName string) string { return strings.TrimPrefix(jobName, batch.NamePrefix) }

func isJobFolder(entry fs.DirEntry) bool {
	return entry.IsDir() && strings.HasPrefix(entry.Name(), batch.NamePrefix)
}

// jobFolder writes the files and scripts of a job that is about to be submitted.
type jobFolder struct {
	job  *Job
	path string
	// agentPaths are the names of the program that the job's nodes run.
	agentPaths []string
	dialect    batch.Dialect
	// exports is shell text that starts each script.
	exports string
	// setup is the cluster's setup line.
	setup string
}

// prepare fills the folder. It creates every file that one node will read from another,
// because a network file system caches a file's absence.
func (f *jobFolder) prepare(ctx context.Context, env environment, policyLog string) error {
	// An empty file fits in a quota that is used up. One byte shows here what the job could not report.
	proof := filepath.Join(f.path, proofFile)
	if err := cmp.Or(writePrivate(proof, "\n"), os.Truncate(proof, 0)); err != nil {
		return err
	}
	if !f.job.hasStep() {
		return nil
	}
	unbuilt := f.buildMPI(ctx, env)
	for _, path := range slices.Concat(f.statusFiles(), f.reportFiles()) {
		if err := writePrivate(path, ""); err != nil {
			return err
		}
	}
	order := taskOrder{
		Protocol:  Protocol,
		Job:       *f.job,
		Loopback:  f.dialect.SingleHost,
		AskedGPUs: f.askedGPUs(),
		Unbuilt:   unbuilt,
		Log:       policyLog,
	}
	if err := order.buildJourneys(ctx, f.path, f.setup); err != nil {
		return err
	}
	text, err := json.Marshal(order)
	if err != nil {
		return err
	}
	if err := writePrivate(filepath.Join(f.path, orderFile), string(text)); err != nil {
		return err
	}
	return writePrivate(filepath.Join(f.path, stepFile), f.stepScript())
}

// statusFiles lists the files through which the nodes of a job talk to each other.
func (f *jobFolder) statusFiles() []string {
	if f.job.Nodes == 1 {
		return nil
	}
	var paths []string
	for i, task := range f.job.Tasks {
		if !needsOf(task).statusFiles || f.job.launchesMPI(task) {
			continue
		}
		for node := range f.job.Nodes {
			paths = append(paths, payload.StatusFile(statusPrefixOf(f.path, i), node))
		}
	}
	return paths
}

// reportFiles lists the files in which the nodes leave their reports and beats.
func (f *jobFolder) reportFiles() []string {
	hasBeats := slices.ContainsFunc(f.job.Tasks, func(task payload.Task) bool { return needsOf(task).beatFiles })
	var paths []string
	for rank := range f.job.Reporters() {
		paths = append(paths, filepath.Join(f.path, reportFile(rank)))
		if hasBeats {
			paths = append(paths, filepath.Join(f.path, beatFile(rank)))
		}
	}
	return paths
}

func writePrivate(path, content string) error { return os.WriteFile(path, []byte(content), 0o600) }

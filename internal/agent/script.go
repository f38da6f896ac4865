package agent

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/process"
)

// Exit codes of a job that cannot leave its proof.
const (
	ExitNoWorkdir    = 97
	ExitCannotRecord = 98
)

// hasStep reports whether the job runs a step script. A plain canary of one node runs only its job script.
func (j *Job) hasStep() bool { return j.Step || len(j.Tasks) > 0 || j.Nodes > 1 }

// Launches reports whether the batch system's launcher starts the job's step on each node.
// It is false for a command that runs once, so that the command can use the launcher itself.
func (j *Job) Launches() bool {
	if j.Step {
		return true
	}
	runsOnce := len(j.Tasks) == 1 && needsOf(j.Tasks[0]).ownLaunch
	return j.hasStep() && !runsOnce
}

// Reporters is how many nodes must report, beside the script's own proof.
func (j *Job) Reporters() int {
	switch {
	case j.Launches():
		return j.Nodes
	case j.hasStep():
		return 1
	}
	return 0
}

// RunsOnceForAll reports whether the job has several nodes, of which only the first reports.
func (j *Job) RunsOnceForAll() bool { return j.Nodes > 1 && j.Reporters() == 1 }

// script is what is submitted. It is POSIX sh, so that a plain canary runs on a node of any architecture.
// It never creates its proof file, which could otherwise land on a bare mount point.
// Only the node that runs it writes the proof, because appends from several nodes can overwrite each other.
func (f *jobFolder) script() string {
	const intoProof = ` >>"$proof" 2>&1 </dev/null`
	commands := f.mpiCommands()
	if f.job.hasStep() {
		commands = append(commands, f.stepCommand())
	}
	for i := range commands {
		commands[i] += intoProof
	}
	return "#!/bin/sh\n" + f.exports + joinLines(
		f.findFiles(),
		"proof=$folder/"+proofFile,
		`[ -f "$proof" ] || exit `+strconv.Itoa(ExitNoWorkdir),
		`say() { printf '\n`+proofPrefix(f.job.Token)+`%s\n' "$*" >>"$proof" || exit `+strconv.Itoa(ExitCannotRecord)+`; }`,
		`say start "`+f.dialect.Node+`" "$(date +%s.%N)"`,
		strings.Join(commands, "\n"),
		`status=$?`,
		`cat "$folder"/`+reportPrefix+`* >>"$proof" 2>/dev/null`,
		`say end "$status" "$(date +%s.%N)"`,
	)
}

// stepCommand is the shell command with which the job's script starts the step script.
func (f *jobFolder) stepCommand() string {
	const step = `/bin/sh "$folder/` + stepFile + `"`
	mayGetFewerHosts := f.dialect.NeedsParallel || f.dialect.MayPack
	switch {
	case f.job.Launches():
		return f.dialect.Launch(f.job.Nodes, step)
	case f.job.Nodes > 1 && mayGetFewerHosts:
		// A command that runs once would not notice that its slots share a host.
		return batch.IfSpread(f.dialect.Nodes, f.job.Nodes, step)
	}
	return step
}

// stepScript runs on each node of the job. It writes the node's first report by itself, which needs no agent.
func (f *jobFolder) stepScript() string {
	script := f.exports + joinLines(
		f.findFiles(),
		"rank="+f.dialect.Rank,
		"node="+f.dialect.Node,
		`exec >>"$folder/`+reportPrefix+`$rank"`,
		`printf '\n`+proofPrefix(f.job.Token)+`report {"node":"%s"}\n' "$node"`,
	)
	if f.job.RunsOnceForAll() {
		script += "export " + jobNodesVariable + `="` + f.dialect.Nodes + "\"\n"
	}
	if len(f.job.Tasks) > 0 {
		script += `exec "$agent" agent tasks "$folder" "$rank" "$node"` + "\n"
	}
	return script
}

// findFiles is shell text that sets $folder and, if the job has tasks, $agent. A link on the way to either,
// or the place that it leads to, may be on the login nodes alone. So each node takes the name that it has.
func (f *jobFolder) findFiles() string {
	resolved, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		resolved = f.path
	}
	text := assignExisting("folder", "/"+proofFile, f.path, resolved)
	if len(f.job.Tasks) > 0 {
		text += "\n" + assignExisting("agent", "", f.agentPaths...)
	}
	return text
}

// assignExisting is shell text that sets a variable to the first of the paths that is a file once it has the suffix.
func assignExisting(variable, suffix string, paths ...string) string {
	text := variable + "=" + process.Quote(paths[0])
	for _, path := range slices.Compact(slices.Clone(paths))[1:] {
		text += fmt.Sprintf(`; [ -f "$%s%s" ] || %[1]s=%[3]s`, variable, suffix, process.Quote(path))
	}
	return text
}

func joinLines(lines ...string) string { return strings.Join(lines, "\n") + "\n" }

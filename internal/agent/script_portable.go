package agent

import (
	"encoding/json"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/process"
)

// PortableScript is the script of a job that goes through a compute element. Such a job has one node
// and shares no folder with the prober, so it prints its proof.
// Installed is the agent's path on the node, or empty if the job brings batch.SentAgent.
func (j *Job) PortableScript(installed string) string {
	return joinLines(
		`#!/bin/sh`,
		`exec 2>&1 </dev/null`,
		`say() { printf '\n`+proofPrefix(j.Token)+`%s\n' "$*"; }`,
		`node=$(uname -n)`,
		`say start "$node" "$(date +%s.%N)"`,
		j.portableTasks(installed),
		`say end "$?" "$(date +%s.%N)"`,
	)
}

// portableTasks is shell text that writes the job's order into the current folder, and has the agent run it.
func (j *Job) portableTasks(installed string) string {
	if len(j.Tasks) == 0 {
		return ""
	}
	var prepare, agent string
	belowHome, isInHome := strings.CutPrefix(installed, "~/")
	switch {
	case installed == "":
		agent = "./" + batch.SentAgent
		prepare = "chmod u+x " + agent + "*\n"
	case isInHome:
		agent = "~/" + process.Quote(belowHome) // the shell would not expand a quoted ~
	default:
		agent = process.Quote(installed)
	}
	order, _ := json.Marshal(taskOrder{Protocol: Protocol, Job: *j}) // it holds only strings and numbers
	writeOrder := "printf %s " + process.Quote(string(order)) + " >" + orderFile
	return prepare + writeOrder + " && " + agent + ` agent tasks "$PWD" 0 "$node"`
}

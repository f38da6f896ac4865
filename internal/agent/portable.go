package agent

import (
	"encoding/json"
	"fmt"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/process"
)

// PortableScript is for a job of one node that shares no folder with us: it prints its proof.
// Installed is the agent's path on the node, or empty if the job brings batch.SentAgent.
func (j *Job) PortableScript(installed string) string {
	work := ""
	if len(j.Tasks) > 0 {
		order, _ := json.Marshal(taskOrder{Protocol: Protocol, Job: *j}) // it holds only strings and numbers
		agent := process.Quote(installed)
		if rest, inHome := strings.CutPrefix(installed, "~/"); inHome {
			agent = "~/" + process.Quote(rest)
		} else if installed == "" {
			agent = "./" + batch.SentAgent
			work = "chmod u+x " + agent + "\n"
		}
		work += fmt.Sprintf(`printf %%s %s >%s && %s agent tasks "$PWD" 0 "$node"`, process.Quote(string(order)), orderFile, agent)
	}
	return fmt.Sprintf(`#!/bin/sh
exec 2>&1 </dev/null
say() { printf '\n%s%%s\n' "$*"; }
node=$(uname -n)
say start "$node" "$(date +%%s.%%N)"
%s
say end "$?" "$(date +%%s.%%N)"
`, proofPrefix(j.Token), work)
}

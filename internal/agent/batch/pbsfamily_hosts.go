package batch

import (
	"fmt"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// askedVariable tells a job the names under which its hosts were asked for, if they have domains.
const askedVariable = "HPCANARY_HOSTS"

// withAskedHosts adds to the site's last -v, which is the only one that qsub heeds.
func withAskedHosts(args []string, nodeList string) []string {
	if !strings.Contains(nodeList, ".") {
		return args
	}
	hosts, _ := hostlist.Expand(nodeList) // the agent has checked the list
	variable := askedVariable + "=" + strings.Join(hosts, "+")
	for i := len(args) - 2; i >= 0; i-- {
		if args[i] == "-v" {
			args[i+1] += "," + variable
			return args
		}
	}
	return append(args, "-v", variable)
}

// nodeFile reads $PBS_NODEFILE, which has a line for each process. It is the awk field that
// holds a host's name as pbsnodes has it as a rule: $0 with its domain, or $1 without.
type nodeFile string

func (f nodeFile) awk(program string) string {
	return fmt.Sprintf(`awk -F. 'BEGIN { for (n = split(ENVIRON["%s"], asked, "+"); n; n--) { split(asked[n], part, "."); full[part[1]] = asked[n] } } `+
		`{ name = ($1 in full) ? full[$1] : %s } %s'`, askedVariable, f, program)
}

// hosts is Dialect.Nodes.
func (f nodeFile) hosts() string {
	return `$(` + f.awk(`!seen[name]++ { printf "%s ", name }`) + ` "${PBS_NODEFILE:-/dev/null}")`
}

// node is Dialect.Node. It must hold under an MPI launcher too, where a node may have the file or not,
// and it goes by a node's place in the file where the batch system knows it under another name than its own.
func (f nodeFile) node() string {
	return `${HPCANARY_NODE:-$({ uname -n; cat "${PBS_NODEFILE:-/dev/null}" 2>/dev/null; } | ` + f.awk(
		`NR == 1 { self = $1; own = ($1 in full) ? name : $1; next } $1 == self { own = name; placed = ""; exit } `+
			`!seen[name]++ && hosts++ "" == ENVIRON["PBS_NODENUM"] { placed = name } END { print (placed == "" ? own : placed) }`) + `)}`
}

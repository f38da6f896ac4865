package batch

import (
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// askedVariable tells a job the names under which its hosts were asked for, if they have domains.
const askedVariable = "HPCANARY_HOSTS"

// withAskedHosts sets askedVariable. It adds to the site's last -v, which is the only one that qsub heeds.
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

// nodeFile writes shell text that reads $PBS_NODEFILE, which has a line for each process of the job.
type nodeFile struct {
	// nameField is the awk field that holds a host's name as pbsnodes usually has it: $0 with its domain, or $1 without.
	nameField string
}

// awk returns a command that runs the program on lines of host names. For each line, the variable
// "name" holds the name under which the host was asked for, or else the line's nameField.
func (f nodeFile) awk(program string) string {
	const readAsked = `BEGIN { for (n = split(ENVIRON["` + askedVariable + `"], asked, "+"); n; n--) ` +
		`{ split(asked[n], part, "."); full[part[1]] = asked[n] } }`
	setName := `{ name = ($1 in full) ? full[$1] : ` + f.nameField + ` }`
	return `awk -F. '` + readAsked + " " + setName + " " + program + `'`
}

// hosts is Dialect.Nodes.
func (f nodeFile) hosts() string {
	const printEachOnce = `!seen[name]++ { printf "%s ", name }`
	return `$(` + f.awk(printEachOnce) + ` "${PBS_NODEFILE:-/dev/null}")`
}

// node is Dialect.Node. It must also work under an MPI launcher, where a node may or may not have the file.
func (f nodeFile) node() string {
	const input = `{ uname -n; cat "${PBS_NODEFILE:-/dev/null}" 2>/dev/null; }`
	rules := []string{
		// The first line is the node's own name, which serves if the file gives no better one.
		`NR == 1 { self = $1; own = ($1 in full) ? name : $1; next }`,
		// If the file has the node under that name, its spelling counts.
		`$1 == self { own = name; placed = ""; exit }`,
		// Otherwise the batch system knows it by another name, which is found by the node's position in the file.
		`!seen[name]++ && hosts++ "" == ENVIRON["PBS_NODENUM"] { placed = name }`,
		`END { print (placed == "" ? own : placed) }`,
	}
	return `${HPCANARY_NODE:-$(` + input + ` | ` + f.awk(strings.Join(rules, " ")) + `)}`
}

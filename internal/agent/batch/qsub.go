package batch

import (
	"fmt"
	"regexp"
	"strings"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
)

// Misplaced is what a job says that did not get as many nodes as it asked for.
const Misplaced = "hpcanary: the job's nodes are"

// launchOnEach is Dialect.Launch for a system whose launcher starts one process at a time.
// Hosts is shell text that gives each of the job's nodes once, the script's own first, and
// remote is that which starts a command on $node, the $rank-th of them.
func launchOnEach(hosts, remote string, nodes int, command string) string {
	if nodes == 1 {
		return command
	}
	return IfSpread(hosts, nodes, fmt.Sprintf(`rank=0
for node; do
  ( if [ $rank -eq 0 ]; then %[2]s; else %[1]s /usr/bin/env HPCANARY_RANK=$rank HPCANARY_NODE="$node" %[2]s; fi ||
    echo "hpcanary: node $node of $# ended with status $?" ) &
  rank=$((rank + 1))
done
wait`, remote, command))
}

// IfSpread returns shell text that runs script, with the hosts as its arguments, only if there are that many.
func IfSpread(hosts string, nodes int, script string) string {
	return fmt.Sprintf(`( set -- %s
[ $# -eq %d ] || { echo "%s $*, and it needs %[2]d"; exit 1; }
%[4]s )`, hosts, nodes, Misplaced, script)
}

// launchedRank is Dialect.Rank under launchOnEach. Dialect.Node must start with ${HPCANARY_NODE:-.
const launchedRank = "${HPCANARY_RANK:-0}"

var launchFailed = regexp.MustCompile(`(?m)^hpcanary: node (\S+) of (\d+) ended with status`)

// blameLaunched holds a failed launch against its node only if another node was reached.
func blameLaunched(said string) (exited, unreached []string) {
	nodes := 0
	for _, match := range launchFailed.FindAllStringSubmatch(said, -1) {
		exited = append(exited, match[1])
		nodes = leadingNumber(match[2])
	}
	if len(exited) >= nodes-1 {
		return nil, exited
	}
	return exited, nil
}

// disturbsByPrefix is Dialect.Disturbs for variables that start with any of the prefixes.
func disturbsByPrefix(prefixes ...string) func(string) bool {
	return regexp.MustCompile(`^(HPCANARY_|` + strings.Join(prefixes, "|") + `)`).MatchString
}

// eachQuoted writes the nodes of a host list as words of a shell, each after prefix.
func eachQuoted(prefix, nodes string) string {
	names, _ := hostlist.Expand(nodes) // they were folded here
	for i, name := range names {
		names[i] = process.Quote(prefix + name)
	}
	return strings.Join(names, " ")
}

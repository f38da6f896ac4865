package batch

import (
	"fmt"
	"regexp"
	"strings"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
)

// MisplacedPrefix starts the message of a job that did not get as many hosts as it asked for nodes.
const MisplacedPrefix = "hpcanary: the job's nodes are"

// mpirunOnPair suits both Open MPI and MPICH.
const mpirunOnPair = "mpirun -np 2 -host $HPCANARY_PAIR"

// launchOnEach is Dialect.Launch for a batch system whose launcher starts one process at a time.
// Hosts is shell text that gives each of the job's nodes once, the script's own first.
// Remote is shell text that starts a command on $node, which is the $rank-th of them.
func launchOnEach(hosts, remote string, nodes int, command string) string {
	if nodes == 1 {
		return command
	}
	remoteCommand := remote + ` /usr/bin/env HPCANARY_RANK=$rank HPCANARY_NODE="$node" ` + command
	loop := fmt.Sprintf(`rank=0
for node; do
  ( if [ $rank -eq 0 ]; then %s; else %s; fi ||
    echo "hpcanary: node $node of $# ended with status $?" ) &
  rank=$((rank + 1))
done
wait`, command, remoteCommand)
	return IfSpread(hosts, nodes, loop)
}

// IfSpread returns shell text that runs script only if the job has as many hosts as nodes.
// The script gets the hosts as its arguments.
func IfSpread(hosts string, nodes int, script string) string {
	return fmt.Sprintf(`( set -- %s
[ $# -eq %d ] || { echo "%s $*, and it needs %d"; exit 1; }
%s )`, hosts, nodes, MisplacedPrefix, nodes, script)
}

// launchedRank is Dialect.Rank for a dialect that uses launchOnEach. Its Dialect.Node must start with ${HPCANARY_NODE:-.
const launchedRank = "${HPCANARY_RANK:-0}"

var launchFailed = regexp.MustCompile(`(?m)^hpcanary: node (\S+) of (\d+) ended with status`)

// blameLaunched is Dialect.Blame for launchOnEach. It holds a failed launch against its node only if another
// node was reached. The first node does not count, because its part needs no launcher.
func blameLaunched(output string) (exited, unreached []string) {
	var failed []string
	nodes := 0
	for _, match := range launchFailed.FindAllStringSubmatch(output, -1) {
		failed = append(failed, match[1])
		nodes = leadingNumber(match[2])
	}
	if len(failed) >= nodes-1 {
		return nil, failed
	}
	return failed, nil
}

// eachQuoted writes the nodes of a host list as words of a shell, each after the prefix.
func eachQuoted(prefix, nodes string) string {
	names, _ := hostlist.Expand(nodes) // the caller folded them
	for i, name := range names {
		names[i] = process.Quote(prefix + name)
	}
	return strings.Join(names, " ")
}

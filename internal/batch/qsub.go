package batch

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/hostlist"
	"hpcanary/internal/process"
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
		exited, nodes = append(exited, match[1]), leadingNumber(match[2])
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

// clock writes H:MM:SS, rounded up.
func clock(duration time.Duration) string {
	seconds := int((duration + time.Second - 1) / time.Second)
	return fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

// readClock reads S, M:S and H:M:S, in which an empty field is 0, and gives 0 for anything else.
func readClock(text string) (total time.Duration) {
	fields := strings.Split(text, ":")
	for _, field := range fields {
		number, err := strconv.ParseUint("0"+field, 10, 24)
		if err != nil || len(fields) > 3 || total > 1<<24*time.Second {
			return 0
		}
		total = total*60 + time.Duration(number)*time.Second
	}
	return total
}

// qsubOption is one of qsub's, with the words that follow it.
type qsubOption struct {
	name   string
	values []string
}

func (o qsubOption) words() []string { return append([]string{o.name}, o.values...) }

// splitQsubArgs needs to know how many words follow each option, since a stray one
// would be taken for the job's script. It refuses the reserved ones, each for its reason.
func splitQsubArgs(args []string, arity func(option string) (words int, known bool), reserved func(option string) (why string)) (options []qsubOption, err error) {
	for len(args) > 0 {
		name := args[0]
		words, known := arity(name)
		switch {
		case reserved(name) != "":
			return nil, fmt.Errorf("remove %s: %s", name, reserved(name))
		case !known:
			return nil, fmt.Errorf("%q is not an option of qsub that a canary can take; write each option, and each word after it, as an item of the list", name)
		case len(args) <= words:
			return nil, fmt.Errorf("%s lacks its value; add it as the next item of the list", name)
		}
		options, args = append(options, qsubOption{name, args[1 : 1+words]}), args[1+words:]
	}
	return options, nil
}

// The reasons for which every qsub's options are reserved.
const (
	whyName   = "a canary is found again by its name"
	whyOutput = "a canary's output goes to its proof file"
	whyScript = "a canary brings its own script"
	whyOneJob = "a canary is one job"
	whyWaits  = "it would load the controller"
	whyRerun  = "it would hide a node's failure"
	whyNoJob  = "no job would run"
)

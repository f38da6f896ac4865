package batch

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// pbsFamilyGrammar is what differs between the qsub of PBS and that of Torque.
type pbsFamilyGrammar struct {
	syntax qsubSyntax
	// checkResource notes what a resource of -l means for the request, or refuses it.
	checkResource func(parsed *ParsedRequest, name, value string) error
}

const argChangesUser = "a canary runs as the account that submits it"

// pbsFamilyReserves gives the reasons for the options that both systems reserve.
func pbsFamilyReserves(option string) (why string) {
	switch option {
	case "-N", "-z":
		return ArgRenamesJob
	case "-o", "-e", "-j", "-k":
		return ArgMovesOutput
	case "-S", "-C", "--":
		return ArgReplacesScript
	case "-I", "-X":
		return "a canary has no terminal"
	case "-r":
		return ArgRerunsJob
	case "-m", "-M":
		return "a canary sends no mail; use hpcanary's alerts"
	case "-u":
		return argChangesUser
	case "-V":
		return "a canary's script sets its own environment; use the cluster's setup line, or -v"
	}
	return ""
}

var harmfulAttribute = regexp.MustCompile(
	`(?i)(?:^|,)\s*(block|interactive|stagein|stageout|create_resv_from_job|tolerate_node_failures|fault_tolerant)\s*=`)

// readArgs is Dialect.ReadArgs. It gives each resource that it keeps an -l of its own.
func (g pbsFamilyGrammar) readArgs(request Request) (ParsedRequest, error) {
	options, err := g.syntax.split(request.Args)
	parsed := withoutArgs(request)
	for _, option := range options {
		switch {
		case option.name == "-q":
			parsed.Queue = option.values[0]
		case option.name == "-l":
			for _, resource := range splitResources(option.values[0]) {
				resourceErr := g.takeResource(&parsed, resource)
				err = cmp.Or(err, resourceErr)
			}
		case option.name == "-W" && harmfulAttribute.MatchString(option.values[0]):
			name := harmfulAttribute.FindStringSubmatch(option.values[0])[1]
			err = fmt.Errorf("remove %s from -W: a canary is a plain batch job that moves no files, "+
				"holds no nodes after its end and fails when a node does", name)
		default:
			parsed.Args = append(parsed.Args, option.words()...)
		}
	}
	if strings.ContainsAny(parsed.Queue, "@,") {
		err = fmt.Errorf("%q is not one queue of the default server; name one, "+
			"and for another server export PBS_DEFAULT and PBS_SERVER in the cluster's setup line", parsed.Queue)
	}
	return parsed, err
}

var resourceItem = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^,])+`)

// splitResources splits at the commas outside quotes.
func splitResources(list string) []string { return resourceItem.FindAllString(list, -1) }

// takeResource moves the walltime into its field, and keeps any other resource among the arguments.
func (g pbsFamilyGrammar) takeResource(parsed *ParsedRequest, resource string) error {
	name, value, _ := strings.Cut(resource, "=")
	name = strings.TrimSpace(name)
	value = strings.TrimSpace(value)
	switch name {
	case "":
		return fmt.Errorf("%q names no resource; write it as in -l mem=2gb", resource)
	case "walltime":
		parsed.Walltime = readClock(value)
		if parsed.Walltime <= 0 {
			return walltimeError(value)
		}
		return nil
	}
	kept := name
	if value != "" {
		kept += "=" + value
	}
	parsed.Args = append(parsed.Args, "-l", kept)
	return g.checkResource(parsed, name, value)
}

// splitCount divides a request such as 2:ncpus=4 into its number of nodes and the properties that each must have.
// The number is 0 if the request has none.
func splitCount(request string) (count int, properties []string) {
	parts := strings.FieldsFunc(request, func(r rune) bool { return r == ':' })
	if len(parts) == 0 {
		return 0, nil
	}
	count, err := strconv.Atoi(parts[0])
	if err != nil || count <= 0 {
		return 0, parts
	}
	return count, parts[1:]
}

var errUnlikeNodes = errors.New("remove the +: a canary's nodes are all alike, so describe one, and give their number as nodes")

// cutResource takes a resource out of arguments that readArgs has returned, and gives its last value.
func cutResource(args []string, name string) (rest []string, value string) {
	prefix := name + "="
	for len(args) > 0 {
		if len(args) > 1 && args[0] == "-l" && strings.HasPrefix(args[1], prefix) {
			value = strings.TrimPrefix(args[1], prefix)
			args = args[2:]
			continue
		}
		rest = append(rest, args[0])
		args = args[1:]
	}
	return rest, value
}

// nodeRequest is the value of select= or nodes= that asks for the job's nodes, all with the same properties.
// It gives their number, or if the job names them, each name after hostPrefix.
func nodeRequest(request Request, hostPrefix string, properties []string) string {
	withProperties := func(start string) string {
		return strings.Join(append([]string{start}, properties...), ":")
	}
	hosts, _ := hostlist.Expand(request.NodeList) // the agent has checked the list
	if len(hosts) == 0 {
		return withProperties(strconv.Itoa(request.Nodes))
	}
	parts := make([]string, len(hosts))
	for i, host := range hosts {
		parts[i] = withProperties(hostPrefix + host)
	}
	return strings.Join(parts, "+")
}

// pbsFamilyFixedArgs are the arguments that a canary depends on.
// DevNull is how this system must be told /dev/null, so that the output is dropped on the node itself.
func pbsFamilyFixedArgs(submission Submission, queue, devNull string) []string {
	args := []string{"-l", "walltime=" + formatClock(submission.Walltime)}
	if queue != "" {
		args = append(args, "-q", queue)
	}
	return append(args,
		"-N", submission.Name,
		"-S", "/bin/sh",
		"-r", "n", // no rerun
		"-m", "n", // no mail
		"-k", "n", // no output is kept in the account's home
		"-j", "oe",
		"-o", devNull,
		"-e", devNull,
	)
}

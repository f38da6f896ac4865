package batch

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// qsubGrammar is what sets one system's qsub apart from the other's.
type qsubGrammar struct {
	// flags and valued are the options that a canary can take, without a word after them and with one.
	flags, valued string
	reserves      func(option string) (why string)
	// takeResource notes what a resource of -l means for the reading, or refuses it.
	takeResource func(reading *Reading, name, value string) error
}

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
		return "a canary runs as the account that submits it"
	case "-V":
		return "a canary's script sets its own environment; use the cluster's setup line, or -v"
	}
	return ""
}

var harmfulAttribute = regexp.MustCompile(`(?i)(?:^|,)\s*(block|interactive|stagein|stageout|create_resv_from_job|tolerate_node_failures|fault_tolerant)\s*=`)

// read gives each resource that it keeps an -l of its own.
func (g qsubGrammar) read(request Request) (Reading, error) {
	options, err := splitQsubArgs(request.Args, func(option string) (int, bool) {
		if slices.Contains(strings.Fields(g.flags), option) {
			return 0, true
		}
		return 1, slices.Contains(strings.Fields(g.valued), option)
	}, func(option string) string { return cmp.Or(g.reserves(option), pbsFamilyReserves(option)) })
	reading := Reading{Request: request}
	reading.Args = nil
	for _, option := range options {
		switch {
		case option.name == "-q":
			reading.Queue = option.values[0]
		case option.name == "-l":
			for _, resource := range splitResources(option.values[0]) {
				err = cmp.Or(err, g.take(&reading, resource))
			}
		case option.name == "-W" && harmfulAttribute.MatchString(option.values[0]):
			err = fmt.Errorf("remove %s from -W: a canary is a plain batch job that moves no files, holds no nodes after its end and fails when a node does",
				harmfulAttribute.FindStringSubmatch(option.values[0])[1])
		default:
			reading.Args = append(reading.Args, option.words()...)
		}
	}
	if strings.ContainsAny(reading.Queue, "@,") {
		err = fmt.Errorf("%q is not one queue of the default server; name one, and for another server export PBS_DEFAULT and PBS_SERVER in the cluster's setup line", reading.Queue)
	}
	return reading, err
}

var resourceItem = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^,])+`)

// splitResources splits at the commas outside quotes.
func splitResources(list string) []string { return resourceItem.FindAllString(list, -1) }

func (g qsubGrammar) take(reading *Reading, resource string) error {
	name, value, _ := strings.Cut(resource, "=")
	name = strings.TrimSpace(name)
	value = strings.TrimSpace(value)
	if name == "" {
		return fmt.Errorf("%q names no resource; write it as in -l mem=2gb", resource)
	}
	if name != "walltime" {
		resource = name
		if value != "" {
			resource += "=" + value
		}
		reading.Args = append(reading.Args, "-l", resource)
		return g.takeResource(reading, name, value)
	}
	reading.Walltime = readClock(value)
	if reading.Walltime <= 0 {
		return fmt.Errorf("%q is not a time limit that a canary can have; use walltime", value)
	}
	return nil
}

// splitCount divides a request such as 2:ncpus=4 into its count, which is 0 if it has none, and what each node must have.
func splitCount(request string) (count int, traits []string) {
	traits = strings.FieldsFunc(request, func(r rune) bool { return r == ':' })
	if len(traits) > 0 {
		if count, err := strconv.Atoi(traits[0]); err == nil && count > 0 {
			return count, traits[1:]
		}
	}
	return 0, traits
}

var errUnlikeNodes = errors.New("remove the +: a canary's nodes are all alike, so describe one, and give their number as nodes")

// withoutResource takes a resource out of arguments that have been read, and gives its last value.
func withoutResource(args []string, name string) (rest []string, value string) {
	for i := 0; i < len(args); i++ {
		if args[i] == "-l" && i+1 < len(args) && strings.HasPrefix(args[i+1], name+"=") {
			value = args[i+1][len(name)+1:]
			i++
		} else {
			rest = append(rest, args[i])
		}
	}
	return rest, value
}

// placement asks for the job's number of nodes, or for each of its named ones, with the same traits.
func placement(request Request, naming string, traits []string) string {
	heads, _ := hostlist.Expand(request.NodeList) // the agent has checked the list
	if len(heads) == 0 {
		heads = []string{strconv.Itoa(request.Nodes)}
		naming = ""
	}
	for i, head := range heads {
		heads[i] = strings.Join(append([]string{naming + head}, traits...), ":")
	}
	return strings.Join(heads, "+")
}

// pbsFamilyArgs is all that must hold of a canary. Its output is dropped on the node itself.
func pbsFamilyArgs(submission Submission, queue, nowhere string) []string {
	args := []string{"-l", "walltime=" + clock(submission.Walltime)}
	if queue != "" {
		args = append(args, "-q", queue)
	}
	return append(args, "-N", submission.Name, "-S", "/bin/sh", "-r", "n", "-m", "n", "-k", "n", "-j", "oe", "-o", nowhere, "-e", nowhere)
}

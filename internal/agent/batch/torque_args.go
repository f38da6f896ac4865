package batch

import (
	"fmt"
	"strings"
)

var torqueGrammar = pbsFamilyGrammar{
	syntax: qsubSyntax{
		flags:    "-h -n",
		oneValue: "-a -A -b -c -d -l -p -q -T -v -w -W",
		reserved: torqueReserves,
	},
	checkResource: checkTorqueResource,
}

func torqueReserves(option string) (why string) {
	switch option {
	case "-t":
		return ArgMakesManyJobs
	case "-f":
		return ArgRerunsJob
	case "-F", "-x":
		return ArgReplacesScript
	case "-P":
		return argChangesUser
	case "-L":
		return "Torque does not take it beside nodes=; use -l nodes=1:ppn=N"
	}
	return pbsFamilyReserves(option)
}

func checkTorqueResource(parsed *ParsedRequest, name, value string) error {
	switch name {
	case "procs", "ncpus", "size", "select":
		return fmt.Errorf("remove %s=: a canary asks for nodes; write -l nodes=1:ppn=N", name)
	case "host", "hostlist":
		parsed.NamesNodes = true
	case "nodes":
		return checkTorqueNodes(parsed, value)
	}
	return nil
}

// checkTorqueNodes reads the value of nodes=, which starts with a number of nodes or with one node's name.
func checkTorqueNodes(parsed *ParsedRequest, value string) error {
	if strings.Contains(value, "+") {
		return errUnlikeNodes
	}
	count, parts := splitCount(value)
	for _, part := range parts {
		if gpus, isOfGPUs := strings.CutPrefix(part, "gpus="); isOfGPUs {
			parsed.noteGPUs(gpus)
		}
	}
	switch {
	case count > 0:
		parsed.Nodes = count
	case len(parts) > 0 && mayBeNodeName(parts[0]):
		parsed.Nodes = 1
		parsed.NamesNodes = true
	default:
		return fmt.Errorf("%q starts with neither a number of nodes nor a node's name; write it as 1:ppn=4", value)
	}
	return nil
}

// mayBeNodeName is false of a setting such as ppn=4, and of a count of zero.
func mayBeNodeName(word string) bool {
	return !strings.Contains(word, "=") && strings.Trim(word, "-0") != ""
}

// torqueQsubArgs asks the same of each node that the site's nodes= asks of one.
func torqueQsubArgs(submission Submission) ([]string, error) {
	parsed, err := torqueGrammar.readArgs(submission.Request)
	if err != nil {
		return nil, err
	}
	args := withAskedHosts(parsed.Args, submission.NodeList)
	args, nodes := cutResource(args, "nodes")
	count, parts := splitCount(nodes)
	siteNamesNode := count == 0 && len(parts) > 0
	if submission.GPUs.Count > 0 {
		gpus := fmt.Sprint("gpus=", submission.GPUs.Count)
		parts = append(parts, gpus)
		nodes += ":" + gpus
	}
	switch {
	case !siteNamesNode:
		nodes = nodeRequest(submission.Request, "", parts)
	case submission.NodeList != "": // the job's own nodes take the place of the one that the site names
		nodes = nodeRequest(submission.Request, "", parts[1:])
	}
	args = append(args, "-l", "nodes="+nodes)
	fixed := pbsFamilyFixedArgs(submission, parsed.Queue, "/dev/null")
	return append(args, fixed...), nil
}

package batch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

var torqueGrammar = qsubGrammar{
	flags: "-h -n", valued: "-a -A -b -c -d -l -p -q -T -v -w -W",
	reserves: func(option string) (why string) {
		switch option {
		case "-t":
			return ArgMakesManyJobs
		case "-f":
			return ArgRerunsJob
		case "-F", "-x":
			return ArgReplacesScript
		case "-P":
			return pbsFamilyReserves("-u")
		case "-L":
			return "Torque does not take it beside nodes=; use -l nodes=1:ppn=N"
		}
		return ""
	},
	takeResource: takeTorqueResource,
}

func takeTorqueResource(reading *Reading, name, value string) error {
	switch name {
	case "procs", "ncpus", "size", "select":
		return fmt.Errorf("remove %s=: a canary asks for nodes; write -l nodes=1:ppn=N", name)
	case "host", "hostlist":
		reading.NamesNodes = true
	case "nodes":
		if strings.Contains(value, "+") {
			return errUnlikeNodes
		}
		count, traits := splitCount(value)
		if count == 0 && (len(traits) == 0 || strings.Contains(traits[0], "=") || strings.Trim(traits[0], "-0") == "") {
			return fmt.Errorf("%q starts with neither a number of nodes nor a node's name; write it as 1:ppn=4", value)
		}
		reading.Nodes = cmp.Or(count, 1)
		reading.NamesNodes = reading.NamesNodes || count == 0
	}
	return nil
}

// torqueQsubArgs asks the same of each node that the site's nodes= asks of one.
func torqueQsubArgs(submission Submission) ([]string, error) {
	reading, err := torqueGrammar.read(submission.Request)
	args, nodes := withoutResource(withAskedHosts(reading.Args, submission.NodeList), "nodes")
	switch count, traits := splitCount(nodes); {
	case count > 0 || len(traits) == 0:
		nodes = placement(submission.Request, "", traits)
	case submission.NodeList != "": // it takes the place of the node that the site names
		nodes = placement(submission.Request, "", traits[1:])
	}
	return slices.Concat(args, []string{"-l", "nodes=" + nodes}, pbsFamilyArgs(submission, reading.Queue, "/dev/null")), err
}

package batch

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var pbsGrammar = pbsFamilyGrammar{
	syntax: qsubSyntax{
		flags:    "-f -h",
		oneValue: "-a -A -c -l -p -P -q -v -W",
		reserved: pbsReserves,
	},
	checkResource: checkPBSResource,
}

func pbsReserves(option string) (why string) {
	switch option {
	case "-J":
		return ArgMakesManyJobs
	case "-R":
		return ArgMovesOutput
	}
	return pbsFamilyReserves(option)
}

// reservationQueue matches the name of an advance, standing or maintenance reservation, which is also that of its queue.
var reservationQueue = regexp.MustCompile(`^[RSM]\d+$`)

func readPBSArgs(request Request) (ParsedRequest, error) {
	parsed, err := pbsGrammar.readArgs(request)
	parsed.Reservation = sequenceOf(parsed.Reservation)
	if request.Reservation != "" && !reservationQueue.MatchString(parsed.Reservation) {
		return parsed, fmt.Errorf("the reservation %q is not an id such as R123, which is how PBS knows one; see pbs_rstat",
			request.Reservation)
	}
	if err != nil {
		return parsed, err
	}
	if parsed.NamesNodes && parsed.Nodes > 1 && parsed.NodeList == "" {
		return parsed, errors.New("select names one host, and the job needs several; remove it")
	}
	return parsed, nil
}

func checkPBSResource(parsed *ParsedRequest, name, value string) error {
	switch name {
	case "nodes":
		return errors.New("remove nodes=, which PBS does not take beside select; use nodes, and -l select=ncpus=N for the size of each")
	case "ncpus", "mem", "vmem", "mpiprocs", "ompthreads", "ngpus", "host", "vnode", "arch":
		return fmt.Errorf("PBS takes %s only inside select; write -l select=%s=%s", name, name, value)
	case "min_walltime", "max_walltime":
		return fmt.Errorf("remove %s: a canary has a fixed time limit; use walltime", name)
	case "select":
		return checkPBSSelect(parsed, value)
	}
	return nil
}

func checkPBSSelect(parsed *ParsedRequest, chunk string) error {
	if strings.Contains(chunk, "+") {
		return errUnlikeNodes
	}
	count, properties := splitCount(chunk)
	for _, property := range properties {
		if !strings.Contains(property, "=") {
			return fmt.Errorf("%q is not a chunk such as 1:ncpus=4:mem=2gb", chunk)
		}
	}
	if count > 0 {
		parsed.Nodes = count
	}
	parsed.NamesNodes = slices.ContainsFunc(properties, namesVnode)
	return nil
}

func namesVnode(property string) bool {
	return strings.HasPrefix(property, "host=") || strings.HasPrefix(property, "vnode=")
}

// pbsQsubArgs asks for the site's chunk once for each node. A reservation takes the place of the queue.
func pbsQsubArgs(submission Submission) ([]string, error) {
	parsed, err := readPBSArgs(submission.Request)
	if err != nil {
		return nil, err
	}
	siteArgs := withAskedHosts(parsed.Args, submission.NodeList)
	siteArgs, chunk := cutResource(siteArgs, "select")
	siteArgs, place := cutResource(siteArgs, "place")
	_, properties := splitCount(chunk)
	if submission.NodeList != "" {
		properties = slices.DeleteFunc(properties, namesVnode)
	}
	if submission.Nodes > 1 {
		place = scattered(place)
	}

	args := []string{"-f"} // without it, qsub leaves a daemon behind
	args = append(args, siteArgs...)
	args = append(args, "-l", "select="+nodeRequest(submission.Request, "1:host=", properties))
	if place != "" {
		args = append(args, "-l", "place="+place)
	}
	// Without "localhost", the node would copy its output to this host's /dev/null with scp.
	fixed := pbsFamilyFixedArgs(submission, cmp.Or(parsed.Reservation, parsed.Queue), "localhost:/dev/null")
	return append(args, fixed...), nil
}

// scattered changes the value of place= so that no two chunks share a host. It keeps the site's other rules.
func scattered(place string) string {
	_, siteRules := splitCount(place)
	rules := []string{"scatter"}
	for _, rule := range siteRules {
		if !hasWord("free pack scatter vscatter", rule) {
			rules = append(rules, rule)
		}
	}
	return strings.Join(rules, ":")
}

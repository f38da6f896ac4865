package batch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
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

// pbsNodeResources describe a node. PBS takes them either inside select, or on their own for the job as a whole.
const pbsNodeResources = "ncpus mem vmem mpiprocs ompthreads ngpus host vnode arch"

func readPBSArgs(request Request) (ParsedRequest, error) {
	parsed, err := pbsGrammar.readArgs(request)
	if id := sequenceOf(parsed.Reservation); reservationQueue.MatchString(id) {
		parsed.Reservation = id
	}
	_, loose := cutNodeResources(parsed.Args)
	_, chunk := cutResource(parsed.Args, "select")
	_, place := cutResource(parsed.Args, "place")
	switch {
	case err != nil:
		return parsed, err
	case len(loose) > 0 && chunk+place != "":
		return parsed, fmt.Errorf("PBS does not take these beside select or place; write -l select=%s", strings.Join(loose, ":"))
	case parsed.NamesNodes && parsed.Nodes > 1 && parsed.NodeList == "":
		return parsed, errors.New("they name one host, and the job needs several; remove it")
	}
	return parsed, nil
}

func checkPBSResource(parsed *ParsedRequest, name, value string) error {
	switch name {
	case "nodes":
		return errors.New("remove nodes=; use nodes, and -l select=ncpus=N or -l ncpus=N for the size of each")
	case "host", "vnode":
		parsed.NamesNodes = true
	case "ngpus":
		parsed.noteGPUs(value)
	case "min_walltime", "max_walltime":
		return fmt.Errorf("remove %s: a canary has a fixed time limit; use walltime", name)
	case "select":
		return checkPBSSelect(parsed, value)
	}
	return nil
}

// cutNodeResources takes out of the arguments those of pbsNodeResources that stand on their own, as NAME=VALUE.
func cutNodeResources(args []string) (rest, properties []string) {
	for name := range strings.FieldsSeq(pbsNodeResources) {
		var value string
		args, value = cutResource(args, name)
		if value != "" {
			properties = append(properties, name+"="+value)
		}
	}
	return args, properties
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
		if gpus, isOfGPUs := strings.CutPrefix(property, "ngpus="); isOfGPUs {
			parsed.noteGPUs(gpus)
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

// pbsQsubArgs asks for the site's node once for each of the job's. It takes a request that readPBSArgs has returned.
// A reservation takes the place of the queue.
func pbsQsubArgs(submission Submission) ([]string, demand) {
	siteArgs := withAskedHosts(submission.Args, submission.NodeList)
	siteArgs, chunk := cutResource(siteArgs, "select")
	siteArgs, place := cutResource(siteArgs, "place")
	siteArgs, loose := cutNodeResources(siteArgs)
	_, properties := splitCount(chunk)
	properties = append(properties, loose...)
	if submission.GPUs.Count > 0 {
		properties = append(properties, "ngpus="+strconv.Itoa(submission.GPUs.Count))
	}
	if submission.NodeList != "" {
		properties = slices.DeleteFunc(properties, namesVnode)
	}
	if submission.Nodes > 1 {
		place = scattered(place)
	}

	args := []string{"-f"} // without it, qsub leaves a daemon behind
	args = append(args, siteArgs...)
	asksForNothing := chunk+place+submission.NodeList == ""
	if len(loose) > 0 || asksForNothing {
		args = append(args, withoutSelect(submission.Request, properties)...)
	} else {
		args = append(args, "-l", "select="+nodeRequest(submission.Request, "1:host=", properties))
		if place != "" {
			args = append(args, "-l", "place="+place)
		}
	}
	job := demand{queue: cmp.Or(submission.Reservation, submission.Queue), resources: totalsOf(properties, submission.Nodes)}
	// Without "localhost", the node would copy its output to this host's /dev/null with scp.
	return append(args, pbsFamilyFixedArgs(submission, job.queue, "localhost:/dev/null")...), job
}

// withoutSelect asks for the nodes in the older way, for a site that forbids select.
// PBS divides the CPUs and the memory of such a job among its nodes.
func withoutSelect(request Request, properties []string) (args []string) {
	if request.Nodes == 1 {
		if request.NodeList != "" {
			properties = append(properties, "host="+request.NodeList)
		}
		for _, property := range properties {
			args = append(args, "-l", property)
		}
		return args
	}
	var ofEachNode []string
	for i, total := range totalsOf(properties, request.Nodes) {
		if hasWord("ncpus mem", total.name) {
			args = append(args, "-l", total.name+"="+total.value)
		} else {
			ofEachNode = append(ofEachNode, properties[i])
		}
	}
	return append(args, "-l", "nodes="+nodeRequest(request, "", ofEachNode))
}

// totalsOf multiplies each property that is an amount by the number of nodes.
func totalsOf(properties []string, nodes int) (totals []attribute) {
	for _, property := range properties {
		name, value, _ := strings.Cut(property, "=")
		if digits := leadingDigits.FindString(value); digits != "" {
			value = strconv.Itoa(nodes*leadingNumber(digits)) + value[len(digits):]
		}
		totals = append(totals, attribute{name: name, value: value})
	}
	return totals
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

package batch

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var pbsGrammar = qsubGrammar{
	flags: "-f -h", valued: "-a -A -c -l -p -P -q -v -W",
	reserves: func(option string) (why string) {
		switch option {
		case "-J":
			return ArgMakesManyJobs
		case "-R":
			return ArgMovesOutput
		}
		return ""
	},
	takeResource: takePBSResource,
}

// reservationQueue is the name of an advance, standing or maintenance reservation, and of its queue.
var reservationQueue = regexp.MustCompile(`^[RSM]\d+$`)

func readPBSArgs(request Request) (Reading, error) {
	reading, err := pbsGrammar.read(request)
	reading.Reservation = sequenceOf(reading.Reservation)
	if request.Reservation != "" && !reservationQueue.MatchString(reading.Reservation) {
		err = fmt.Errorf("the reservation %q is not an id such as R123, which is how PBS knows one; see pbs_rstat", request.Reservation)
	}
	if reading.NamesNodes && reading.Nodes > 1 && reading.NodeList == "" {
		err = cmp.Or(err, errors.New("select names one host, and the job needs several; remove it"))
	}
	return reading, err
}

func takePBSResource(reading *Reading, name, value string) error {
	switch name {
	case "nodes":
		return errors.New("remove nodes=, which PBS does not take beside select; use nodes, and -l select=ncpus=N for the size of each")
	case "ncpus", "mem", "vmem", "mpiprocs", "ompthreads", "ngpus", "host", "vnode", "arch":
		return fmt.Errorf("PBS takes %s only inside select; write -l select=%[1]s=%s", name, value)
	case "min_walltime", "max_walltime":
		return fmt.Errorf("remove %s: a canary has a fixed time limit; use walltime", name)
	case "select":
		if strings.Contains(value, "+") {
			return errUnlikeNodes
		}
		count, traits := splitCount(value)
		if slices.ContainsFunc(traits, func(trait string) bool { return !strings.Contains(trait, "=") }) {
			return fmt.Errorf("%q is not a chunk such as 1:ncpus=4:mem=2gb", value)
		}
		reading.Nodes = cmp.Or(count, reading.Nodes)
		reading.NamesNodes = slices.ContainsFunc(traits, namesVnode)
	}
	return nil
}

func namesVnode(trait string) bool {
	return strings.HasPrefix(trait, "host=") || strings.HasPrefix(trait, "vnode=")
}

// pbsQsubArgs gives the site's chunk to each node. A reservation takes the place of the queue.
func pbsQsubArgs(submission Submission) ([]string, error) {
	reading, err := readPBSArgs(submission.Request)
	args, chunk := withoutResource(withAskedHosts(reading.Args, submission.NodeList), "select")
	args, place := withoutResource(args, "place")
	_, traits := splitCount(chunk)
	if submission.NodeList != "" {
		traits = slices.DeleteFunc(traits, namesVnode)
	}
	if submission.Nodes > 1 { // or chunks may share a host
		_, rules := splitCount(place)
		place = strings.Join(append([]string{"scatter"}, slices.DeleteFunc(rules, func(rule string) bool {
			return slices.Contains([]string{"free", "pack", "scatter", "vscatter"}, rule)
		})...), ":")
	}
	args = append(args, "-l", "select="+placement(submission.Request, "1:host=", traits))
	if place != "" {
		args = append(args, "-l", "place="+place)
	}
	// Without -f, qsub leaves a daemon behind. Without the host, the node would copy to this one's /dev/null with scp.
	return slices.Concat([]string{"-f"}, args, pbsFamilyArgs(submission, cmp.Or(reading.Reservation, reading.Queue), "localhost:/dev/null")), err
}

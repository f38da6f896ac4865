package batch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

func gridEngineArity(option string) (words int, known bool) {
	switch {
	case slices.Contains(strings.Fields("-clear -cwd -h -hard -soft -notify -V"), option):
		return 0, true
	case option == "-pe":
		return 2, true
	}
	return 1, slices.Contains(strings.Fields("-a -A -ac -ar -binding -ckpt -dl -hold_jid -jc -js -jsv -l -m -M -masterq -masterl -p -P -par -q -R -sc -v -w -wd"), option)
}

func gridEngineReserves(option string) (why string) {
	switch option {
	case "-N":
		return ArgRenamesJob
	case "-o", "-e", "-j", "-i":
		return ArgMovesOutput
	case "-S", "-b", "-shell", "-C", "-@":
		return ArgReplacesScript
	case "-t", "-tc", "-now":
		return ArgMakesManyJobs
	case "-sync":
		return argWaitsForJob
	case "-r":
		return ArgRerunsJob
	case "-verify":
		return ArgRunsNoJob
	}
	return ""
}

func readGridEngineArgs(request Request) (Reading, error) {
	options, err := splitQsubArgs(request.Args, gridEngineArity, gridEngineReserves)
	reading := Reading{Request: request}
	reading.Args = nil
	soft := false
	for _, option := range options {
		soft = option.name == "-soft" || (soft && option.name != "-hard")
		switch {
		case option.name == "-w" && (option.values[0] == "v" || option.values[0] == "p"):
			err = errors.New("remove -w: " + ArgRunsNoJob)
		case option.name == "-pe" && request.Nodes > 1:
			err = errors.New("remove -pe: a job of several nodes takes the cluster's parallel_environment")
		case option.name == "-ar":
			reading.Reservation = option.values[0]
		case option.name == "-q" && !soft:
			reading.Queue = option.values[0]
		case option.name == "-l" && !soft:
			err = cmp.Or(err, reading.takeGridEngineResources(option.values[0]))
		default:
			reading.Args = append(reading.Args, option.words()...)
		}
	}
	if reading.Reservation != "" && strings.Trim(reading.Reservation, "0123456789") != "" {
		err = fmt.Errorf("the reservation %q is not a number, which is how Grid Engine knows one; see qrstat", reading.Reservation)
	}
	reading.NamesNodes = reading.NamesNodes || strings.ContainsAny(reading.Queue, "@*")
	return reading, err
}

func (r *Reading) takeGridEngineResources(list string) error {
	var others []string
	for resource := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(resource, "=")
		if name != "h_rt" {
			others = append(others, resource)
			r.NamesNodes = r.NamesNodes || name == "h" || name == "hostname"
		} else if r.Walltime = readClock(value); r.Walltime <= 0 {
			return fmt.Errorf("%q is not a time limit that a canary can have; use walltime", value)
		}
	}
	if others != nil {
		r.Args = append(r.Args, "-l", strings.Join(others, ","))
	}
	return nil
}

// qsubArgs puts the site's arguments after our defaults, and before all that must hold.
func (g gridEngine) qsubArgs(submission Submission) []string {
	args := slices.Concat([]string{"-m", "n", "-wd", g.Workdir}, submission.Args, []string{"-hard", "-l", "h_rt=" + clock(submission.Walltime)})
	if submission.Queue != "" {
		args = append(args, "-q", submission.Queue)
	}
	if submission.Reservation != "" {
		args = append(args, "-ar", submission.Reservation)
	}
	if nodes, _ := hostlist.Expand(submission.NodeList); len(nodes) > 0 { // the agent has checked the list
		args = append(args, "-l", "hostname="+strings.Join(nodes, "|"))
	}
	if submission.Nodes > 1 {
		args = append(args, "-pe", submission.Parallel, fmt.Sprint(submission.Nodes*submission.SlotsPerNode))
	}
	return append(args, "-terse", "-N", submission.Name, "-S", "/bin/sh", "-b", "n", "-C", "", "-r", "n", "-j", "y", "-o", "/dev/null")
}

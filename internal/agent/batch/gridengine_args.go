package batch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

var gridEngineSyntax = qsubSyntax{
	flags:     "-clear -cwd -h -hard -soft -notify -V",
	oneValue:  "-a -A -ac -ar -binding -ckpt -dl -hold_jid -jc -js -jsv -l -m -M -masterq -masterl -p -P -par -q -R -sc -v -w -wd",
	twoValues: "-pe",
	reserved:  gridEngineReserves,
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

func readGridEngineArgs(request Request) (ParsedRequest, error) {
	options, err := gridEngineSyntax.split(request.Args)
	parsed := withoutArgs(request)
	isSoft := false // between -soft and -hard, a request is only a wish
	for _, option := range options {
		if option.name == "-soft" || option.name == "-hard" {
			isSoft = option.name == "-soft"
		}
		switch {
		case option.name == "-w" && (option.values[0] == verifyEver || option.values[0] == verifyNow):
			err = errors.New("remove -w: " + ArgRunsNoJob)
		case option.name == "-pe" && request.Nodes > 1:
			err = errors.New("remove -pe: a job of several nodes takes the cluster's parallel_environment")
		case option.name == "-ar":
			parsed.Reservation = option.values[0]
		case option.name == "-q" && !isSoft:
			parsed.Queue = option.values[0]
		case option.name == "-l" && !isSoft:
			resourceErr := takeGridEngineResources(&parsed, option.values[0])
			err = cmp.Or(err, resourceErr)
		default:
			parsed.Args = append(parsed.Args, option.words()...)
		}
	}
	if strings.ContainsAny(parsed.Queue, "@*") {
		parsed.NamesNodes = true
	}
	return parsed, err
}

// takeGridEngineResources moves h_rt into the walltime, and keeps the other resources of an -l.
func takeGridEngineResources(parsed *ParsedRequest, list string) error {
	var kept []string
	for resource := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(resource, "=")
		if name == "h_rt" {
			parsed.Walltime = readClock(value)
			if parsed.Walltime <= 0 {
				return walltimeError(value)
			}
			continue
		}
		if name == "h" || name == "hostname" {
			parsed.NamesNodes = true
		}
		if slices.Contains(gridEngineGPUResources, name) {
			parsed.noteGPUs("") // a parallel job may get the amount for each slot, or only once
		}
		kept = append(kept, resource)
	}
	if len(kept) > 0 {
		parsed.Args = append(parsed.Args, "-l", strings.Join(kept, ","))
	}
	return nil
}

// qsubArgs puts the site's arguments after our defaults, which they may override,
// and before the arguments that a canary depends on.
func (g gridEngine) qsubArgs(submission Submission) []string {
	args := []string{"-m", "n", "-wd", g.Workdir}
	args = append(args, submission.Args...)
	args = append(args, "-hard", "-l", "h_rt="+formatClock(submission.Walltime))
	if submission.Queue != "" {
		args = append(args, "-q", submission.Queue)
	}
	if submission.Reservation != "" {
		args = append(args, "-ar", submission.Reservation)
	}
	nodes, _ := hostlist.Expand(submission.NodeList) // the agent has checked the list
	if len(nodes) > 0 {
		args = append(args, "-l", "hostname="+strings.Join(nodes, "|"))
	}
	if gpus := submission.GPUs; gpus.Count > 0 {
		if submission.Nodes > 1 { // a consumable is counted for each slot
			gpus.Count = max(gpus.Count/submission.SlotsPerNode, 1)
		}
		args = append(args, "-l", fmt.Sprint(gpus.Resource, "=", gpus.Count))
	}
	if submission.Nodes > 1 {
		slots := submission.Nodes * submission.SlotsPerNode
		args = append(args, "-pe", submission.Parallel, strconv.Itoa(slots))
	}
	return append(args,
		"-terse",
		"-N", submission.Name,
		"-S", "/bin/sh",
		"-b", "n", // it is a script
		"-C", "", // no line of the script is a directive
		"-r", "n", // no rerun
		"-j", "y",
		"-o", "/dev/null",
	)
}

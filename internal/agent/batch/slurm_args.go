package batch

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// option is one of sbatch's, with its value if it has one.
type option struct {
	name, value string
	// words is how it was written.
	words []string
}

// is matches the short form, the long form, and the long form cut short, which sbatch also takes.
func (o option) is(short, long string) bool {
	const shortestCut = len("--arr")
	return o.name == short || o.name == long || (len(o.name) >= shortestCut && strings.HasPrefix(long, o.name))
}

func splitOptions(args []string) (options []option, err error) {
	for _, arg := range args {
		last := len(options) - 1
		name, value, _ := strings.Cut(arg, "=")
		switch isOption := strings.HasPrefix(arg, "-") && strings.Trim(arg, "-") != ""; {
		case !isOption && arg != "--" && last >= 0 && options[last].value == "" && !strings.Contains(options[last].words[0], "="):
			options[last].value, options[last].words = arg, append(options[last].words, arg)
		case !isOption:
			return nil, fmt.Errorf("%q is not an option of sbatch; write each as --name=value", arg)
		case strings.Contains(name, " "):
			return nil, fmt.Errorf("%q is two words in one; write it as --name=value, or as two items of the list", arg)
		case strings.HasPrefix(arg, "--"):
			options = append(options, option{name, value, []string{arg}})
		default:
			options = append(options, option{arg[:2], arg[2:], []string{arg}})
		}
	}
	return options, nil
}

var reservedOptions = []struct{ short, long, why string }{
	{"-J", "--job-name", ArgRenamesJob},
	{"-o", "--output", ArgMovesOutput},
	{"-e", "--error", ArgMovesOutput},
	{"-W", "--wait", argWaitsForJob},
	{"-a", "--array", ArgMakesManyJobs},
	{"", "--wrap", ArgReplacesScript},
	{"", "--test-only", ArgRunsNoJob},
	{"", "--requeue", ArgRerunsJob},
	{"", "--deadline", "a canary keeps its place in a full queue; use max_wait"},
}

func readSbatchArgs(request Request) (Reading, error) {
	options, err := splitOptions(request.Args)
	reading := Reading{Request: request}
	reading.Args = nil
	for _, option := range options {
		for _, reserved := range reservedOptions {
			if option.is(reserved.short, reserved.long) {
				return Reading{}, fmt.Errorf("remove %s: %s", option.words[0], reserved.why)
			}
		}
		switch {
		case option.is("-p", "--partition"):
			reading.Queue = option.value
		case option.is("", "--reservation"):
			reading.Reservation = option.value
		case option.is("-t", "--time"):
			reading.Walltime = slurmDuration(option.value)
			if reading.Walltime <= 0 {
				err = fmt.Errorf("%q is not a time limit that a canary can have; use walltime", option.value)
			}
		case option.is("-N", "--nodes"):
			reading.Nodes, _ = strconv.Atoi(option.value)
			if reading.Nodes < 1 {
				err = fmt.Errorf("%q is not one number of nodes; use nodes", option.value)
			}
		default:
			reading.Args = append(reading.Args, option.words...)
		}
		if option.is("-M", "--clusters") {
			reading.Cluster = option.value
		}
		reading.NamesNodes = reading.NamesNodes || option.is("-w", "--nodelist") || option.is("-F", "--nodefile") || option.is("-x", "--exclude")
	}
	if strings.Contains(reading.Cluster, ",") || reading.Cluster == "all" {
		err = errors.New("name one cluster with -M; give each its own check")
	}
	return reading, err
}

var slurmTime = regexp.MustCompile(`^(?:(\d{1,4})-)?(\d{1,6})(?::(\d\d?))?(?::(\d\d?))?$`)

// slurmDuration reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S, and gives 0 for anything else.
func slurmDuration(text string) (total time.Duration) {
	match := slurmTime.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	scales := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	if match[1] == "" && match[4] == "" {
		scales = []time.Duration{0, time.Minute, time.Second, 0}
	}
	for i, scale := range scales {
		total += scale * time.Duration(leadingNumber(match[i+1]))
	}
	return total
}

// sbatchArgs puts the site's arguments after our default folder, and before all that must hold.
func (s slurm) sbatchArgs(submission Submission) []string {
	args := append([]string{"--chdir=" + s.Workdir}, submission.Args...)
	for _, typed := range []option{
		{name: "--partition", value: submission.Queue}, {name: "--reservation", value: submission.Reservation}, {name: "--nodelist", value: submission.NodeList},
	} {
		if typed.value != "" {
			args = append(args, typed.name+"="+typed.value)
		}
	}
	minutes := (submission.Walltime + time.Minute - 1) / time.Minute
	return append(args, fmt.Sprint("--nodes=", submission.Nodes), fmt.Sprint("--time=", int(minutes)),
		"--parsable", "--job-name="+submission.Name, "--no-requeue", "--output=/dev/null", "--error=/dev/null")
}

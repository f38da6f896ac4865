package batch

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// sbatchOption is one of sbatch's options, with its value if it has one.
type sbatchOption struct {
	name, value string
	// words is how it was written.
	words []string
}

// is matches the short form, the long form, and the long form cut short, which sbatch also takes.
func (o sbatchOption) is(short, long string) bool {
	const shortestCut = len("--arr")
	isCutShort := len(o.name) >= shortestCut && strings.HasPrefix(long, o.name)
	return o.name == short || o.name == long || isCutShort
}

// mayTakeValue reports whether the next word could be the option's value.
func (o sbatchOption) mayTakeValue() bool { return o.value == "" && !strings.Contains(o.words[0], "=") }

func splitSbatchArgs(args []string) ([]sbatchOption, error) {
	var options []sbatchOption
	for _, arg := range args {
		isOption := strings.HasPrefix(arg, "-") && strings.Trim(arg, "-") != ""
		if isOption {
			option, err := readSbatchOption(arg)
			if err != nil {
				return nil, err
			}
			options = append(options, option)
			continue
		}
		last := len(options) - 1
		if arg == "--" || last < 0 || !options[last].mayTakeValue() {
			return nil, fmt.Errorf("%q is not an option of sbatch; write each as --name=value", arg)
		}
		options[last].value = arg
		options[last].words = append(options[last].words, arg)
	}
	return options, nil
}

// readSbatchOption reads --name, --name=value, -n or -nvalue.
func readSbatchOption(arg string) (sbatchOption, error) {
	name, value, _ := strings.Cut(arg, "=")
	if strings.Contains(name, " ") {
		return sbatchOption{}, fmt.Errorf("%q is two words in one; write it as --name=value, or as two items of the list", arg)
	}
	if !strings.HasPrefix(arg, "--") {
		name = arg[:2]
		value = arg[2:]
	}
	return sbatchOption{name: name, value: value, words: []string{arg}}, nil
}

var reservedSbatchOptions = []struct{ short, long, why string }{
	{short: "-J", long: "--job-name", why: ArgRenamesJob},
	{short: "-o", long: "--output", why: ArgMovesOutput},
	{short: "-e", long: "--error", why: ArgMovesOutput},
	{short: "-W", long: "--wait", why: argWaitsForJob},
	{short: "-a", long: "--array", why: ArgMakesManyJobs},
	{long: "--wrap", why: ArgReplacesScript},
	{long: "--test-only", why: ArgRunsNoJob},
	{long: "--requeue", why: ArgRerunsJob},
	{long: "--deadline", why: "a canary keeps its place in a full queue; use max_wait"},
}

func readSbatchArgs(request Request) (ParsedRequest, error) {
	options, err := splitSbatchArgs(request.Args)
	parsed := withoutArgs(request)
	for _, option := range options {
		for _, reserved := range reservedSbatchOptions {
			if option.is(reserved.short, reserved.long) {
				return ParsedRequest{}, fmt.Errorf("remove %s: %s", option.words[0], reserved.why)
			}
		}
		if optionErr := takeSbatchOption(&parsed, option); optionErr != nil {
			err = optionErr
		}
	}
	if strings.Contains(parsed.Cluster, ",") || parsed.Cluster == "all" {
		err = errors.New("name one cluster with -M; give each its own check")
	}
	return parsed, err
}

// takeSbatchOption moves an option into the field that says the same, or else keeps it among the arguments.
func takeSbatchOption(parsed *ParsedRequest, option sbatchOption) error {
	if option.is("-M", "--clusters") {
		parsed.Cluster = option.value
	}
	if option.is("-w", "--nodelist") || option.is("-F", "--nodefile") || option.is("-x", "--exclude") {
		parsed.NamesNodes = true
	}
	if option.is("", "--segment") {
		parsed.Packing.Segment = leadingNumber(option.value)
	}
	if option.is("", "--switches") {
		parsed.Packing.Switches = leadingNumber(option.value)
	}
	noteSbatchGPUs(parsed, option)
	switch {
	case option.is("-p", "--partition"):
		parsed.Queue = option.value
	case option.is("", "--reservation"):
		parsed.Reservation = option.value
	case option.is("-t", "--time"):
		parsed.Walltime = slurmDuration(option.value)
		if parsed.Walltime <= 0 {
			return walltimeError(option.value)
		}
	case option.is("-N", "--nodes"):
		parsed.Nodes, _ = strconv.Atoi(option.value)
		if parsed.Nodes < 1 {
			return fmt.Errorf("%q is not one number of nodes; use nodes", option.value)
		}
	default:
		parsed.Args = append(parsed.Args, option.words...)
	}
	return nil
}

func noteSbatchGPUs(parsed *ParsedRequest, option sbatchOption) {
	switch {
	case option.name == "--gpus-per-node":
		for _, device := range slurmDevices(kindGPU + ":" + option.value) {
			parsed.GPUsInArgs = &device
		}
	case option.name == "-G", strings.HasPrefix(option.name, "--gpus"):
		parsed.noteGPUs("")
	case option.is("", "--gres"), option.is("", "--tres-per-task"):
		for _, device := range slurmDevices(option.value) {
			if device.Kind == kindGPU && option.is("", "--gres") {
				parsed.GPUsInArgs = &device
			} else if device.IsGPU() {
				parsed.noteGPUs("")
			}
		}
	}
}

// gresWithGPUs adds the GPUs to the site's last --gres, which is the only one that sbatch heeds.
func gresWithGPUs(siteArgs []string, gpus Device) string {
	options, _ := splitSbatchArgs(siteArgs) // the agent has checked them
	var others string
	for _, option := range options {
		if option.is("", "--gres") {
			others = option.value + ","
		}
	}
	if gpus.Model != "" {
		return fmt.Sprintf("--gres=%sgpu:%s:%d", others, gpus.Model, gpus.Count)
	}
	return fmt.Sprintf("--gres=%sgpu:%d", others, gpus.Count)
}

var slurmTime = regexp.MustCompile(`^(?:(\d{1,4})-)?(\d{1,6})(?::(\d\d?))?(?::(\d\d?))?$`)

// slurmDuration reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S, and gives 0 for anything else.
func slurmDuration(text string) time.Duration {
	match := slurmTime.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	group := func(i int, unit time.Duration) time.Duration { return time.Duration(leadingNumber(match[i])) * unit }
	hasDays := match[1] != ""
	hasThreeFields := match[4] != ""
	if !hasDays && !hasThreeFields {
		return group(2, time.Minute) + group(3, time.Second)
	}
	return group(1, 24*time.Hour) + group(2, time.Hour) + group(3, time.Minute) + group(4, time.Second)
}

// placementArgs say where the job runs and who pays. The site's arguments follow our default folder, which they may override.
func (s slurm) placementArgs(submission Submission) []string {
	args := append([]string{"--chdir=" + s.Workdir}, submission.Args...)
	if submission.GPUs.Count > 0 {
		args = append(args, gresWithGPUs(submission.Args, submission.GPUs))
	}
	if submission.Queue != "" {
		args = append(args, "--partition="+submission.Queue)
	}
	if submission.Reservation != "" {
		args = append(args, "--reservation="+submission.Reservation)
	}
	if submission.NodeList != "" {
		args = append(args, "--nodelist="+forOldSlurm(submission.NodeList))
	}
	return args
}

// canaryArgs are those that a canary depends on.
func canaryArgs(submission Submission) []string {
	minutes := int((submission.Walltime + time.Minute - 1) / time.Minute)
	return []string{
		"--nodes=" + strconv.Itoa(submission.Nodes),
		"--time=" + strconv.Itoa(minutes),
		"--job-name=" + submission.Name,
		"--no-requeue",
		"--output=/dev/null",
		"--error=/dev/null",
	}
}

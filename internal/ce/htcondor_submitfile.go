package ce

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
)

// describeForHTCondor writes the job's submit file. Our lines come after the site's, so that they count.
func describeForHTCondor(submission batch.Submission) string {
	// The CE removes a job that it has seen running for longer than maxWallTime, and it may learn of a job's end minutes late.
	const pollingLag = 10 * time.Minute
	minutes := int((submission.Walltime + pollingLag + time.Minute - 1) / time.Minute)
	lines := slices.Concat(submission.Args, []string{
		"universe = vanilla",
		"executable = " + scriptFile,
		"output = " + outputFile,
		"batch_name = " + submission.Name,
		"should_transfer_files = YES",
		"when_to_transfer_output = ON_EXIT",
		`transfer_output_files = ""`,
		"notification = Never",
		"+maxWallTime = " + strconv.Itoa(minutes),
		"periodic_remove = time() - QDate > 7 * 86400", // so the CE removes a job that we never come back for
	})
	var inputs []string
	for _, program := range submission.Programs {
		inputs = append(inputs, program.Name)
	}
	if inputs != nil {
		lines = append(lines, "transfer_input_files = "+strings.Join(inputs, ", "))
	}
	if submission.Queue != "" {
		lines = append(lines, fmt.Sprintf("+queue = %q", submission.Queue))
	}
	lines = append(lines, "queue")
	return strings.Join(lines, "\n") + "\n"
}

// submitLine matches NAME = VALUE on one line, which no backslash continues.
var submitLine = regexp.MustCompile(`^(\+|(?i:MY\.))?(\w+) *= *[^\x00\r\n]*[^\x00\s\\]$`)

// checkSubmitLine knows each setting by its command and by its attribute, since condor_submit takes either.
// It may let macros through, as they are expanded within a value and so cannot add a line.
func checkSubmitLine(arg string) error {
	match := submitLine.FindStringSubmatch(arg)
	if match == nil {
		return fmt.Errorf(`%q is not a line of a submit file; write each as an item of the list, as in "+maxMemory = 500"`, arg)
	}
	var why string
	switch settingName(match[2]) {
	case "executable", "cmd", "shell", "arguments", "arguments2", "args", "universe", "jobuniverse", "input", "stdin", "in",
		"initialdir", "iwd", "jobiwd", "remoteinitialdir", "remoteiwd",
		"transferinputfiles", "transferinput", "transferexecutable", "shouldtransferfiles":
		why = batch.ArgReplacesScript
	case "output", "stdout", "out", "error", "stderr", "err", "log", "userlog",
		"transferoutput", "transferout", "transferoutputfiles", "transferoutputremaps",
		"outputdestination", "outputdirectory", "whentotransferoutput":
		why = batch.ArgMovesOutput
	case "batchname", "jobbatchname", "routedfromjobid", "routedtojobid":
		why = batch.ArgRenamesJob
	case "hold", "noopjob", "isnoopjob", "jobstatus":
		why = batch.ArgRunsNoJob
	case "maxretries", "jobmaxretries", "retryuntil", "successexitcode", "onexitremove", "periodicrelease":
		why = batch.ArgRerunsJob
	case "maxmaterialize", "maxidle", "materializemaxidle":
		why = batch.ArgMakesManyJobs
	case "leaveinqueue", "leavejobinqueue", "periodicremove":
		why = "a canary stays until its output is fetched, and is then removed"
	case "getenv":
		why = "it would send this host's environment to the site; set what the job needs with environment"
	case "queue":
		why = "the check has the key queue for it"
	case "maxwalltime":
		why = "the check has the key walltime for it"
	default:
		return nil
	}
	return fmt.Errorf("remove %q: %s", arg, why)
}

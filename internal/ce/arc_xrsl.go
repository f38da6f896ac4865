package ce

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
)

func describeInXRSL(submission batch.Submission, inputs []inputFile) string {
	var files, queue string
	for _, input := range inputs {
		files += fmt.Sprintf(`("%s" "%d")`, input.name, input.content.Size())
	}
	if submission.Queue != "" {
		queue = `(queue="` + strings.ReplaceAll(submission.Queue, `"`, `""`) + `")`
	}
	// The CE deletes the output unless it is listed, and reads the walltime as seconds.
	return fmt.Sprintf(`&(executable="/bin/sh")(arguments="%s")(inputfiles=%s)(stdout="%s")(join="yes")(outputfiles=("%[3]s" ""))(jobname="%s")(walltime="%d")%s%s`,
		scriptFile, files, outputFile, submission.Name, (submission.Walltime+time.Second-1)/time.Second, queue, strings.Join(submission.Args, ""))
}

const xrslValue = `(?:"[^"]*"|[\w\s.,:/@+=-])`

var xrslRelation = regexp.MustCompile(`^\(\s*(\w+)\s*[<>!]?=(?:` + xrslValue + `|\(` + xrslValue + `*\))+\)$`)

// checkRelation takes one relation, whose values may be listed in one level of brackets.
func checkRelation(arg string) error {
	match := xrslRelation.FindStringSubmatch(arg)
	if match == nil {
		return fmt.Errorf(`%q is not one relation of xRSL; write each as an item of the list, as in '(memory="500")'`, arg)
	}
	var why string
	switch name := strings.ToLower(strings.ReplaceAll(match[1], "_", "")); name {
	case "executable", "executables", "arguments", "inputfiles", "stdin":
		why = batch.ArgReplacesScript
	case "stdout", "stderr", "join", "outputfiles":
		why = batch.ArgMovesOutput
	case "jobname":
		why = batch.ArgRenamesJob
	case "dryrun", "action":
		why = batch.ArgRunsNoJob
	case "count", "countpernode":
		why = "a canary through a compute element takes one slot"
	case "rerun":
		why = batch.ArgRerunsJob
	case "queue", "walltime":
		why = "the check has the key " + name + " for it"
	default:
		return nil
	}
	return fmt.Errorf("remove %s: %s", arg, why)
}

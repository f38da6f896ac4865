package ce

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
)

// describeInXRSL writes the job's description, with the site's relations at its end.
func describeInXRSL(submission batch.Submission, inputs []inputFile) string {
	var files string
	for _, input := range inputs {
		files += fmt.Sprintf(`("%s" "%d")`, input.name, input.content.Size())
	}
	seconds := int((submission.Walltime + time.Second - 1) / time.Second)
	relations := []string{
		`(executable="/bin/sh")`,
		`(arguments="` + scriptFile + `")`,
		`(inputfiles=` + files + `)`,
		`(stdout="` + outputFile + `")`,
		`(join="yes")`,
		`(outputfiles=("` + outputFile + `" ""))`, // the CE deletes the output unless it is listed
		`(jobname="` + submission.Name + `")`,
		`(walltime="` + strconv.Itoa(seconds) + `")`, // the CE reads it as seconds
	}
	if submission.Queue != "" {
		escaped := strings.ReplaceAll(submission.Queue, `"`, `""`)
		relations = append(relations, `(queue="`+escaped+`")`)
	}
	relations = append(relations, submission.Args...)
	return "&" + strings.Join(relations, "")
}

// xrslValue matches a quoted string, or one plain character.
const xrslValue = `(?:"[^"]*"|[\w\s.,:/@+=-])`

var xrslRelation = regexp.MustCompile(`^\(\s*(\w+)\s*[<>!]?=(?:` + xrslValue + `|\(` + xrslValue + `*\))+\)$`)

// checkRelation takes one relation, whose values may be listed in one level of brackets.
func checkRelation(arg string) error {
	match := xrslRelation.FindStringSubmatch(arg)
	if match == nil {
		return fmt.Errorf(`%q is not one relation of xRSL; write each as an item of the list, as in '(memory="500")'`, arg)
	}
	var why string
	name := settingName(match[1])
	switch name {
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

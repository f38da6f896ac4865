package probes

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/agent/journey"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/httpclient"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

const mostSteps = 30

// stepReader reads a journey's steps in their order.
type stepReader struct {
	check *yamlfile.Section
	from  string
	names []string
	// kept are the variables that the steps so far keep. After a step with commands, any other may be set too.
	kept []string
	// commands are those of the steps so far.
	commands []string
	// defined are the functions and arrays of the steps so far.
	defined map[string]definition
}

// definition is where a function or an array was made. Shell is empty if that has ended with its step.
type definition struct{ step, shell string }

func (r *stepReader) readAll() *payload.Journey {
	r.check.Require("steps", "[{name: load, run: module load gcc}]")
	r.kept = []string{journey.TokenVariable, journey.NodesVariable, httpclient.SecretName}
	r.defined = map[string]definition{}
	all := &payload.Journey{}
	for _, section := range r.check.Sections("steps", "run") {
		from := yamlfile.Value(section, "from", yamlfile.OneOf(fromOutside, fromLogin, fromCompute), r.from)
		step := r.readStep(section, false)
		r.followDefinitions(section, step, from)
		switch {
		case from == r.from:
			all.Steps = append(all.Steps, step)
		case from != fromLogin || r.from != fromCompute:
			section.Reject("from", "only a journey from compute may have steps elsewhere, and only from login; set from for the check")
		case len(all.Steps) > 0:
			section.Reject("from", "the steps from login run before the job is submitted; put them first")
		case r.check.Has("via"):
			section.Reject("from", "a job through a compute element has no login node; remove it")
		default:
			all.Build = append(all.Build, step)
		}
	}
	for _, section := range r.check.Sections("cleanup", "run") {
		step := r.readStep(section, true)
		r.followDefinitions(section, step, "")
		all.Cleanup = append(all.Cleanup, step)
	}
	switch {
	case len(r.names) > mostSteps:
		r.check.Reject("steps", "a journey has at most 30 steps; join some, or split it")
	case len(r.names) == len(all.All()) && len(all.Steps) == 0 && r.check.Has("steps"):
		r.check.Reject("steps", "it has no step from "+r.from+", so it could not fail there; add one")
	}
	return all
}

func (r *stepReader) readStep(section *yamlfile.Section, isCleanup bool) journey.Step {
	section.Require("name", "compile")
	step := journey.Step{
		Name:   yamlfile.Value(section, "name", r.parseName, ""),
		Run:    yamlfile.Value(section, "run", r.parseCommands, ""),
		Expect: yamlfile.Value(section, "expect", parseStepPattern, ""),
		Reject: yamlfile.Value(section, "reject", parseStepPattern, ""),
		Keep:   readKeeps(section.Section("keep")),
		Wait:   yamlfile.Value(section, "wait", units.ParseDuration, 0),
		Report: yamlfile.Value(section, "report", parseReportName, ""),
	}
	for _, request := range section.Sections("http", "url") {
		if step.HTTP != nil {
			request.Reject("", "a step makes one request; give each a step of its own")
		}
		step.HTTP = r.readRequest(request)
	}
	switch {
	case section.Has("run") == section.Has("http"):
		section.Reject("", "a step has either run or http; write one of the two")
	case step.Report != "" && (step.HTTP != nil || step.Wait > 0 || isCleanup):
		section.Reject("report", "it is for a step of the journey itself, with run and without wait")
	case step.Report != "" && r.from == fromCompute:
		section.Reject("report", "a suite submits its own jobs; run this journey from login")
	}
	for _, name := range step.Placeholders() {
		if r.commands == nil && !slices.Contains(r.kept, name) {
			section.Reject("", "no earlier step keeps "+name+"; "+yamlfile.Suggest(name, r.kept))
		}
	}
	if slices.Contains(httpclient.NamesIn(step.Expect, step.Reject), httpclient.SecretName) {
		section.Reject("", "${secret} is only for the headers and send of a request")
	}
	section.Finish()
	r.names = append(r.names, step.Name)
	if step.Run != "" {
		r.commands = append(r.commands, step.Run)
	}
	for _, keep := range step.Keep {
		r.kept = append(r.kept, keep.Name)
	}
	return step
}

// followDefinitions refuses a step that needs another shell's function or array. A loop over a missing array would pass.
func (r *stepReader) followDefinitions(section *yamlfile.Section, step journey.Step, shell string) {
	names := journey.NamesIn(step.Run)
	for _, name := range names.Used {
		if made, isKnown := r.defined[name]; isKnown && (made.shell == "" || made.shell != shell) {
			problem := name + " is a function or an array of the step " + made.step + ", which may have another shell"
			section.Reject("run", problem+"; define it here too")
			break
		}
	}
	if step.Wait > 0 {
		shell = ""
	}
	for _, name := range names.Unexported {
		if shell != "" || r.defined[name].shell == "" {
			r.defined[name] = definition{step: step.Name, shell: shell}
		}
	}
}

func (r *stepReader) readRequest(section *yamlfile.Section) *httpclient.Request {
	request := readRequest(section)
	if section.Has("body") {
		yamlfile.List(section, "body", yamlfile.Text) // so that it is not reported as an unknown key too
		section.Reject("body", "write send for what is sent, or the step's expect for what must come back")
	}
	if r.from == fromOutside {
		checkRequestFiles(section, request)
	} else {
		for _, key := range []string{"ca", "token_file", "password_file", "secret_file"} {
			yamlfile.Value(section, key, parseRemoteFile, "")
		}
		if section.Has("renew") {
			section.Reject("renew", "it runs on the prober, so it is only for a journey from outside")
		}
	}
	section.Finish()
	return &request
}

func (r *stepReader) parseCommands(text string) (string, error) {
	_, err := journey.Harden(text, r.commands...)
	return text, err
}

func parseRemoteFile(text string) (string, error) {
	if !filepath.IsAbs(text) || strings.Contains(text, "${") {
		return "", errors.New("this file is read on the cluster, where the step runs; write out its whole path there")
	}
	return text, nil
}

var stepName = regexp.MustCompile(`^[A-Za-z][\w-]{0,39}$`)

// parseName refuses the phases to which a check from that place gives a meaning of its own.
func (r *stepReader) parseName(name string) (string, error) {
	ofJobs := []string{results.PhaseSubmit, results.PhaseQueue, results.PhaseHandoff, results.PhaseOutput, health.PhaseShare}
	isTaken := name == journey.PhaseShell || name == health.WholeTime || name == results.PhaseSubmit ||
		(r.from != fromOutside && remote.IsLoginPhase(name)) || (r.from == fromCompute && slices.Contains(ofJobs, name))
	switch {
	case !stepName.MatchString(name):
		return "", errors.New("write a step's name with at most 40 letters, digits, _ and -, as in start-server")
	case slices.Contains(r.names, name):
		return "", errors.New("another step has that name; give each its own")
	case isTaken:
		return "", errors.New("hpcanary has a phase of that name itself; choose another, such as " + name + "-step")
	}
	return name, nil
}

func compileWithoutValues(pattern string) (*regexp.Regexp, error) {
	return journey.Compile(pattern, func(string) string { return "value" })
}

func parseStepPattern(text string) (string, error) {
	_, err := parsePattern(httpclient.Lookup(func(string) string { return "value" }).Fill(text, regexp.QuoteMeta))
	return text, err
}

func readKeeps(section *yamlfile.Section) (keeps []journey.Keep) {
	parse := func(text string) (string, error) {
		pattern, err := compileWithoutValues(text)
		if err == nil && pattern.NumSubexp() != 1 {
			err = errors.New("it needs one pair of parentheses, around the value; write any others as (?:...)")
		}
		return text, err
	}
	for _, name := range slices.Sorted(slices.Values(section.Keys())) {
		if !journey.VariableName.MatchString(name) || name == httpclient.SecretName || strings.HasPrefix(name, "HPCANARY_") {
			section.Reject(name, "name it as a shell's variable, other than secret and those of hpcanary")
		}
		keeps = append(keeps, journey.Keep{Name: name, Pattern: yamlfile.Value(section, name, parse, "")})
	}
	return keeps
}

func parseReportName(name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", errors.New("name a file in the journey's own folder, as in report.json, so that no old report is ever read")
	}
	return name, nil
}

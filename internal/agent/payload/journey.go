package payload

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/agent/journey"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Journey is a list of a site's steps.
type Journey struct {
	// Build are the steps of a job's journey that run on the login node, before the submit.
	Build   []journey.Step `json:"build,omitempty"`
	Steps   []journey.Step `json:"steps,omitempty"`
	Cleanup []journey.Step `json:"cleanup,omitempty"`
	// OnProber means that it runs on the prober, whose faults are not the cluster's.
	OnProber bool `json:"-"`
}

// All lists its steps in their order.
func (j *Journey) All() []journey.Step { return slices.Concat(j.Build, j.Steps, j.Cleanup) }

// CanShareAJob reports whether many nodes can each run it in one job, as in a sweep. They would share the launcher, and whatever
// the steps on the login node have made: the first to clean up would take that from the rest, and all would have its token.
func (j *Journey) CanShareAJob() bool {
	launches := func(step journey.Step) bool { return launcher.MatchString(step.Run) }
	usesToken := func(step journey.Step) bool {
		return strings.Contains(step.Run, journey.TokenVariable) || slices.Contains(step.Placeholders(), journey.TokenVariable)
	}
	isShared := len(j.Build) > 0 && (len(j.Cleanup) > 0 || slices.ContainsFunc(j.Build, usesToken))
	return !isShared && !slices.ContainsFunc(j.Steps, launches)
}

func (j *Journey) Validate(where Where) error {
	isWrong := func(step journey.Step) bool {
		isBadName := func(keep journey.Keep) bool { return !journey.VariableName.MatchString(keep.Name) }
		leavesFolder := step.Report != "" && !filepath.IsLocal(step.Report)
		return (step.Run == "") == (step.HTTP == nil) || leavesFolder || slices.ContainsFunc(step.Keep, isBadName) ||
			(step.HTTP != nil && step.HTTP.Renewal != nil)
	}
	if len(j.Steps) == 0 || (len(j.Build) > 0 && !where.InJob()) || slices.ContainsFunc(j.All(), isWrong) {
		return errors.New("a journey needs steps, each with commands or a request")
	}
	return nil
}

// Admit takes a journey only as a whole. Its steps share a shell, so another order or another pattern could make them do other things.
func (j *Journey) Admit(grants *Grants, where Where) error {
	if slices.ContainsFunc(grants.Journeys, j.isListedAs(where)) {
		return nil
	}
	const format = "the policy refuses the journey that begins with the step %q, as it now is; write the access kit again"
	return fmt.Errorf(format, j.All()[0].Name)
}

func (j *Journey) Grant(grants *Grants, where Where) {
	if !slices.ContainsFunc(grants.Journeys, j.isListedAs(where)) {
		grants.Journeys = append(grants.Journeys, j.lines(where))
	}
}

func (j *Journey) isListedAs(where Where) func([]string) bool {
	lines := j.lines(where)
	return func(listed []string) bool { return slices.Equal(listed, lines) }
}

// lines is how a policy lists it: each step as JSON, after the place where it runs.
func (j *Journey) lines(where Where) (lines []string) {
	place := "login"
	if where.InJob() {
		place = "job"
	}
	add := func(label string, steps []journey.Step) {
		for _, step := range steps {
			var text bytes.Buffer
			encoder := json.NewEncoder(&text)
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(step) // it holds only text and numbers
			lines = append(lines, label+" "+strings.TrimSpace(text.String()))
		}
	}
	add("login", j.Build)
	add(place, j.Steps)
	add("cleanup", j.Cleanup)
	return lines
}

func (j *Journey) Longest(limit time.Duration, _ int) time.Duration { return journey.Longest(limit) }

// Run returns the journey's own result, and then those of the tests in its reports.
func (j *Journey) Run(ctx context.Context, node Node) []results.Result {
	var outcome journey.Outcome
	if node.Token == "" {
		outcome = j.runAlone(ctx, node)
	} else {
		outcome = j.runInJob(ctx, node)
	}
	if outcome.Result.Status == results.Pass {
		outcome.Result.Message = plaintext.Plural(len(j.All()), "step") + " passed"
	}
	return append([]results.Result{outcome.Result}, outcome.Tests...)
}

func (j *Journey) leg(node Node, token string) journey.Leg {
	nodes := strconv.Itoa(max(node.Width, 1))
	return journey.Leg{
		Steps:     j.Steps,
		Cleanup:   j.Cleanup,
		Folder:    node.Folder,
		Setup:     node.Setup,
		Variables: []journey.Variable{{Name: journey.TokenVariable, Value: token}, {Name: journey.NodesVariable, Value: nodes}},
		Limit:     node.Limit,
		OnProber:  j.OnProber,
	}
}

// journeyPrefix begins the name of a journey's folder, outside a job.
const journeyPrefix = "journey-"

// runAlone lets one run of a journey at a time be on this host. Two could stop each other's servers, or pile up on a hung mount.
func (j *Journey) runAlone(ctx context.Context, node Node) journey.Outcome {
	waiting, cancel := context.WithTimeout(ctx, journey.Overtime(node.Limit))
	defer cancel()
	lock, isHeld := awaitLock(waiting, strings.Join(j.lines(Where{}), "\n"))
	if isHeld {
		const message = "another run of this journey is still under way on this host, or is stuck"
		return journey.Outcome{Result: fault.Result(fault.Unknown(results.ReasonBusy, "", message))}
	}
	defer lock.Close()
	token := strings.ToLower(rand.Text())
	leg := j.leg(node, token)
	leg.Folder = filepath.Join(node.Folder, fmt.Sprint(journeyPrefix, os.Getuid(), "-", token))
	outcome := leg.Run(ctx, lock)
	if outcome.Result.Status.Up() {
		removeOldJourneys(node.Folder)
	}
	return outcome
}

// removeOldJourneys removes the folders that a crash of the host has left.
func removeOldJourneys(parent string) {
	entries, _ := os.ReadDir(parent) // the next journey tries again
	for _, entry := range entries {
		if !entry.IsDir() || !oldJourney.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 48*time.Hour {
			_ = os.RemoveAll(filepath.Join(parent, entry.Name()))
		}
	}
}

var oldJourney = regexp.MustCompile(fmt.Sprintf(`^%s%d-[a-z2-7]{26}$`, journeyPrefix, os.Getuid()))

// RunBuild takes the steps that come before the submit, in the folder that the job will have. Its limit must leave time to clean up.
func (j *Journey) RunBuild(ctx context.Context, node Node) journey.Outcome {
	leg := j.leg(node, node.Token)
	leg.Steps = j.Build
	leg.HandsOver = true
	outcome := leg.Run(ctx, nil)
	if !outcome.Result.Status.Up() {
		host, _ := os.Hostname()
		outcome.Result.Message = "on " + host + ", " + outcome.Result.Message
	}
	return outcome
}

// CleanUpAfterBuild is for a job that did not get as far as cleaning up, which its folder shows.
func (j *Journey) CleanUpAfterBuild(ctx context.Context, node Node) {
	if _, err := os.Stat(node.Folder); err != nil || node.Built == nil {
		return
	}
	leg := j.leg(node, node.Token)
	leg.Steps = nil
	leg.Variables = node.Built.Variables
	leg.Run(ctx, nil)
}

func (j *Journey) runInJob(ctx context.Context, node Node) journey.Outcome {
	leg := j.leg(node, node.Token)
	leg.InJob = true
	var before results.Measures
	if built := node.Built; built != nil && !built.Result.Status.Up() { // that is no fault of this node
		failure := fault.Unknown(results.ReasonUntested, built.Result.Phase, "not tested, because "+built.Result.Message)
		return journey.Outcome{Result: fault.Result(failure)}
	} else if built != nil {
		leg.Variables = built.Variables
		before = built.Result.Phases
	}
	if node.Nodes > 1 { // each has a folder and a token of its own
		leg.Folder += "." + strconv.Itoa(node.Index)
		variables := results.Entries[string](slices.Clone(leg.Variables))
		variables.Set(journey.TokenVariable, fmt.Sprintf("%s%06d", node.Token, node.Index))
		leg.Variables = variables
		if node.Built != nil {
			leg.CopyOf = node.Folder
		}
	}
	outcome := leg.Run(ctx, nil)
	phases := slices.Clone(before)
	for _, phase := range outcome.Result.Phases {
		earlier, _ := phases.Get(phase.Name)
		phases.Set(phase.Name, units.Measured(earlier+phase.Value))
	}
	outcome.Result.Phases = phases
	return outcome
}

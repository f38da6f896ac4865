package output

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/results"
)

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Time      string      `xml:"time,attr"`
	Timestamp string      `xml:"timestamp,attr,omitempty"`
	Cases     []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
	Out     string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Detail  string `xml:",chardata"`
}

func (c *junitCounts) count(testCase junitCase) {
	c.Tests++
	switch {
	case testCase.Failure != nil:
		c.Failures++
	case testCase.Error != nil:
		c.Errors++
	case testCase.Skipped != nil:
		c.Skipped++
	}
}

func junitCaseOf(result results.Result) junitCase {
	testCase := junitCase{
		Class: "hpcanary." + strings.ReplaceAll(result.Check, ".", "_"), // Jenkins would split the check's name at a dot
		Name:  cmp.Or(result.Target, result.Check),
		Time:  FormatDecimal(result.Seconds),
	}
	description := DescribeFinding(result.Finding)
	problem := &junitProblem{Message: description, Type: string(result.Reason), Detail: description}
	switch {
	case result.Status == results.Pass:
		testCase.Out = result.Message
	case result.Status == results.Warn:
		testCase.Out = "WARN " + description
	case result.Status == results.Fail:
		testCase.Failure = problem
	case result.Reason == results.ReasonBlocked:
		testCase.Skipped = &junitProblem{Message: description}
	default:
		testCase.Error = problem
	}
	return testCase
}

// junitSuiteOf has a case for each target. The verdict is a case too if there is no target, or none explains why it is not up.
func junitSuiteOf(state health.State) junitSuite {
	verdict := state.Verdict
	suite := junitSuite{Name: verdict.Check, Time: FormatDecimal(verdict.Seconds)}
	if !verdict.Start.IsZero() {
		suite.Timestamp = verdict.Start.UTC().Format("2006-01-02T15:04:05")
	}
	shown := state.Targets
	isUnexplained := !verdict.Status.Up() && CountStatus(verdict.Status, state.Targets) == 0
	if len(state.Targets) == 0 || isUnexplained {
		shown = state.Results()
	}
	for _, result := range shown {
		testCase := junitCaseOf(result)
		suite.Cases = append(suite.Cases, testCase)
		suite.count(testCase)
	}
	return suite
}

// WriteJUnit prints a suite for each check, and one for the decision if there is one.
func (p Plugin) WriteJUnit(out io.Writer) error {
	states := p.States
	if p.Decision != nil {
		decision := results.Result{Check: decisionName, Finding: *p.Decision}
		states = append(slices.Clone(states), health.State{Verdict: decision})
	}
	all := junitSuites{Name: "hpcanary"}
	for _, state := range states {
		suite := junitSuiteOf(state)
		all.Suites = append(all.Suites, suite)
		for _, testCase := range suite.Cases {
			all.count(testCase)
		}
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, text)
	return err
}

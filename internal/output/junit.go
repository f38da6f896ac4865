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

func (c *junitCounts) count(one junitCase) {
	c.Tests++
	switch {
	case one.Failure != nil:
		c.Failures++
	case one.Error != nil:
		c.Errors++
	case one.Skipped != nil:
		c.Skipped++
	}
}

// caseOf keeps dots out of the class, where Jenkins would split it.
func caseOf(result results.Result) junitCase {
	one := junitCase{Class: "hpcanary." + strings.ReplaceAll(result.Check, ".", "_"), Name: cmp.Or(result.Target, result.Check), Time: Decimal(result.Seconds)}
	switch problem := (&junitProblem{Describe(result.Finding), string(result.Reason), Describe(result.Finding)}); {
	case result.Status == results.Pass:
		one.Out = result.Message
	case result.Status == results.Warn:
		one.Out = "WARN " + problem.Message
	case result.Status == results.Fail:
		one.Failure = problem
	case result.Reason == results.ReasonBlocked:
		one.Skipped = &junitProblem{Message: problem.Message}
	default:
		one.Error = problem
	}
	return one
}

// WriteJUnit prints a suite for each check and a case for each target. A verdict that no target explains is a case too.
func (p Plugin) WriteJUnit(out io.Writer) error {
	all := junitSuites{Name: "hpcanary"}
	states := p.States
	if p.Decision != nil {
		states = append(slices.Clone(states), health.State{Verdict: results.Result{Check: "go or no-go", Finding: *p.Decision}})
	}
	for _, state := range states {
		verdict := state.Verdict
		cases := state.Targets
		if len(cases) == 0 || (!verdict.Status.Up() && CountStatus(verdict.Status, cases) == 0) {
			cases = state.Results()
		}
		suite := junitSuite{Name: verdict.Check, Time: Decimal(verdict.Seconds)}
		if !verdict.Start.IsZero() {
			suite.Timestamp = verdict.Start.UTC().Format("2006-01-02T15:04:05")
		}
		for _, result := range cases {
			one := caseOf(result)
			suite.Cases = append(suite.Cases, one)
			suite.count(one)
			all.count(one)
		}
		all.Suites = append(all.Suites, suite)
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, text)
	}
	return err
}

package journey

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const mostTests = 5000

func (w *walker) reportPath(step Step) string { return filepath.Join(w.Folder, step.Report) }

// readReport takes the tests from a step's report. ended is the fault of the step's commands, which tests that failed explain.
func (w *walker) readReport(step Step, ended error) error {
	tests, err := readTests(w.reportPath(step))
	hasFailed := slices.ContainsFunc(tests, func(test results.Result) bool { return test.Status == results.Fail })
	switch {
	case ended != nil && !hasFailed:
		return ended
	case err != nil:
		return fault.Fail(results.ReasonMismatch, "", "its report "+step.Report+" cannot be read: "+err.Error())
	case len(tests) == 0:
		return fault.Unknown(results.ReasonUntested, "", "its report has no test that ran")
	case len(w.tests)+len(tests) > mostTests:
		return fault.Unknown(results.ReasonAgent, "", fmt.Sprintf("there are more than %d tests; split the suite", mostTests))
	}
	for i, test := range tests {
		tests[i].Message = plaintext.Line(w.web.Redact(test.Message), 400)
		if test.Status != results.Pass {
			tests[i].Phase = step.Name
		}
	}
	w.tests = append(w.tests, tests...)
	return nil
}

// readTests reads ReFrame's JSON if the name ends in .json, and JUnit's XML if not. It leaves out the tests that were skipped.
func readTests(path string) ([]results.Result, error) {
	const longestReport = 256 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, longestReport))
	if err != nil {
		return nil, err
	}
	if filepath.Ext(path) == ".json" {
		return parseReFrame(text)
	}
	return parseJUnit(text)
}

// testList has one result for each name.
type testList struct {
	tests []results.Result
	at    map[string]int
}

// add lets the worse of two results stand, so a test that passes only when it is tried again has failed.
func (l *testList) add(name string, finding results.Finding, seconds float64) {
	test := results.Result{Target: cmp.Or(plaintext.Line(name, 200), "unnamed"), Finding: finding, Seconds: units.Measured(max(seconds, 0))}
	at, isKnown := l.at[test.Target]
	switch {
	case !isKnown:
		l.at[test.Target] = len(l.tests)
		l.tests = append(l.tests, test)
	case test.Status.WorseThan(l.tests[at].Status):
		l.tests[at] = test
	}
}

func failedTest(why string) results.Finding {
	return fault.Fail(results.ReasonMismatch, "", why).Finding
}

// reframeReport has a run for the first try, and one for each retry or repetition.
type reframeReport struct {
	Runs []struct {
		Cases []struct {
			Name      string  `json:"name"`
			System    string  `json:"system"`
			Partition string  `json:"partition"`
			Environ   string  `json:"environ"`
			Result    string  `json:"result"`
			Phase     string  `json:"fail_phase"`
			Reason    string  `json:"fail_reason"`
			Seconds   float64 `json:"time_total"`
		} `json:"testcases"`
	} `json:"runs"`
}

func parseReFrame(text []byte) ([]results.Result, error) {
	var report reframeReport
	// Python writes a limit that is not set as Infinity, which JSON does not have.
	if err := json.Unmarshal(notANumber.ReplaceAll(text, []byte("${1}null")), &report); err != nil {
		return nil, err
	}
	list := testList{at: map[string]int{}}
	for _, run := range report.Runs {
		for _, test := range run.Cases {
			name := fmt.Sprintf("%s @%s:%s+%s", test.Name, test.System, test.Partition, test.Environ)
			switch test.Result {
			case "skip", "skipped":
			case "pass", "success", "xfail":
				list.add(name, fault.Pass(""), test.Seconds)
			case "fail", "failure", "xpass":
				list.add(name, failedTest(test.Phase+": "+cmp.Or(test.Reason, test.Result)), test.Seconds)
			default:
				list.add(name, fault.Unknown(results.ReasonUntested, "", "ReFrame gave it as "+test.Result).Finding, test.Seconds)
			}
		}
	}
	return list.tests, nil
}

var notANumber = regexp.MustCompile(`([:,\[]\s*)(?:-?Infinity|NaN)\b`)

type junitCase struct {
	Name string `xml:"name,attr"`
	Time string `xml:"time,attr"`
	// Status is CTest's and GoogleTest's.
	Status string      `xml:"status,attr"`
	Parts  []junitPart `xml:",any"`
}

// junitFailures has Surefire's names for a try that failed, too.
var junitFailures = []string{"failure", "error", "flakyFailure", "flakyError", "rerunFailure", "rerunError"}

type junitPart struct {
	XMLName xml.Name
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (p junitPart) isFailure() bool { return slices.Contains(junitFailures, p.XMLName.Local) }

func (p junitPart) finding() results.Finding {
	return failedTest(cmp.Or(strings.TrimSpace(p.Text), p.Message, "it failed, and the report does not say why"))
}

// parseJUnit takes each testcase, however deep its suite lies. A failure outside any is given under its suite's name.
func parseJUnit(text []byte) ([]results.Result, error) {
	list := testList{at: map[string]int{}}
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(plaintext.Decode(text), []byte("\uFFFD"))))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil } // ReFrame declares "utf8"
	suite := ""
	for {
		token, err := decoder.Token()
		start, _ := token.(xml.StartElement)
		switch name := start.Name.Local; {
		case errors.Is(err, io.EOF):
			return list.tests, nil
		case name == "testsuite":
			if at := slices.IndexFunc(start.Attr, func(attr xml.Attr) bool { return attr.Name.Local == "name" }); at >= 0 {
				suite = start.Attr[at].Value
			}
		case name == "testcase":
			var test junitCase
			err = decoder.DecodeElement(&test, &start)
			list.addCase(test)
		case slices.Contains(junitFailures, name):
			var failure junitPart
			err = decoder.DecodeElement(&failure, &start)
			list.add(suite, failure.finding(), 0)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (l *testList) addCase(test junitCase) {
	seconds, _ := units.Parse(test.Time, units.Count) // a test need not be timed
	at := slices.IndexFunc(test.Parts, junitPart.isFailure)
	isSkipped := slices.ContainsFunc(test.Parts, func(part junitPart) bool { return part.XMLName.Local == "skipped" })
	switch {
	case at >= 0:
		l.add(test.Name, test.Parts[at].finding(), seconds)
	case slices.Contains([]string{"fail", "failed", "error"}, test.Status):
		l.add(test.Name, junitPart{}.finding(), seconds)
	case !isSkipped && !slices.Contains([]string{"disabled", "notrun", "skipped"}, test.Status):
		l.add(test.Name, fault.Pass(""), seconds)
	}
}

package harness

import (
	"encoding/xml"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

const checkmkMetric = `hpcanary_\w+=-?[\d.]+(;;;0;\d+)?`

// checkmkLine matches a local check: its state, name, metrics and text.
var checkmkLine = regexp.MustCompile(`^([0-3]) "([^"]+)" (-|` + checkmkMetric + `(\|` + checkmkMetric + `)*) [^ |<>][^|<>]*\n$`)

// CheckmkServices requires each line to be a Checkmk local check, and returns their states by name.
func CheckmkServices(t testing.TB, text string) map[string]string {
	t.Helper()
	states := map[string]string{}
	for line := range strings.Lines(text) {
		match := checkmkLine.FindStringSubmatch(line)
		// HostileBanner holds a state marker and an escaped line break, which Checkmk would obey.
		hasMarkup := strings.Contains(line, "(!") || strings.Contains(line, `a\nb`)
		if match == nil || hasMarkup {
			t.Fatalf("not a local check: %q", line)
		}
		states[match[2]] = match[1]
	}
	return states
}

// nagiosStates are in the order of their exit codes.
var nagiosStates = []string{"OK", "WARNING", "CRITICAL", "UNKNOWN"}

// ExpectNagios requires the output of a Nagios plugin, with this exit code and these words.
func ExpectNagios(t testing.TB, got Output, code int, words ...string) {
	t.Helper()
	const performanceData = `\|( [\w-]{1,19}=(U|-?[\d.]+(s|B|B/s)?(;;;0;\d+)?))+`
	format := regexp.MustCompile(`^HPCANARY ` + nagiosStates[code] + `: [^|]+(` + performanceData + `)?$`)
	headline, _, _ := strings.Cut(got.Stdout, "\n")
	isHeadlineValid := format.MatchString(headline) && len(headline) <= 1023
	hasStrayCharacters := strings.Count(got.Stdout, "|") > 1 || strings.ContainsAny(got.Stdout, "\x1b\r\\")
	if got.Code != code || !isHeadlineValid || hasStrayCharacters {
		t.Fatalf("want a plugin's output with exit %d, got %s", code, got)
	}
	Contains(t, got.Stdout, words...)
}

// JUnitCases reads a JUnit report, and returns each test case as "CLASS NAME OUTCOME: TEXT".
func JUnitCases(t testing.TB, text string) (cases []string) {
	t.Helper()
	var document struct {
		Tests int `xml:"tests,attr"`
		Cases []struct {
			Class    string `xml:"classname,attr"`
			Name     string `xml:"name,attr"`
			Outcomes []struct {
				XMLName xml.Name
				Text    string `xml:",chardata"`
			} `xml:",any"`
		} `xml:"testsuite>testcase"`
	}
	err := xml.Unmarshal([]byte(text), &document)
	if err != nil || document.Tests != len(document.Cases) {
		t.Fatalf("%v in %s", err, text)
	}
	for _, testCase := range document.Cases {
		if len(testCase.Outcomes) != 1 {
			t.Fatalf("want one outcome in %+v", testCase)
		}
		outcome := testCase.Outcomes[0]
		cases = append(cases, fmt.Sprintf("%s %s %s: %s", testCase.Class, testCase.Name, outcome.XMLName.Local, outcome.Text))
	}
	return cases
}

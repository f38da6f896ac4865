package harness

import (
	"encoding/xml"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// CheckmkServices holds each line to the format of a local check, and gives the states by name.
func CheckmkServices(t testing.TB, text string) map[string]string {
	t.Helper()
	const metric = `hpcanary_\w+=-?[\d.]+(;;;0;\d+)?`
	line := regexp.MustCompile(`^([0-3]) "([^"]+)" (-|` + metric + `(\|` + metric + `)*) [^ |<>][^|<>]*\n$`)
	states := map[string]string{}
	for one := range strings.Lines(text) {
		match := line.FindStringSubmatch(one)
		if match == nil || strings.Contains(one, "(!") || strings.Contains(one, `a\nb`) {
			t.Fatalf("not a local check: %q", one)
		}
		states[match[2]] = match[1]
	}
	return states
}

// ExpectNagios holds a plugin's output to its format.
func ExpectNagios(t testing.TB, got Output, code int, words ...string) {
	t.Helper()
	first, _, _ := strings.Cut(got.Stdout, "\n")
	format := `^HPCANARY ` + []string{"OK", "WARNING", "CRITICAL", "UNKNOWN"}[code] + `: [^|]+(\|( [\w-]{1,19}=-?[\d.]+[sB]?(;;;0;\d+)?)+)?$`
	if got.Code != code || !regexp.MustCompile(format).MatchString(first) || strings.Count(got.Stdout, "|") > 1 || len(first) > 1023 || strings.ContainsAny(got.Stdout, "\x1b\r\\") {
		t.Fatalf("want a plugin's output with exit %d, got %s", code, got)
	}
	Contains(t, got.Stdout, words...)
}

// JUnitCases gives each as "class name outcome: text".
func JUnitCases(t testing.TB, text string) (cases []string) {
	t.Helper()
	var document struct {
		Tests int `xml:"tests,attr"`
		Cases []struct {
			Class    string `xml:"classname,attr"`
			Name     string `xml:"name,attr"`
			Children []struct {
				XMLName xml.Name
				Text    string `xml:",chardata"`
			} `xml:",any"`
		} `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal([]byte(text), &document); err != nil || document.Tests != len(document.Cases) {
		t.Fatalf("%v in %s", err, text)
	}
	for _, one := range document.Cases {
		if len(one.Children) != 1 {
			t.Fatalf("want one outcome in %+v", one)
		}
		cases = append(cases, fmt.Sprintf("%s %s %s: %s", one.Class, one.Name, one.Children[0].XMLName.Local, one.Children[0].Text))
	}
	return cases
}

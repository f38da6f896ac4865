package output

import (
	"bytes"
	"encoding/xml"
	"errors"
	"regexp"
	"strings"
	"testing"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// FuzzWhatAClusterSaysStaysText checks that no message, target or value's name can break a plugin's format.
func FuzzWhatAClusterSaysStaysText(f *testing.F) {
	const number = `=-?[\d.]+`
	const text = `[^|<>\n\\]+`
	const perfdata = ` \|( [\w-]{1,19}(=U|` + number + `[sB]?(;;;0;\d+)?))+`
	nagios := regexp.MustCompile(`^HPCANARY CRITICAL: ` + text + `(` + perfdata + `)?\n(` + text + `\n)*$`)
	checkmk := regexp.MustCompile(`^2 "hpcanary c" (hpcanary_\w+` + number + `(;;;0;\d+)?\|?)+ [^ <>\n][^<>\n]*\n$`)
	f.Add("a|b\\n\n<<<local>>> (!!) ]]>\x00", "n1", "read rate", 1e-9)
	f.Fuzz(func(t *testing.T, message, target, name string, value float64) {
		verdict := health.Clean(results.Result{
			Check:   "c",
			Finding: results.Finding{Status: results.Fail, Reason: results.ReasonLimit, Phase: name, Message: message},
			Values:  results.Measures{{Name: name, Value: value}},
		})
		ofTarget := verdict
		ofTarget.Target = target
		state := health.State{Verdict: verdict, Targets: []results.Result{health.Clean(ofTarget)}}
		plugin := Plugin{States: []health.State{state}}
		var forNagios, forCheckmk, forJUnit bytes.Buffer
		err := errors.Join(plugin.WriteNagios(&forNagios), plugin.WriteCheckmk(&forCheckmk), plugin.WriteJUnit(&forJUnit))
		if err != nil {
			t.Fatal(err)
		}
		firstLineLength := bytes.IndexByte(forNagios.Bytes(), '\n')
		if !nagios.Match(forNagios.Bytes()) || firstLineLength > 1023 {
			t.Errorf("Nagios would misread\n%s", &forNagios)
		}
		if !checkmk.Match(forCheckmk.Bytes()) || strings.Contains(forCheckmk.String(), "(!") {
			t.Errorf("Checkmk would misread\n%s", &forCheckmk)
		}
		if err := xml.Unmarshal(forJUnit.Bytes(), new(junitSuites)); err != nil {
			t.Errorf("%v, from\n%s", err, &forJUnit)
		}
	})
}

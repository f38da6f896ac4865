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

// FuzzWhatAClusterSaysStaysText holds each plugin's format against any message, target and value's name.
func FuzzWhatAClusterSaysStaysText(f *testing.F) {
	const number = `=-?[\d.]+`
	nagios := regexp.MustCompile(`^HPCANARY CRITICAL: [^|<>\n\\]+( \|( [\w-]{1,19}` + number + `[sB]?(;;;0;\d+)?)+)?\n([^|<>\n\\]+\n)*$`)
	checkmk := regexp.MustCompile(`^2 "hpcanary c" (hpcanary_\w+` + number + `(;;;0;\d+)?\|?)+ [^ <>\n][^<>\n]*\n$`)
	f.Add("a|b\\n\n<<<local>>> (!!) ]]>\x00", "n1", "read rate", 1e-9)
	f.Fuzz(func(t *testing.T, message, target, name string, value float64) {
		verdict := health.Clean(results.Result{
			Check: "c", Finding: results.Finding{Status: results.Fail, Reason: results.ReasonLimit, Phase: name, Message: message}, Values: results.Measures{{Name: name, Value: value}},
		})
		own := verdict
		own.Target = target
		plugin := Plugin{States: []health.State{{Verdict: verdict, Targets: []results.Result{health.Clean(own)}}}}
		var forNagios, forCheckmk, forJUnit bytes.Buffer
		err := errors.Join(plugin.WriteNagios(&forNagios), plugin.WriteCheckmk(&forCheckmk), plugin.WriteJUnit(&forJUnit), xml.Unmarshal(forJUnit.Bytes(), new(junitSuites)))
		if err != nil || !nagios.Match(forNagios.Bytes()) || bytes.IndexByte(forNagios.Bytes(), '\n') > 1023 || !checkmk.Match(forCheckmk.Bytes()) || strings.Contains(forCheckmk.String(), "(!") {
			t.Errorf("%v, from\n%s%s", err, &forNagios, &forCheckmk)
		}
	})
}

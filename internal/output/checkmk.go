package output

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// stateMarkers breaks up what Checkmk would show as the mark of a state.
var stateMarkers = strings.NewReplacer("(!", "( !", "(?)", "( ?)", "(.)", "( .)")

// checkmkService is one line of a local check. Its first text is the summary, and must not be empty.
func checkmkService(status results.Status, name string, metrics []metric, texts ...string) string {
	var values, safeTexts []string
	for _, one := range metrics {
		values = append(values, "hpcanary_"+one.name+"="+FormatDecimal(one.value)+one.bounds())
	}
	for _, text := range texts {
		safeTexts = append(safeTexts, stateMarkers.Replace(pluginText(text, 1000)))
	}
	service := strings.TrimSpace("hpcanary " + name)
	perfdata := cmp.Or(strings.Join(values, "|"), "-")
	return fmt.Sprintf("%d \"%s\" %s %s\n", PluginCode(status), service, perfdata, strings.Join(safeTexts, `\n`))
}

func (p Plugin) checkmkServices() (lines string) {
	for _, state := range p.States {
		texts := append([]string{p.summaryOf(state)}, targetLines(state.Targets, 20)...)
		lines += checkmkService(health.Urgency(state.Verdict.Finding), state.Verdict.Check, metricsOf(state), texts...)
	}
	if p.Decision != nil {
		lines += checkmkService(p.Decision.Status, decisionName, nil, p.Decision.Message)
	}
	return lines
}

// WriteCheckmk prints what a script in the local folder of Checkmk's agent must: a line for each check, and no header.
func (p Plugin) WriteCheckmk(out io.Writer) error {
	_, err := io.WriteString(out, p.checkmkServices())
	return err
}

// CheckmkSpool is a spool file, with one more service for the prober itself. The host, if set, is a piggyback host.
func CheckmkSpool(view status.View, host string) []byte {
	plugin := Plugin{States: view.States, Maintenance: view.History.InForce()}
	text := "<<<local:sep(0)>>>\n" + plugin.checkmkServices() + proberService(view)
	if host != "" {
		text = "<<<<" + host + ">>>>\n" + text + "<<<<>>>>\n"
	}
	return []byte(text)
}

func proberService(view status.View) string {
	if troubles := view.ProberTroubles(); len(troubles) > 0 {
		return checkmkService(results.Warn, "", nil, troubles...)
	}
	return checkmkService(results.Pass, "", nil, "running "+plaintext.Plural(len(view.States), "check"))
}

// WriteCheckmkError says why there is no verdict, since Checkmk does not read standard error.
func WriteCheckmkError(out io.Writer, err error) {
	fmt.Fprint(out, checkmkService(results.Unknown, "", nil, err.Error()))
}

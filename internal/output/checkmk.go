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

// forCheckmk also breaks up what Checkmk would turn into a state marker.
var forCheckmk = strings.NewReplacer("(!", "( !", "(?)", "( ?)", "(.)", "( .)")

// service is one line of a local check. Its first text is the summary, and must not be empty.
func service(status results.Status, name string, figures []figure, texts ...string) string {
	var metrics []string
	for _, one := range figures {
		metrics = append(metrics, "hpcanary_"+one.name+"="+Decimal(one.value)+one.bounds())
	}
	for i, text := range texts {
		texts[i] = forCheckmk.Replace(forNagios(text, 1000))
	}
	return fmt.Sprintf("%d \"%s\" %s %s\n", PluginCode(status), strings.TrimSpace("hpcanary "+name), cmp.Or(strings.Join(metrics, "|"), "-"), strings.Join(texts, `\n`))
}

func (p Plugin) services() (text string) {
	for _, state := range p.States {
		texts := append([]string{p.summaryOf(state)}, targetLines(state.Targets, 20)...)
		text += service(health.Urgency(state.Verdict.Finding), state.Verdict.Check, figuresOf(state), texts...)
	}
	if p.Decision != nil {
		text += service(p.Decision.Status, "go or no-go", nil, p.Decision.Message)
	}
	return text
}

// WriteCheckmk prints what a script in the agent's local folder must: a line for each check, and no header.
func (p Plugin) WriteCheckmk(out io.Writer) error {
	_, err := io.WriteString(out, p.services())
	return err
}

// CheckmkSpool is a spool file, with one more service for the prober itself. Host, if set, is a piggyback host.
func CheckmkSpool(view status.View, host string) []byte {
	status := results.Warn
	troubles := view.Troubles()
	if len(troubles) == 0 {
		status = results.Pass
		troubles = []string{"running " + plaintext.Plural(len(view.States), "check")}
	}
	text := "<<<local:sep(0)>>>\n" + Plugin{States: view.States, Maintenance: view.History.InForce()}.services() + service(status, "", nil, troubles...)
	if host != "" {
		text = "<<<<" + host + ">>>>\n" + text + "<<<<>>>>\n"
	}
	return []byte(text)
}

// WriteNagiosError and WriteCheckmkError say why there is no verdict, since neither tool reads standard error.
func WriteNagiosError(out io.Writer, err error) {
	fmt.Fprintln(out, "HPCANARY UNKNOWN:", forNagios(err.Error(), 900))
}

func WriteCheckmkError(out io.Writer, err error) {
	fmt.Fprint(out, service(results.Unknown, "", nil, err.Error()))
}

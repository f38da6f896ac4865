package output

import (
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// NRPE 2 carries 1024 bytes, which the first line fits, and Nagios 3 reads 4096.
const longestHeadline, longestPerfdata, longestOutput = 300, 690, 4000

var nagiosWords = []string{"OK", "WARNING", "CRITICAL", "UNKNOWN"}

// lookalikes stand for what would begin performance data, an escape, a tag on a console's page, or a section of Checkmk's.
var lookalikes = strings.NewReplacer("|", "¦", `\`, "∖", "<", "‹", ">", "›")

func forNagios(text string, bytes int) string {
	text = lookalikes.Replace(plaintext.Line(text, bytes))
	if len(text) > bytes {
		return strings.ToValidUTF8(text[:bytes-len("...")], "") + "..."
	}
	return text
}

// WriteNagios prints a plugin's output.
func (p Plugin) WriteNagios(out io.Writer) error {
	states := slices.SortedStableFunc(slices.Values(p.States), func(a, b health.State) int { return p.rank(b) - p.rank(a) })
	text := "HPCANARY " + nagiosWords[PluginCode(p.Status())] + ": " + forNagios(p.headline(states), longestHeadline) + p.perfdata() + "\n"
	var details []string
	for _, state := range states {
		if len(states) == 1 {
			details = targetLines(state.Targets, 40)
			break
		}
		details = append(details, nagiosWords[PluginCode(health.Urgency(state.Verdict.Finding))]+" "+state.Verdict.Check+": "+p.summaryOf(state))
	}
	for i, detail := range details {
		detail = forNagios(detail, 500)
		if len(text)+len(detail) > longestOutput {
			text += "and " + plaintext.Plural(len(details)-i, "more line") + "\n"
			break
		}
		text += detail + "\n"
	}
	_, err := io.WriteString(out, text)
	return err
}

// rank puts what is merely busy above what passes, so that its text is shown.
func (Plugin) rank(state health.State) int {
	return slices.Index(results.Statuses(), health.Urgency(state.Verdict.Finding)) + slices.Index(results.Statuses(), state.Verdict.Status)
}

func (p Plugin) headline(worstFirst []health.State) string {
	switch worst := worstFirst[0]; {
	case p.Decision != nil:
		return p.Decision.Message
	case len(worstFirst) == 1:
		return worst.Verdict.Check + ": " + p.summaryOf(worst)
	case worst.Verdict.Status == results.Pass:
		return fmt.Sprintf("all %d checks pass", len(worstFirst))
	default:
		return Summary{States: worstFirst}.Tally() + "; " + worst.Verdict.Check + ": " + p.summaryOf(worst)
	}
}

// perfdata has all the figures of one check, or the time that each of several took.
func (p Plugin) perfdata() (text string) {
	for _, state := range p.States {
		for _, one := range figuresOf(state) {
			if len(p.States) > 1 && one.name != health.WholeTime {
				break
			} else if len(p.States) > 1 {
				one.name = ASCIIWord(state.Verdict.Check)
			}
			unit := map[units.Dimension]string{units.Seconds: "s", units.Bytes: "B"}[one.dimension]
			if item := " " + shortLabel(one.name) + "=" + Decimal(one.value) + unit + one.bounds(); len(text)+len(item) <= longestPerfdata {
				text += item
			}
		}
	}
	if text == "" {
		return ""
	}
	return " |" + text
}

// shortLabel keeps labels distinct in the 19 characters that RRD stores.
func shortLabel(name string) string {
	const stored = 19
	if len(name) <= stored {
		return name
	}
	return fmt.Sprintf("%s_%04x", name[:stored-5], crc32.ChecksumIEEE([]byte(name))&0xffff)
}

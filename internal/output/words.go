package output

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// The screens, the pages, the alerts and the plugins share the wordings below, so that all say a thing in the same way.

// FormatExactDuration writes a length of time to the second, or to the millisecond if it is shorter than a minute.
// Unlike units.Format, it never rounds to hours.
func FormatExactDuration(length report.Millis) string {
	if length == 0 {
		return "-"
	}
	if length < 60_000 {
		return length.Seconds() + "s"
	}
	var text string
	seconds := int64(length+500) / 1000
	take := func(unit string, secondsInUnit int64) {
		if count := seconds / secondsInUnit; count > 0 {
			text += fmt.Sprint(count, unit)
			seconds %= secondsInUnit
		}
	}
	take("d", 86400)
	take("h", 3600)
	take("m", 60)
	take("s", 1)
	return text
}

// FormatDecimal writes a number in full, and never with an exponent.
func FormatDecimal(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// JoinNames joins names with commas. Of a long list it gives the first few, and says how many more there are.
func JoinNames(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// DescribeCause gives a finding's reason, and its phase if it has one, as in "timeout, in auth".
func DescribeCause(finding results.Finding) string {
	if finding.Phase == "" {
		return string(finding.Reason)
	}
	return fmt.Sprintf("%s, in %s", finding.Reason, finding.Phase)
}

// DescribeFinding writes a finding on one line.
func DescribeFinding(finding results.Finding) string {
	if finding.Status == results.Pass || finding.Reason == results.ReasonBusy {
		return cmp.Or(finding.Message, string(finding.Status))
	}
	cause := cmp.Or(DescribeCause(finding), string(finding.Status))
	return withDetail(cause, finding.Message)
}

// withDetail joins the two with a colon. It leaves the colon out if there is no detail.
func withDetail(text, detail string) string { return strings.TrimSuffix(text+": "+detail, ": ") }

// OnTargets gives the end of a sentence, such as " on c[1-4]". It is empty if there are no targets.
func OnTargets(targets []string) string {
	if len(targets) == 0 {
		return ""
	}
	return " on " + foldTargets(targets)
}

// foldTargets writes them as a host list, cut to a few lines.
func foldTargets(targets []string) string { return plaintext.Cut(hostlist.Fold(targets), 400) }

// QuestionWords complete the question "Can users ...?".
var QuestionWords = map[health.Question]string{
	health.LogIn:  "Log in",
	health.Submit: "Submit jobs",
	health.Start:  "Start jobs",
	health.Files:  "Use their files",
}

// ReplyWords answer those questions.
var ReplyWords = map[health.Reply]string{
	health.Yes:        "yes",
	health.AfterAWait: "yes, after a wait",
	health.Mostly:     "mostly",
	health.Partly:     "only partly",
	health.No:         "no",
	health.CannotTell: "cannot tell",
	health.Unchecked:  "not checked",
}

// join is strings.Join for a named kind of string.
func join[T ~string](items []T, separator string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return strings.Join(texts, separator)
}

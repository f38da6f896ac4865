package output

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// These are the wordings that screens, pages, letters and plugins share, so that all say a thing alike.

// These are the layouts of a moment, to the minute and to the second.
const (
	MinuteLayout = "2006-01-02 15:04"
	secondLayout = time.DateTime
)

func FormatTime(moment time.Time, zone *time.Location, layout string) string {
	if moment.IsZero() {
		return "-"
	}
	return moment.In(zone).Format(layout)
}

func ListOf(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func CauseWords(finding results.Finding) string {
	if finding.Phase == "" {
		return string(finding.Reason)
	}
	return fmt.Sprintf("%s, in %s", finding.Reason, finding.Phase)
}

// Describe is a finding on one line.
func Describe(finding results.Finding) string {
	if finding.Status == results.Pass || finding.Reason == results.ReasonBusy {
		return cmp.Or(finding.Message, string(finding.Status))
	}
	return strings.TrimSuffix(cmp.Or(CauseWords(finding), string(finding.Status))+": "+finding.Message, ": ")
}

func OnTargets(targets []string) string {
	if len(targets) == 0 {
		return ""
	}
	return " on " + plaintext.Cut(hostlist.Fold(targets), 400)
}

var QuestionWords = map[health.Question]string{health.LogIn: "Log in", health.Submit: "Submit jobs", health.Start: "Start jobs", health.Files: "Use their files"}

var ReplyWords = map[health.Reply]string{
	health.Yes: "yes", health.AfterAWait: "yes, after a wait", health.Mostly: "mostly", health.Partly: "only partly",
	health.No: "no", health.CannotTell: "cannot tell", health.Unchecked: "not checked",
}

// join is strings.Join for a named kind of string.
func join[T ~string](items []T, separator string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return strings.Join(texts, separator)
}

package output

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// These are the wordings that screens, pages, letters and plugins share, so that all say a thing alike.

const toMinute, toSecond, dayAndTime = "2006-01-02 15:04", time.DateTime, "Mon 2 Jan 15:04"

func stamp(moment time.Time, zone *time.Location, layout string) string {
	if moment.IsZero() {
		return "-"
	}
	return moment.In(zone).Format(layout)
}

func capital(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func ago(moment, now time.Time) string {
	if moment.IsZero() {
		return "never"
	}
	return units.FormatWholeSeconds(max(now.Sub(moment), 0)) + " ago"
}

func listOf(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func cause(finding results.Finding) string {
	if finding.Phase == "" {
		return string(finding.Reason)
	}
	return fmt.Sprintf("%s, in %s", finding.Reason, finding.Phase)
}

// describe is a finding on one line.
func describe(finding results.Finding) string {
	if finding.Status == results.Pass || finding.Reason == results.ReasonBusy {
		return cmp.Or(finding.Message, string(finding.Status))
	}
	return strings.TrimSuffix(cmp.Or(cause(finding), string(finding.Status))+": "+finding.Message, ": ")
}

// fact is a few lines under one label.
type fact struct {
	Label string
	Texts []string
}

type facts []fact

// add passes over what is empty.
func (f *facts) add(label string, texts ...string) {
	if texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" }); len(texts) > 0 {
		*f = append(*f, fact{label, texts})
	}
}

func (f facts) print(screen Screen) {
	const column = 12
	for _, one := range f {
		for _, text := range one.Texts {
			if one.Label == "Repeat" { // a command must survive being pasted
				text = strings.ReplaceAll(text, " ", glue)
			}
			screen.labelled(one.Label, column, text)
			one.Label = ""
		}
	}
}

package journey

import (
	"regexp"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/httpclient"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// Compile gives a step's pattern, in which each placeholder stands for its value as plain text.
func Compile(pattern string, values httpclient.Lookup) (*regexp.Regexp, error) {
	literal := func(value string) string { return "(?:" + regexp.QuoteMeta(strings.ToValidUTF8(value, "\uFFFD")) + ")" }
	return regexp.Compile("(?m)" + values.Fill(pattern, literal))
}

// find returns the first match with its groups, or nil.
func (w *walker) find(pattern, text string) (match []string, _ error) {
	compiled, err := Compile(pattern, w.valueOf)
	if err != nil {
		return nil, fault.Unknown(results.ReasonAgent, "", "the pattern "+pattern+" cannot be used with these values")
	}
	return compiled.FindStringSubmatch(text), nil
}

// brought is what a step has printed or fetched. Values are kept from its main part.
type brought struct {
	all, main string
	// what names it in a message, and said ends one.
	what, said string
	// isCut means that there was more.
	isCut bool
}

// judge holds it against the step's patterns. What is not in a part of it may be in the rest.
func (w *walker) judge(step Step, seen brought) error {
	all, main, what, said := seen.all, seen.main, seen.what, seen.said
	reason := results.ReasonMismatch
	if step.HTTP != nil {
		reason = step.HTTP.WrongPage()
	}
	rejected, err := w.find(step.Reject, all)
	if err != nil {
		return err
	}
	if step.Reject != "" && rejected != nil {
		message := what + " has " + plaintext.Quote(w.web.Redact(rejected[0])) + ", which is rejected" + said
		return fault.Fail(reason, "", message)
	}
	expected, err := w.find(step.Expect, all)
	if err != nil {
		return err
	}
	if seen.isCut && (expected == nil || step.Reject != "") {
		return fault.Unknown(results.ReasonAgent, "", what+" is too long to be searched whole; make it shorter than 4MiB")
	}
	if expected == nil {
		return fault.Fail(reason, "", what+" does not match "+step.Expect+said)
	}
	for _, keep := range step.Keep {
		match, err := w.find(keep.Pattern, main)
		if err != nil {
			return err
		}
		if len(match) < 2 || match[1] == "" || strings.ContainsRune(match[1], 0) {
			return fault.Fail(reason, "", what+" has no value for "+keep.Name+said)
		}
		if step.HTTP != nil {
			w.web.HideIfLong(match[1])
		}
		w.variables.Set(keep.Name, match[1])
	}
	return nil
}

package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

func checkMoments(moments ...time.Time) error {
	for _, moment := range moments {
		if !results.AllTime().Holds(moment) {
			return errors.New("a time is missing, or is not from 1971 to 2199")
		}
	}
	return nil
}

func checkNames(names ...string) (err error) {
	for _, name := range names {
		_, bad := yamlfile.Name(name)
		err = cmp.Or(err, bad)
	}
	return err
}

func checkStatus(status results.Status) error {
	if !status.Valid() {
		return fmt.Errorf("%q is not a status; write pass, warn, fail or unknown", status)
	}
	return nil
}

// checkWords is for what is shown as it is.
func checkWords(texts ...string) error {
	if slices.ContainsFunc(texts, func(text string) bool { return text != plaintext.Line(text, len(text)) }) {
		return errors.New("its text holds control characters or stray spaces; remove them")
	}
	return nil
}

func isTime(seconds float64) bool { return seconds >= 0 && seconds < 100*365*86400 }

func checkResult(result results.Result) error {
	switch {
	case !slices.Contains([]results.Origin{results.Scheduled, results.Adhoc, results.Trial}, result.Origin):
		return fmt.Errorf("%q is not an origin; write scheduled, adhoc or trial", result.Origin)
	case result.ValidUntil.Before(result.Start):
		return errors.New("valid_until is before start; correct one of them")
	case !isTime(result.Seconds) || slices.ContainsFunc(result.Phases, func(phase results.Entry[float64]) bool { return !isTime(phase.Value) }):
		return errors.New("seconds, or a phase, is negative or over a century; correct it, or leave it out")
	}
	return cmp.Or(checkNames(result.Check, result.Vantage), checkStatus(result.Status), checkMoments(result.Start, result.ValidUntil))
}

func checkRules(imported Imported) error {
	names := []string{imported.Vantage}
	for _, service := range imported.Services {
		names = append(append(names, service.Name), service.Members...)
	}
	for _, check := range imported.Checks {
		names = append(append(names, check.Name), check.Needs...)
	}
	err := cmp.Or(imported.Validate(), checkNames(names...))
	for _, reason := range imported.ExcusedReasons {
		err = cmp.Or(err, checkWords(string(reason)))
	}
	return err
}

func checkStep(step ClockStep) error {
	if !isTime(math.Abs(step.Seconds)) {
		return errors.New("the step is over a century; correct its seconds")
	}
	return cmp.Or(checkNames(step.Vantage), checkMoments(step.At))
}

func checkWindow(window health.Window) error {
	if window.Length() == 0 {
		return errors.New("a window needs a from, and a to that is later")
	}
	return cmp.Or(checkNames(append([]string{window.ID}, window.Checks...)...),
		checkMoments(window.From, window.To, window.Declared, cmp.Or(window.Ended, window.To)), checkWords(window.By, window.Why))
}

func checkNote(note health.Note) error {
	if !slices.Contains(config.Parties(), note.Responsible) || strings.TrimSpace(note.Why) == "" {
		return errors.New("a note needs a why, and site, vendor or outside as responsible")
	}
	return cmp.Or(checkNames(note.Check, note.Vantage), checkMoments(note.From, note.To, note.Written), checkWords(note.By, note.Why))
}

func checkSummary(pruned Pruned) error {
	const day = 24 * time.Hour
	err := cmp.Or(checkNames(pruned.Check, pruned.Vantage), checkMoments(pruned.First, pruned.Last))
	sound := !pruned.Last.Before(pruned.First) && pruned.First.Truncate(day).Equal(pruned.Last.Truncate(day))
	for _, run := range pruned.Runs {
		nodes := run.Nodes
		err = cmp.Or(err, checkStatus(run.Status), checkMoments(run.From, run.Last, run.Until), checkWords(string(run.Reason), run.Phase, run.Message))
		sound = sound && run.Count > 0 && !run.From.Before(pruned.First.Truncate(time.Millisecond)) && !run.Last.Before(run.From) && !run.Last.After(pruned.Last) &&
			!run.Until.Before(run.Last) && min(nodes.Available, nodes.Unknown) >= 0 && nodes.Available <= nodes.Total-nodes.Unknown && nodes.Total <= health.MostNodes
	}
	for _, job := range pruned.Jobs {
		err = cmp.Or(err, checkStatus(job.Status), checkMoments(job.At))
	}
	for _, hour := range pruned.Hours {
		err = cmp.Or(err, checkMoments(hour.Start))
		sound = sound && hour.Timeouts >= 0
		for _, measure := range hour.Measures {
			sound = sound && checkWords(measure.Name) == nil && isTime(measure.Max) && measure.Lowest >= 0 && measure.Lowest <= health.Buckets-len(measure.Counts) && len(measure.Counts) > 0 && slices.Min(measure.Counts) >= 0
		}
	}
	if err == nil && !sound {
		return errors.New("the summary contradicts itself; export it again")
	}
	return err
}

// CheckTrial is for the record in a bundle, and the moment of its verdict.
func CheckTrial(record Trial, asOf time.Time) error {
	if len(record.Revisions) == 0 {
		return errors.New("it has no revision")
	}
	err := cmp.Or(checkNames(record.Name), checkMoments(record.Created, asOf, cmp.Or(record.Ended, asOf)), checkRules(Imported{Vantage: record.Vantage, Rules: record.Current().Rules}))
	for _, frozen := range record.Current().Checks {
		err = cmp.Or(err, checkNames(frozen.Check))
	}
	return err
}

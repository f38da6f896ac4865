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
	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// An import comes from outside. These checks refuse whatever a report would trip over, or could not safely print.

func checkMoments(moments ...time.Time) error {
	for _, moment := range moments {
		if !results.AllTime().Holds(moment) {
			return errors.New("a time is missing, or is not from 1971 to 2199")
		}
	}
	return nil
}

func checkNames(names ...string) error {
	for _, name := range names {
		if _, err := yamlfile.Name(name); err != nil {
			return err
		}
	}
	return nil
}

func checkStatus(status results.Status) error {
	if !status.Valid() {
		return fmt.Errorf("%q is not a status; write pass, warn, fail or unknown", status)
	}
	return nil
}

// checkPrintable is for text that is shown as it is, without being cleaned first.
func checkPrintable(texts ...string) error {
	for _, text := range texts {
		if text != plaintext.Line(text, len(text)) {
			return errors.New("its text holds control characters or stray spaces; remove them")
		}
	}
	return nil
}

// isDuration reports whether a number of seconds is from zero to a century.
func isDuration(seconds float64) bool { return seconds >= 0 && seconds < 100*365*secondsInDay }

func checkResult(result results.Result) error {
	hasBadPhase := slices.ContainsFunc(result.Phases, func(phase results.Entry[float64]) bool { return !isDuration(phase.Value) })
	switch {
	case !slices.Contains([]results.Origin{results.Scheduled, results.Adhoc, results.Trial}, result.Origin):
		return fmt.Errorf("%q is not an origin; write scheduled, adhoc or trial", result.Origin)
	case result.ValidUntil.Before(result.Start):
		return errors.New("valid_until is before start; correct one of them")
	case !isDuration(result.Seconds) || hasBadPhase:
		return errors.New("seconds, or a phase, is negative or over a century; correct it, or leave it out")
	}
	return cmp.Or(
		checkNames(result.Check, result.Vantage),
		checkStatus(result.Status),
		checkMoments(result.Start, result.ValidUntil),
	)
}

func checkRules(imported ImportedRules) error {
	names := []string{imported.Vantage}
	for _, service := range imported.Services {
		names = append(names, service.Name)
		names = append(names, service.Members...)
	}
	for _, check := range imported.Checks {
		names = append(names, check.Name)
		names = append(names, check.Needs...)
		names = append(names, cmp.Or(check.Cluster, check.Name))
	}
	err := cmp.Or(imported.Validate(), checkNames(names...))
	for _, reason := range imported.ExcusedReasons {
		err = cmp.Or(err, checkPrintable(string(reason)))
	}
	return err
}

func checkStep(step ClockStep) error {
	if !isDuration(math.Abs(step.Seconds)) {
		return errors.New("the step is over a century; correct its seconds")
	}
	return cmp.Or(checkNames(step.Vantage), checkMoments(step.At))
}

func checkWindow(window health.Window) error {
	if window.Length() == 0 {
		return errors.New("a window needs a from, and a to that is later")
	}
	ended := cmp.Or(window.Ended, window.To) // it may be left out
	return cmp.Or(
		checkNames(window.ID),
		checkNames(window.Checks...),
		checkMoments(window.From, window.To, window.Declared, ended),
		checkPrintable(window.By, window.Why),
	)
}

func checkNote(note health.Note) error {
	if !slices.Contains(config.Parties(), note.Responsible) || strings.TrimSpace(note.Why) == "" {
		return errors.New("a note needs a why, and site, vendor or outside as responsible")
	}
	return cmp.Or(
		checkNames(note.Check, note.Vantage),
		checkMoments(note.From, note.To, note.Written),
		checkPrintable(note.By, note.Why),
	)
}

func checkJobNote(note userjobs.Note) error {
	if note.Blame != userjobs.System && note.Blame != userjobs.User {
		return errors.New("blame must be system or user")
	}
	return cmp.Or(checkNames(note.Vantage, note.Cluster), checkMoments(note.End, note.Written), checkPrintable(note.Job, note.Why, note.By))
}

func checkSummary(pruned Pruned) error {
	err := cmp.Or(checkNames(pruned.Check, pruned.Vantage), checkMoments(pruned.First, pruned.Last))
	for _, run := range pruned.Runs {
		err = cmp.Or(err, checkStatus(run.Status), checkMoments(run.From, run.Last, run.Until))
		err = cmp.Or(err, checkPrintable(string(run.Reason), run.Phase, run.Message))
	}
	for _, job := range pruned.Jobs {
		err = cmp.Or(err, checkStatus(job.Status), checkMoments(job.At))
	}
	for _, hour := range pruned.Hours {
		err = cmp.Or(err, checkMoments(hour.Start))
	}
	if err == nil && !isSoundSummary(pruned.Summary) {
		return errors.New("the summary contradicts itself; export it again")
	}
	return err
}

func isSoundSummary(summary health.Summary) bool {
	if summary.Last.Before(summary.First) || dayOf(summary.First) != dayOf(summary.Last) {
		return false
	}
	for _, run := range summary.Runs {
		if !isSoundRun(run, summary) {
			return false
		}
	}
	for _, hour := range summary.Hours {
		if hour.Timeouts < 0 || slices.ContainsFunc(hour.Measures, isUnsoundHistogram) {
			return false
		}
	}
	return true
}

func isSoundRun(run health.Run, summary health.Summary) bool {
	isInSummary := !run.From.Before(summary.First.Truncate(time.Millisecond)) && !run.Last.After(summary.Last)
	isInOrder := !run.Last.Before(run.From) && !run.Until.Before(run.Last)
	nodes := run.Nodes
	nodesAddUp := nodes.Available >= 0 && nodes.Unknown >= 0 && nodes.Available <= nodes.Total-nodes.Unknown
	return run.Count > 0 && isInSummary && isInOrder && nodesAddUp && nodes.Total <= health.MostNodes
}

func isUnsoundHistogram(histogram health.Histogram) bool {
	hasCounts := len(histogram.Counts) > 0 && slices.Min(histogram.Counts) >= 0
	fitsTheBuckets := histogram.Lowest >= 0 && histogram.Lowest <= health.Buckets-len(histogram.Counts)
	return !hasCounts || !fitsTheBuckets || !isDuration(histogram.Max) || checkPrintable(histogram.Name) != nil
}

// CheckTrial checks the record of a trial that came in a bundle, and the moment of its verdict.
func CheckTrial(record Trial, asOf time.Time) error {
	if len(record.Revisions) == 0 {
		return errors.New("it has no revision")
	}
	current := record.Current()
	ended := cmp.Or(record.Ended, asOf) // it may be left out
	err := cmp.Or(
		checkNames(record.Name),
		checkMoments(record.Created, asOf, ended),
		checkRules(ImportedRules{Vantage: record.Vantage, Rules: current.Rules}),
	)
	for _, frozen := range current.Checks {
		err = cmp.Or(err, checkNames(frozen.Check))
	}
	return err
}

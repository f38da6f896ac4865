package ledger

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// LongestReason bounds the text of a drain.
const LongestReason = 300

var plainWord = regexp.MustCompile(`^[\w.+-]{1,64}$`)

// Check refuses a page from a cluster or an import that a report would trip over, or could not safely print.
func (p *Page) Check() error {
	hour := Span{From: p.Hour, To: p.Hour + Hour}
	isOutside := func(span Span) bool { return span != span.Within(hour) }
	isAbsurd := func(seconds int64) bool { return seconds < 0 || seconds > 60*hostlist.MaxHosts }
	switch {
	case p.Hour%Hour != 0 || !results.AllTime().Holds(Time(p.Hour)):
		return errors.New("hour is not the start of an hour, in Unix seconds")
	case p.ReadUntil != 0 && !hour.Holds(p.ReadUntil-1), slices.ContainsFunc(p.Watch.Spans, isOutside):
		return errors.New("read_until, or a span of the watch, is not in the hour")
	case p.SettledUntil > p.ReadUntil:
		return errors.New("settled_until is after read_until")
	case max(len(p.Busy), len(p.UsersBusy)) > 60, slices.ContainsFunc(slices.Concat(p.Busy, p.UsersBusy), isAbsurd):
		return errors.New("busy and users_busy must give the node-seconds of each minute")
	}
	err := errors.Join(checkNodes(p.Nodes), checkNodes(p.Watch.Nodes))
	for _, job := range p.Jobs {
		if jobErr := job.check(p.Read()); jobErr != nil {
			return fmt.Errorf("the job %s: %w", plaintext.Quote(job.ID), jobErr)
		}
	}
	for _, drain := range p.AllDrains() {
		isClean := plainWord.MatchString(drain.State) && drain.Reason == plaintext.Line(drain.Reason, len(drain.Reason))
		if !isClean || drain.From <= 0 || drain.To < drain.From || drain.To > hour.To || checkNodes(drain.Nodes) != nil {
			return errors.New("a drain needs a host list, times up to the hour's end, a state, and a reason on one line")
		}
	}
	return err
}

func (j Job) check(read Span) error {
	const longestRun = 10 * 366 * 24 * Hour
	switch {
	case !plainWord.MatchString(j.ID) || !plainWord.MatchString(j.User):
		return errors.New("its id and its user must be plain words")
	case !slices.Contains(States(), j.State):
		return fmt.Errorf("its state is not one of %v", States())
	case !read.Holds(j.End) || j.Start > j.End || j.End-j.Start > longestRun || j.Submit < 0:
		return errors.New("it must end after its start, in the part of the hour that has been read")
	case j.Width < 1 || j.Width > hostlist.MaxHosts || j.Nodes == "":
		return errors.New("it needs its nodes and its width")
	}
	return errors.Join(checkNodes(j.Nodes), checkNodes(j.FailedNode))
}

func checkNodes(list string) (err error) {
	if list != "" {
		_, err = hostlist.Expand(list)
	}
	return err
}

package health

import (
	"slices"
	"time"

	"hpcanary/results"
)

// Episode is results of one target in a row that did not pass, and for one reason. It holds the first.
type Episode struct {
	results.Result
	Count int
	Last  time.Time
}

// Episodes gathers them from a check's results, oldest first.
type Episodes struct {
	all []*Episode
	// ongoing are those that the next result may extend.
	ongoing map[string]*Episode
}

// Add takes one result.
func (e *Episodes) Add(result results.Result) {
	switch current := e.ongoing[result.Target]; {
	case result.Status == results.Pass:
		delete(e.ongoing, result.Target)
	case current != nil && current.Status == result.Status && current.Reason == result.Reason:
		current.Count = current.Count + 1
		current.Last = result.Start
	default:
		if e.ongoing == nil {
			e.ongoing = map[string]*Episode{}
		}
		e.ongoing[result.Target] = &Episode{Clean(result), 1, result.Start}
		e.all = append(e.all, e.ongoing[result.Target])
	}
}

// List leaves out a verdict that a target's trouble explains, which would only repeat it.
func (e *Episodes) List() []*Episode {
	explained := map[results.Reason]bool{}
	for _, episode := range e.all {
		explained[episode.Reason] = explained[episode.Reason] || !episode.IsVerdict()
	}
	return slices.DeleteFunc(slices.Clone(e.all), func(episode *Episode) bool { return episode.IsVerdict() && explained[episode.Reason] })
}

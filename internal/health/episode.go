package health

import (
	"slices"
	"time"

	"hpcanary/results"
)

// Episode is results of one target in a row that did not pass, all with the same status and reason.
type Episode struct {
	// Result is the first of them, and Last is the start of the last.
	results.Result
	Count int
	Last  time.Time
}

// Episodes gathers the episodes of one check. The zero value is ready for use.
type Episodes struct {
	all []*Episode
	// ongoing holds, by target, the episode that its next result may extend.
	ongoing map[string]*Episode
}

// Add takes one result. Results must come oldest first.
func (e *Episodes) Add(result results.Result) {
	current := e.ongoing[result.Target]
	switch {
	case result.Status == results.Pass:
		delete(e.ongoing, result.Target)
	case current != nil && current.Status == result.Status && current.Reason == result.Reason:
		current.Count++
		current.Last = result.Start
	default:
		if e.ongoing == nil {
			e.ongoing = map[string]*Episode{}
		}
		begun := &Episode{Result: Clean(result), Count: 1, Last: result.Start}
		e.ongoing[result.Target] = begun
		e.all = append(e.all, begun)
	}
}

// List returns the episodes, oldest first. It leaves out those of the verdict that only repeat a target's reason.
func (e *Episodes) List() []*Episode {
	isReasonOfTarget := map[results.Reason]bool{}
	for _, episode := range e.all {
		if !episode.IsVerdict() {
			isReasonOfTarget[episode.Reason] = true
		}
	}
	isRepetition := func(episode *Episode) bool { return episode.IsVerdict() && isReasonOfTarget[episode.Reason] }
	return slices.DeleteFunc(slices.Clone(e.all), isRepetition)
}

package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/lib/ledger"
	"hpcanary/internal/lib/units"
)

// UserJobs are the figures of the users' own jobs. Each counts runs, of which a job that was requeued has several.
type UserJobs struct {
	// Coverage is the share of the period whose records have been read.
	Coverage     health.Ratio           `json:"coverage"`
	Ended        int64                  `json:"ended"`
	ByState      map[ledger.State]int64 `json:"by_state"`
	SystemFailed int64                  `json:"system_failed"`
	SystemLikely int64                  `json:"system_likely"`
	// NodeHoursLost is that of both kinds, and NodeHoursCertain that of SystemFailed.
	NodeHours        float64 `json:"node_hours"`
	NodeHoursLost    float64 `json:"node_hours_lost"`
	NodeHoursCertain float64 `json:"node_hours_lost_certain"`
	// Failures counts each once, however many runs it has cost.
	Failures int `json:"failures"`
	// NodeDays is the time in which a node ran a user's job. Where that is not known, Rate is nil and there are no Widths.
	NodeDays float64  `json:"node_days"`
	Rate     *float64 `json:"failures_per_1000_node_days"`
	// MTBF has 90% bounds. Without a failure there is only the lower, and without a run there is none.
	MTBF        *float64     `json:"mtbf_seconds"`
	MTBFLow     *float64     `json:"mtbf_low_seconds"`
	MTBFHigh    *float64     `json:"mtbf_high_seconds"`
	Utilisation health.Ratio `json:"utilisation"`
	Widths      []DayChance  `json:"lasts_a_day"`
	// Lost are the runs that the system failed, and those that a note has put on their users.
	Lost []JobRun `json:"lost"`

	totals          ledger.Totals
	certainFailures int
}

// DayChance is the chance that the system does not fail a job of so many nodes within a day.
type DayChance struct {
	Nodes int `json:"nodes"`
	// Expected follows from the rate of failures, and AtLeast from its upper bound.
	Expected float64 `json:"expected"`
	AtLeast  float64 `json:"at_least"`
	// Measured is from the runs of more than a quarter of that width, and up to it. It is nil if they add up to less than a day.
	Measured *float64 `json:"measured"`
}

// JobRun is a run as a report lists it.
type JobRun struct {
	Cluster   string         `json:"cluster"`
	Job       string         `json:"job"`
	Start     time.Time      `json:"start"`
	End       time.Time      `json:"end"`
	State     ledger.State   `json:"state"`
	Nodes     string         `json:"nodes"`
	NodeHours float64        `json:"node_hours"`
	Blame     userjobs.Blame `json:"blame"`
	Node      string         `json:"node,omitempty"`
	Evidence  string         `json:"evidence,omitempty"`
	Note      *userjobs.Note `json:"note,omitempty"`
}

func runOf(cluster string, job userjobs.Judged) JobRun {
	return JobRun{
		Cluster: cluster, Job: job.ID, Start: ledger.Time(job.Start), End: ledger.Time(job.End), State: job.State,
		Nodes: job.Nodes, NodeHours: inHours(job.NodeSeconds()),
		Blame: job.Blame, Node: job.Node, Evidence: job.Evidence, Note: job.Note,
	}
}

// inHours keeps enough digits for a second.
func inHours(seconds int64) float64 { return math.Round(float64(seconds)/3600*1e4) / 1e4 }

const secondsInDay = 24 * ledger.Hour

// userJobsOf sums up the clusters of those checks that read records. It is nil if none of the period has been read.
func (h *History) userJobsOf(checks []string) *UserJobs {
	figures := &UserJobs{ByState: map[ledger.State]int64{}, Widths: []DayChance{}, Lost: []JobRun{}}
	var lost []userjobs.Judged
	clusters := h.recordedClusters(checks)
	for _, cluster := range clusters {
		account := h.jobAccounts[cluster]
		figures.totals.Add(account.totals)
		own := account.lost()
		lost = append(lost, own...)
		figures.Failures += userjobs.CountFailures(own)
		figures.certainFailures += userjobs.CountFailures(slices.DeleteFunc(own, isOnlyLikely))
		for _, job := range account.notable {
			figures.Lost = append(figures.Lost, runOf(cluster, job))
		}
	}
	if figures.totals.Seconds == 0 {
		return nil
	}
	whole := int64(len(clusters)) * ledger.SpanOf(h.untilNow(h.period)).Seconds()
	figures.Coverage = health.Ratio{Part: min(figures.totals.Seconds, whole), Whole: whole}
	figures.count(lost)
	if figures.Ended > 0 {
		figures.estimate(lost, float64(figures.totals.Seconds)/float64(len(clusters)))
	}
	return figures
}

func isOnlyLikely(job userjobs.Judged) bool { return job.Blame == userjobs.Likely }

func (u *UserJobs) count(lost []userjobs.Judged) {
	for _, state := range ledger.States() {
		u.ByState[state] = u.totals.Count(state)
	}
	maps.DeleteFunc(u.ByState, func(_ ledger.State, count int64) bool { return count == 0 })
	var all, certain int64
	for _, job := range lost {
		all += job.NodeSeconds()
		if isOnlyLikely(job) {
			u.SystemLikely++
		} else {
			u.SystemFailed++
			certain += job.NodeSeconds()
		}
	}
	u.Ended = u.totals.Count()
	u.NodeHours = inHours(u.totals.NodeSeconds)
	u.NodeHoursLost = inHours(all)
	u.NodeHoursCertain = inHours(certain)
	u.NodeDays = units.Measured(float64(u.totals.UsersBusy) / secondsInDay)
	u.Utilisation = health.Ratio{Part: min(u.totals.Busy, u.totals.Capacity), Whole: u.totals.Capacity}
}

// estimate takes the failures to come at random, over so many seconds.
func (u *UserJobs) estimate(lost []userjobs.Judged, seconds float64) {
	fewest, most := userjobs.MeanBounds(u.Failures)
	u.MTBFLow = new(units.Measured(seconds / most))
	if u.Failures > 0 {
		u.MTBF = new(units.Measured(seconds / float64(u.Failures)))
		u.MTBFHigh = new(units.Measured(seconds / fewest))
	}
	if u.NodeDays == 0 {
		return
	}
	u.Rate = new(units.Measured(1000 * float64(u.Failures) / u.NodeDays))
	lostByClass := map[int]float64{}
	for _, job := range lost {
		lostByClass[ledger.WidthClass(job.Width)]++
	}
	withoutFailure := func(expected float64) float64 { return math.Floor(1e4*math.Exp(-expected)) / 1e4 }
	machine := int(u.totals.Capacity / max(u.totals.Measured, 1))
	for class := 0; class < len(u.totals.JobSeconds) || ledger.WidestIn(class) <= machine; class++ {
		nodes := ledger.WidestIn(class)
		chance := DayChance{
			Nodes:    nodes,
			Expected: withoutFailure(float64(nodes*u.Failures) / u.NodeDays),
			AtLeast:  withoutFailure(float64(nodes) * most / u.NodeDays),
		}
		if class < len(u.totals.JobSeconds) && u.totals.JobSeconds[class] >= secondsInDay {
			chance.Measured = new(withoutFailure(lostByClass[class] * secondsInDay / float64(u.totals.JobSeconds[class])))
		}
		u.Widths = append(u.Widths, chance)
	}
}

// recordedClusters are those whose records one of the checks reads, sorted.
func (s Source) recordedClusters(checks []string) (clusters []string) {
	for _, check := range checks {
		if s.Rules.ReadsRecords(check) {
			clusters = append(clusters, s.Rules.Of(check).Tests.Of)
		}
	}
	slices.Sort(clusters)
	return slices.Compact(clusters)
}

// readingLag is how far the settled records may be behind, in seconds, in a period that is under way.
func (h *History) readingLag(check string) int64 {
	if h.Now.Sub(h.period.To) >= time.Second {
		return 0
	}
	return 3 * (int64(h.Rules.Of(check).Interval) + ledger.Settling)
}

// hasSettled reports whether a verdict may rest on the figures. They may lag by at most a hundredth of the period.
func (h *History) hasSettled(figures *UserJobs, check string) bool {
	if figures == nil {
		return false
	}
	whole := figures.Coverage.Whole
	return whole-figures.totals.SettledSeconds <= min(h.readingLag(check), whole/100)
}

// JobWarnings says of each check that reads records if its figures lack some of the period, or any run.
func (h *History) JobWarnings(checks []string) (warnings []string) {
	for _, check := range checks {
		switch figures := h.userJobsOf([]string{check}); {
		case !h.Rules.ReadsRecords(check):
		case figures == nil:
			warnings = append(warnings, check+" has read no records of this period, so nothing is known of users' jobs")
		case figures.Coverage.Whole-figures.Coverage.Part > h.readingLag(check):
			warnings = append(warnings, check+" has read the records of only "+figures.Coverage.String()+" of this period")
		case figures.Ended == 0:
			warnings = append(warnings, check+" has seen no user's job end in this period")
		}
	}
	return warnings
}

func byJobEnd(a, b userjobs.Judged) int { return cmp.Compare(a.End, b.End) }

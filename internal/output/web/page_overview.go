package web

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

// The overview fetches itself every few seconds, so each of its lists has a limit, and says how many it leaves out.
const (
	mostClusters  = 8
	mostIncidents = 8
	mostWindows   = 8
	// mostCells is for the nodes and links of all clusters together.
	mostCells = 1024
)

type overviewPage struct {
	frame
	Clusters    shortList[clusterAnswers]
	Incidents   shortList[incidentCard]
	Maintenance shortList[windowCard]
	// HasSeveralClusters is of the config, whatever the filter.
	HasSeveralClusters bool

	// Find is the filter. Counts says how the checks that it finds stand, Checks is a part of them, and Pager says which.
	Find, Counts string
	Checks       []checkRow
	Pager        pager
	// Since is the first day of the checks' bars.
	Since string

	Probers  output.Probers
	Machines shortList[machineCard]
	// HasGrids is false if there are too many nodes and links to draw.
	HasGrids bool
	Canaries output.Table
	// Trial is nil unless one is under way.
	Trial *trialCard
	// Troubles are the prober's own, and not the cluster's.
	Troubles []string
	Prober   output.Facts
}

// shortList is the start of a list. More counts the rest.
type shortList[T any] struct {
	Items []T
	More  int
}

func shortListOf[T any](all []T, most int) shortList[T] {
	return shortList[T]{Items: all[:min(len(all), most)], More: max(len(all)-most, 0)}
}

// clusterAnswers say what the users of one cluster can do.
type clusterAnswers struct {
	Cluster string
	Answers []answerTile
	// worst is the finding of its worst answer that some check gives.
	worst results.Finding
}

type answerTile struct {
	badge
	// Check is the one that the answer rests on.
	Question, Check, Detail string
	InMaintenance           bool
}

// windowCard shows a maintenance window.
type windowCard struct {
	InForce           bool
	When, Covers, Why string
}

type trialCard struct {
	Name, Headline, Progress string
	// Done is the share of its time that has gone by.
	Done    float64
	Clauses output.Table
}

// writeOverview takes the trial that is under way, if there is one, or the error that looking for it gave.
func writeOverview(out io.Writer, view status.View, filter checkFilter, running *trial.Verdict, trialErr error) error {
	states := statesMatching(view, filter.find)
	skip := skipWithin(filter.skip, len(states))
	page := overviewPage{
		frame:              frameOf(view, "./", "overview", "Overview"),
		Clusters:           shortListOf(answersOf(view, filter.find), mostClusters),
		Incidents:          shortListOf(incidentCardsOf(view, worstIncidentsFirst(view.Unclosed())), mostIncidents),
		Maintenance:        shortListOf(windowCardsOf(view), mostWindows),
		HasSeveralClusters: len(view.Plan.Config.Clusters) > 1,
		Find:               filter.find,
		Counts:             output.Summary{States: states}.StatusCounts(),
		Checks:             checkRowsOf(view, states[skip:]),
		Since:              view.LastDays(daysShown).From.Format("2 Jan 2006"),
		Machines:           shortListOf(machineCardsOf(view, ""), mostClusters),
		Probers:            output.ProbersOf(view, checksOf(states)),
		Troubles:           view.ProberTroubles(),
		Prober:             proberFacts(view),
	}
	page.Pager = pagerOf(filter.find, skip, len(page.Checks), len(states))
	page.HasGrids = countCells(page.Machines.Items) <= mostCells
	canaries, err := canaryTable(view)
	page.Canaries = canaries
	if err != nil {
		page.Troubles = append(page.Troubles, err.Error())
	}
	if trialErr != nil {
		page.Troubles = append(page.Troubles, "the trial cannot be judged: "+trialErr.Error())
	} else if running != nil {
		page.Trial = trialCardOf(*running, view.IsTrialRunning())
	}
	return render(out, "overview", page)
}

func windowCardsOf(view status.View) (cards []windowCard) {
	windows := view.Upcoming()
	slices.SortStableFunc(windows, func(a, b health.Window) int { return a.From.Compare(b.From) })
	for _, window := range windows {
		cards = append(cards, windowCard{
			InForce: window.Actual().Holds(view.Now),
			When:    describeSpan(window.Actual(), view.Now.Location()),
			Covers:  output.DescribeWindowChecks(window),
			Why:     window.Why,
		})
	}
	return cards
}

// answersOf puts a cluster that the filter names first, and then the worst.
// It relies on Topics, which gives every question for one cluster, and then for the next.
func answersOf(view status.View, find string) (clusters []clusterAnswers) {
	for topics := range slices.Chunk(view.Topics(), len(health.Questions())) {
		cluster := clusterAnswers{Cluster: topics[0].Cluster, worst: results.Finding{Status: results.Pass}}
		for _, topic := range topics {
			cluster.Answers = append(cluster.Answers, answerTileOf(view, topic))
			if topic.Reply != health.Unchecked && worseFirst(topic.Finding, cluster.worst) < 0 {
				cluster.worst = topic.Finding
			}
		}
		clusters = append(clusters, cluster)
	}
	slices.SortStableFunc(clusters, func(a, b clusterAnswers) int {
		switch find {
		case a.Cluster:
			return -1
		case b.Cluster:
			return 1
		}
		return worseFirst(a.worst, b.worst)
	})
	return clusters
}

func answerTileOf(view status.View, topic status.Topic) answerTile {
	tile := answerTile{
		badge:         badge{Class: classOf(topic.Finding), Word: capitalise(output.ReplyWords[topic.Reply])},
		Question:      output.QuestionWords[topic.Question],
		Check:         topic.Check,
		InMaintenance: view.Alarms[topic.Check].Muted,
	}
	switch {
	case topic.Reply == health.Yes && topic.Question != health.Submit:
		tile.Detail = output.StateInBrief(view.State(topic.Check))
	case topic.Reply == health.Unchecked:
		tile.Detail = topic.Message
	default:
		tile.Detail = output.DescribeFinding(topic.Finding)
	}
	tile.Detail = inBrief(tile.Detail)
	return tile
}

func trialCardOf(verdict trial.Verdict, isBeingRun bool) *trialCard {
	card := &trialCard{
		Name:     verdict.Trial.Name,
		Headline: strings.ToLower(output.TrialHeadline(verdict)),
		Progress: output.DescribeProgress(verdict),
		Done:     verdict.Progress,
		Clauses:  output.ClauseTable(verdict),
	}
	if !isBeingRun {
		card.Progress = "nothing is running this trial; " + card.Progress
	}
	return card
}

// canaryTable lists our jobs that are waiting or running.
func canaryTable(view status.View) (output.Table, error) {
	const most = 20
	columns := slices.Concat(output.WordColumns("Check"), output.FigureColumns("Job", "Submitted"), output.WordColumns("State"))
	table := output.Table{Title: "Jobs", Columns: columns}
	jobs, err := view.RunningJobs()
	for _, job := range jobs[:min(len(jobs), most)] {
		state := "submitted"
		finding, isCurrent := view.VerdictOn(job)
		if isCurrent {
			state = output.DescribeFinding(finding)
		} else if !job.Accepted {
			state = "the submit is unconfirmed"
		}
		table.AddRow(job.Check, plaintext.Line(job.ID, 24), ago(job.Submitted, view.Now), fmt.Sprintf("%s (%s)", state, job.Origin))
	}
	if len(jobs) > most {
		table.Caption = "and " + plaintext.Plural(len(jobs)-most, "later job")
	}
	return table, err
}

func proberFacts(view status.View) (facts output.Facts) {
	uptime := units.FormatWholeSeconds(view.Now.Sub(view.Started))
	facts.Add("Running", fmt.Sprintf("%s, on %s, for %s", version.String(), view.Plan.Config.Vantage, uptime))
	facts.Add("Controller", describeControllerLoad(view)...)
	var controls []string
	for _, control := range view.Controls {
		controls = append(controls, control.Target+": "+cmp.Or(string(control.Status), "not yet tried"))
	}
	facts.Add("Controls", controls...)
	facts.Add("Outputs", describeDeliveries(view)...)
	return facts
}

func describeControllerLoad(view status.View) (lines []string) {
	const format = "%s: %.1f calls a minute, %d in all, with submits; queries alone are held to %d a minute"
	for _, cluster := range view.Plan.Config.Clusters {
		if cluster.Batch != "" {
			name := cluster.Name
			lines = append(lines, fmt.Sprintf(format, name, view.CallRates[name], view.ControllerCalls[name], cluster.CallsPerMinute))
		}
	}
	return lines
}

func describeDeliveries(view status.View) (lines []string) {
	for _, delivery := range view.Deliveries {
		last := "before this start, if ever"
		if !delivery.Last.IsZero() {
			last = ago(delivery.Last, view.Now)
		}
		backlog := fmt.Sprintf("%d waiting, %d dropped", delivery.Waiting, delivery.Dropped)
		lines = append(lines, delivery.Name+": last delivered "+last+"; "+backlog)
	}
	if len(view.Plan.Config.Outputs.Receivers) == 0 {
		lines = append(lines, "no alerts are configured")
	}
	return lines
}

package web

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

const barDays = 90

type overview struct {
	frame
	Clusters    []answerRow
	Incidents   []incidentCard
	Maintenance []windowCard
	Checks      []checkRow
	Since       string
	Machines    []machineView
	Canaries    output.Table
	Trial       *trialCard
	Troubles    []string
	Prober      output.Facts
}

type answerRow struct {
	Cluster string
	Answers []answerTile
}

type answerTile struct {
	badge
	Question, Check, Detail string
	Planned                 bool
}

type incidentCard struct {
	badge
	ID, Check, Cause, Message, Began, Lasted, Blocked string
}

type windowCard struct {
	InForce           bool
	When, Checks, Why string
}

type checkRow struct {
	badge
	Name, Detail, Age string
	Planned           bool
	days
}

// days are a topic's bars, with its availability over them.
type days struct {
	strip
	Share, Seen string
}

type trialCard struct {
	Name, Word, Progress string
	Done                 float64
	Clauses              output.Table
}

// WriteOverview takes the trial that is under way, if any, or the error that finding it gave.
func WriteOverview(out io.Writer, view status.View, running *trial.Verdict, trialErr error) error {
	page := overview{frame: frameOf(view, "./", "overview", "Overview"), Since: view.LastDays(barDays).From.Format("2 Jan"), Troubles: view.Troubles(), Prober: proberFacts(view)}
	for topics := range slices.Chunk(view.Topics(), len(health.Questions())) {
		row := answerRow{Cluster: topics[0].Cluster}
		for _, topic := range topics {
			row.Answers = append(row.Answers, tileOf(view, topic))
		}
		page.Clusters = append(page.Clusters, row)
	}
	for _, incident := range view.Unclosed() {
		page.Incidents = append(page.Incidents, cardOf(incident, view.Now))
	}
	for _, window := range view.Upcoming() {
		page.Maintenance = append(page.Maintenance, windowCard{window.Actual().Holds(view.Now), spanOf(window.Actual(), view.Now), output.DescribeWindowChecks(window), window.Why})
	}
	for i, check := range view.Plan.Checks {
		state := view.States[i]
		row := checkRow{badgeOf(state.Verdict.Finding), check.Name, output.StateInBrief(state), ago(state.Verdict.Start, view.Now), view.Alarms[check.Name].Muted, daysOf(view, check.Name, view.Timeline(view.TopicOf(check.Name), view.LastDays(barDays)))}
		if output.NeedsExplanation(state.Verdict) || health.IsOngoing(state.Verdict) {
			row.Detail = output.Describe(state.Verdict.Finding)
		}
		page.Checks = append(page.Checks, row)
	}
	var err error
	page.Canaries, err = canaryTable(view)
	if err != nil {
		page.Troubles = append(page.Troubles, err.Error())
	}
	page.Machines = machinesOf(view, "")
	if trialErr != nil {
		page.Troubles = append(page.Troubles, "the trial cannot be judged: "+trialErr.Error())
	} else if running != nil {
		page.Trial = &trialCard{running.Trial.Name, strings.ToLower(output.TrialHeadline(*running)), output.DescribeProgress(*running), running.Progress, output.ClauseTable(*running)}
		if !view.IsTrialRunning() {
			page.Trial.Progress = "nothing is running this trial; " + page.Trial.Progress
		}
	}
	return render(out, "overview", page)
}

func tileOf(view status.View, topic status.Topic) answerTile {
	tile := answerTile{
		badge: badge{badgeOf(topic.Finding).Class, capitalise(output.ReplyWords[topic.Reply])}, Question: output.QuestionWords[topic.Question],
		Check: topic.Check, Detail: output.Describe(topic.Finding), Planned: view.Alarms[topic.Check].Muted,
	}
	if topic.Reply == health.Yes && topic.Question != health.Submit {
		tile.Detail = output.StateInBrief(view.State(topic.Check))
	} else if topic.Reply == health.Unchecked {
		tile.Detail = topic.Message
	}
	return tile
}

func cardOf(incident health.Incident, now time.Time) incidentCard {
	return incidentCard{
		badge{string(output.IncidentStatus(incident)), string(incident.Standing)}, incident.ID, incident.Check, output.IncidentInBrief(incident), incident.Message,
		output.FormatTime(incident.FirstBad, now.Location(), dayAndTime), output.FormatIncidentDuration(incident, now), output.ListOf(incident.Blocked),
	}
}

func spanOf(period results.Period, now time.Time) string {
	from := period.From.In(now.Location())
	to := period.To.In(now.Location())
	layout := dayAndTime + " MST"
	if from.Format(time.DateOnly) == to.Format(time.DateOnly) {
		layout = "15:04 MST"
	}
	return from.Format(dayAndTime) + " to " + to.Format(layout)
}

// daysOf needs a timeline over the last barDays, and gives today a whole day's width.
func daysOf(view status.View, name string, timeline health.Timeline) days {
	period := view.LastDays(barDays)
	drawn := results.Period{From: period.From, To: period.From.AddDate(0, 0, barDays)}
	made := days{strip: stripOf(name, timeline, drawn, slotsOf(drawn))}
	made.Share, made.Seen = shareOf(view, timeline.Tally(period))
	return made
}

// shareOf rounds down. It says how much was seen, unless that is nearly all.
func shareOf(view status.View, tally health.Tally) (share, seen string) {
	short := func(ratio health.Ratio) string {
		return strings.TrimSuffix(ratio.Percent()[:len(ratio.Percent())-3], ".00") + "%"
	}
	availability := tally.Availability(view.History.Rules)
	if availability.Whole == 0 {
		return "–", "no data"
	}
	if !tally.Coverage().Reaches(0.0001) {
		seen = "<0.01% seen"
	} else if !tally.Coverage().Reaches(0.99) {
		seen = short(tally.Coverage()) + " seen"
	}
	return short(availability), seen
}

func canaryTable(view status.View) (output.Table, error) {
	const most = 20
	columns := slices.Concat(output.WordColumns("Check"), output.FigureColumns("Job", "Submitted"), output.WordColumns("State"))
	made := output.Table{Title: "Jobs", Columns: columns}
	jobs, err := view.Canaries()
	for _, job := range jobs[:min(len(jobs), most)] {
		state := "submitted"
		if word, isCurrent := view.WordOn(job); isCurrent {
			state = output.Describe(word)
		} else if !job.Accepted {
			state = "the submit is unconfirmed"
		}
		made.AddRow(job.Check, plaintext.Line(job.ID, 24), ago(job.Submitted, view.Now), fmt.Sprintf("%s (%s)", state, job.Origin))
	}
	if len(jobs) > most {
		made.Caption = "and " + plaintext.Plural(len(jobs)-most, "later job")
	}
	return made, err
}

func proberFacts(view status.View) (own output.Facts) {
	own.Add("Running", fmt.Sprintf("%s, on %s, for %s", version.String(), view.Plan.Config.Vantage, units.FormatWholeSeconds(view.Now.Sub(view.Started))))
	var load, controls, outputs []string
	for _, cluster := range view.Plan.Config.Clusters {
		if cluster.Batch != "" {
			load = append(load, fmt.Sprintf("%s: %.1f calls a minute, %d in all, with submits; queries alone are held to %d a minute", cluster.Name, view.CallRates[cluster.Name], view.ControllerCalls[cluster.Name], cluster.Budget))
		}
	}
	for _, control := range view.Controls {
		controls = append(controls, control.Target+": "+cmp.Or(string(control.Status), "not yet tried"))
	}
	for _, delivery := range view.Deliveries {
		outputs = append(outputs, fmt.Sprintf("%s: last delivered %s; %d waiting, %d dropped", delivery.Name, strings.Replace(ago(delivery.Last, view.Now), "never", "before this start, if ever", 1), delivery.Waiting, delivery.Dropped))
	}
	if len(view.Plan.Config.Outputs.Receivers) == 0 {
		outputs = append(outputs, "no alerts are configured")
	}
	own.Add("Controller", load...)
	own.Add("Controls", controls...)
	own.Add("Outputs", outputs...)
	return own
}

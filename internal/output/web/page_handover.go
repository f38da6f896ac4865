package web

import (
	"cmp"
	"io"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/probes"
	"hpcanary/results"
)

// handoverPage is what probe or status found, as one file that loads nothing and runs no script.
type handoverPage struct {
	output.Sheet
	// Site names the clusters that were tested.
	Site, Vantage, Version, Moment string
	Machines                       []machineCard
}

// WriteProbeHTML writes the page of a run. Its nodes and links are only as this run found them, so that no older pass shows.
func WriteProbeHTML(out io.Writer, sheet output.Sheet, plan *probes.Plan, checks []sweep.CheckOutcome) error {
	var names []string
	for _, check := range checks {
		names = append(names, check.Verdict.Check)
	}
	page := handoverPageOf(sheet, plan, names)
	for _, cluster := range plan.Config.Clusters {
		isOfOther := func(check sweep.CheckOutcome) bool { return check.Cluster != cluster }
		page.Machines = append(page.Machines, sweptCardOf(cluster, slices.DeleteFunc(slices.Clone(checks), isOfOther), time.Now()))
	}
	return render(out, "handover", page)
}

// WriteStatusHTML writes the page of the named checks of a view.
func WriteStatusHTML(out io.Writer, sheet output.Sheet, view status.View, names []string) error {
	page := handoverPageOf(sheet, view.Plan, names)
	if view.History.Store != nil {
		page.Machines = machineCardsOfChecks(view, names)
	}
	return render(out, "handover", page)
}

func handoverPageOf(sheet output.Sheet, plan *probes.Plan, checks []string) handoverPage {
	var clusters []string
	for _, name := range checks {
		if cluster := plan.Check(name).Cluster; cluster != nil && !slices.Contains(clusters, cluster.Name) {
			clusters = append(clusters, cluster.Name)
		}
	}
	return handoverPage{
		Sheet:   sheet,
		Site:    output.JoinNames(clusters),
		Vantage: plan.Config.Vantage,
		Version: version.String(),
		Moment:  output.FormatTime(sheet.When, sheet.When.Location(), time.DateTime+" MST"),
	}
}

// Badge is the verdict.
func (p handoverPage) Badge() badge { return badge{Class: string(p.Status), Word: p.Word} }

// machineCardsOfChecks shows the worst of all checks if all are named, and otherwise each named check apart.
func machineCardsOfChecks(view status.View, names []string) (cards []machineCard) {
	isLeftOut := func(check *probes.Check) bool { return !slices.Contains(names, check.Name) }
	if !slices.ContainsFunc(view.Plan.Checks, isLeftOut) {
		return machineCardsOf(view, "")
	}
	for _, name := range names {
		for _, card := range machineCardsOf(view, name) {
			if slices.Contains(card.Checks, name) {
				card.Counts += ", in " + name
				cards = append(cards, card)
			}
		}
	}
	return cards
}

// sweptCardOf takes the checks of one cluster. Each node has its worst result, as in the decision's count.
func sweptCardOf(cluster *config.Cluster, checks []sweep.CheckOutcome, now time.Time) machineCard {
	card := machineCard{Cluster: cluster.Name, IsOfOneRun: true}
	worst := map[string]results.Result{}
	groups := map[string]string{}
	for _, check := range checks {
		found := canary.Coverage{Visits: map[string]canary.NodeVisit{}}
		found.Note(check.Verdict, check.Targets)
		if len(found.Links) > 0 {
			card.Matrices = append(card.Matrices, linkMatrixOf(check.Verdict.Check, found.Links, now))
		}
		if !check.Swept {
			continue
		}
		for _, result := range results.InScope(results.ScopeNode, check.Targets) {
			group, _ := result.Notes.Get(results.NoteGroup)
			groups[result.Target] = cmp.Or(group, groups[result.Target])
			if result.Status.WorseThan(worst[result.Target].Status) {
				worst[result.Target] = result
			}
		}
	}
	var nodes []status.Node
	for name, result := range worst {
		visit := canary.NodeVisit{Tested: result.Start.Unix(), Status: result.Status, Reason: result.Reason}
		visit.Group = cmp.Or(cluster.GroupOf(name), groups[name])
		nodes = append(nodes, status.Node{Name: name, Check: result.Check, NodeVisit: visit})
	}
	slices.SortFunc(nodes, compareNodes)
	card.IsLarge = len(nodes) > 8*blockSize
	card.Blocks = blocksOf(nodes, now)
	return card
}

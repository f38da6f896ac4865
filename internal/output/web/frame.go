package web

import (
	"cmp"
	"io"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// frame is what surrounds every live page.
type frame struct {
	Site, Title, Notice string
	// Root is the relative link to the overview, so that links hold behind a proxy. It is empty on the public page.
	Root string
	// Section is the link of the menu that is marked as the current one, if any is.
	Section string
	Now     time.Time
	// RefreshSeconds is how often the page fetches itself again.
	RefreshSeconds int
	// IsStatic marks a page that is written to a file. It judges its own age by the reader's clock.
	IsStatic bool
	// GeneratedUntil is when the made-up history of the demo ends. It is empty for a real cluster.
	GeneratedUntil string
	// Status begins the title of the browser's tab, unless it is a pass.
	Status results.Status
}

func frameOf(view status.View, root, section, title string) frame {
	settings := view.Plan.Config.Outputs.Web
	return frame{
		Site:           siteName(view, settings.Title),
		Title:          title,
		Notice:         settings.Notice,
		Root:           root,
		Section:        section,
		Now:            view.Now,
		RefreshSeconds: 10,
		GeneratedUntil: generatedUntil(view),
		Status:         health.OverallUrgency(view.States),
	}
}

// AsOf is when the page was made.
func (f frame) AsOf() string {
	return output.FormatTime(f.Now, f.Now.Location(), "Mon 2 Jan 2006 15:04:05 MST")
}

func generatedUntil(view status.View) string {
	if view.Generated.IsZero() {
		return ""
	}
	return output.FormatTime(view.Generated, view.Now.Location(), "15:04 on 2 Jan")
}

// siteName is the configured title, or else the names of the clusters.
func siteName(view status.View, configured string) string {
	var clusters []string
	for _, cluster := range view.Plan.Config.Clusters {
		clusters = append(clusters, cluster.Name)
	}
	return cmp.Or(configured, output.JoinNames(clusters), "Services")
}

type problemPage struct {
	frame
	Problem string
}

// writeProblemPage says why a page cannot be shown.
func writeProblemPage(out io.Writer, view status.View, root string, problem error) error {
	page := problemPage{frame: frameOf(view, root, "", "Nothing to show"), Problem: problem.Error()}
	return render(out, "problem", page)
}

// badge shows a status as a word, and as the shape and the colour of its class.
type badge struct{ Class, Word string }

func badgeOf(finding results.Finding) badge {
	class := classOf(finding)
	return badge{Class: class, Word: class}
}

// classOf is a finding's status, or busy for a warning that needs nobody's attention.
func classOf(finding results.Finding) string {
	if health.Urgency(finding) != finding.Status {
		return "busy"
	}
	return string(finding.Status)
}

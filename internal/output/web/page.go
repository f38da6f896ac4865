package web

import (
	"io"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// frame is what surrounds every page.
type frame struct {
	Site, Title, Notice string
	// Root leads to the overview, so that links hold behind a proxy. It is empty in the public view.
	Root, Here string
	Now        time.Time
	// Every is the seconds between refreshes. A page that is Static tells its age by the clock.
	Every  int
	Static bool
	// Generated says up to when the history is made up, if any is.
	Generated string
	// Status heads the tab's title.
	Status results.Status
}

func frameOf(view status.View, root, here, title string) frame {
	web := view.Plan.Config.Outputs.Web
	made := frame{Site: siteName(view, web.Title), Title: title, Notice: web.Notice, Root: root, Here: here, Now: view.Now, Every: 10, Status: health.OverallUrgency(view.States)}
	if !view.Generated.IsZero() {
		made.Generated = output.FormatTime(view.Generated, view.Now.Location(), "15:04 on 2 Jan")
	}
	return made
}

func siteName(view status.View, title string) string {
	var names []string
	for _, cluster := range view.Plan.Config.Clusters {
		names = append(names, cluster.Name)
	}
	switch {
	case title != "":
		return title
	case names == nil:
		return "Services"
	}
	return output.ListOf(names)
}

type problemPage struct {
	frame
	Problem string
}

// WriteProblemPage says why a page cannot be shown.
func WriteProblemPage(out io.Writer, view status.View, root string, problem error) error {
	return render(out, "problem", problemPage{frameOf(view, root, "", "Nothing to show"), problem.Error()})
}

// badge is a status as a shape, a word and a colour.
type badge struct{ Class, Word string }

func badgeOf(finding results.Finding) badge {
	if health.Urgency(finding) != finding.Status {
		return badge{"busy", "busy"}
	}
	return badge{string(finding.Status), string(finding.Status)}
}

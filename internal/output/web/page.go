package web

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"net/url"
	"sync"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

var (
	//go:embed page/*.html
	pageFiles embed.FS
	//go:embed page/style.css
	pageStyle string
	//go:embed page/refresh.js
	pageScript string
)

// PagePolicy lets a page run its one script and fetch itself, and nothing else.
func PagePolicy() string { return pagePolicy() }

var pagePolicy = sync.OnceValue(func() string {
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'", hash(pageStyle), hash(pageScript))
})

// They are parsed on first use, since the agent is this binary too.
var pageTemplates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(pageStyle) }, "script": func() template.JS { return template.JS(pageScript) },
		"policy": PagePolicy, "path": url.PathEscape,
	}).ParseFS(pageFiles, "page/*.html"))
})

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

func render[T overview | checkPage | nodesPage | incidentsPage | incidentPage | publicPage | problemPage](out io.Writer, name string, page T) error {
	return pageTemplates().ExecuteTemplate(out, name+".html", page)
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

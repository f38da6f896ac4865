package web

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"net/url"
	"strings"
	"sync"
)

// The templates folder has a file for each page. The live pages, which the daemon serves, share live_frame.html, live_parts.html
// and live.css. The reports, which are single files, share report_parts.html and report.css. All share parts.html and base.css.
// handover.html is a single file too, but is made of the live pages' parts, and adds handover.css to their style.
var (
	//go:embed templates/*.html
	templateFiles embed.FS
	//go:embed templates/base.css
	baseCSS string
	//go:embed templates/live.css
	liveCSS string
	//go:embed templates/report.css
	reportCSS string
	//go:embed templates/handover.css
	handoverCSS string
	//go:embed templates/refresh.js
	liveScript string
)

func liveStyle() string   { return baseCSS + "\n" + liveCSS }
func reportStyle() string { return baseCSS + "\n" + reportCSS }

// livePolicy is the content security policy that lets a live page use its one style and script, fetch itself and send
// its filter to itself, and nothing else.
var livePolicy = sync.OnceValue(func() string {
	directives := []string{
		"default-src 'none'",
		"style-src " + hashSource(liveStyle()),
		"script-src " + hashSource(liveScript),
		"img-src data:",
		"connect-src 'self'",
		"base-uri 'none'",
		"form-action 'self'",
	}
	return strings.Join(directives, "; ")
})

// hashSource is how a policy names an inline style or script.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// templates parses them on first use, since the agent is this binary too, and should not pay for them.
var templates = sync.OnceValue(func() *template.Template {
	functions := template.FuncMap{
		"liveStyle":     func() template.CSS { return template.CSS(liveStyle()) },
		"reportStyle":   func() template.CSS { return template.CSS(reportStyle()) },
		"handoverStyle": func() template.CSS { return template.CSS(liveStyle() + "\n" + handoverCSS) },
		"liveScript":    func() template.JS { return template.JS(liveScript) },
		"livePolicy":    livePolicy,
		"words":         strings.Fields,
		"hasHyphen":     func(text string) bool { return strings.Index(text, "-") > 0 },
		"path":          url.PathEscape,
	}
	return template.Must(template.New("").Funcs(functions).ParseFS(templateFiles, "templates/*.html"))
})

// pageData is what a template is filled in from.
type pageData interface {
	overviewPage | checkPage | nodesPage | incidentsPage | incidentPage | publicPage | problemPage | targetPage |
		reportPage | trialPage | handoverPage | targetSheet
}

// render fills in templates/NAME.html.
func render[T pageData](out io.Writer, name string, page T) error {
	return templates().ExecuteTemplate(out, name+".html", page)
}

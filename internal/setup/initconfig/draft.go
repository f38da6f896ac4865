package initconfig

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"hpcanary/internal/lib/plaintext"
)

// field is one key with its value, which is already YAML.
type field struct{ key, value string }

// fields is a mapping. Its methods are the only way that text gets into a config, and they quote it.
type fields []field

var (
	plainScalar = regexp.MustCompile(`^(?:[\w/]|~/|--\w)[\w./@=+-]*$`)
	readsAsNull = regexp.MustCompile(`^(?i:null)$`)
)

func scalar(text string) string {
	if plainScalar.MatchString(text) && !readsAsNull.MatchString(text) {
		return text
	}
	return strconv.Quote(text) // YAML's double quotes take all of Go's escapes
}

// with adds a key, unless its value is empty.
func (f fields) with(key, value string) fields {
	if value == "" {
		return f
	}
	return f.withYAML(key, scalar(value))
}

// withLines is for text of our own, in a mapping that is written as a block.
func (f fields) withLines(key, text string) fields {
	if !strings.Contains(text, "\n") {
		return f.with(key, text)
	}
	return f.withYAML(key, "|\n  "+strings.ReplaceAll(text, "\n", "\n  "))
}

func (f fields) withList(key string, values ...string) fields {
	if len(values) == 0 {
		return f
	}
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = scalar(value)
	}
	return f.withYAML(key, "["+strings.Join(quoted, ", ")+"]")
}

func (f fields) withYAML(key, value string) fields {
	return append(f[:len(f):len(f)], field{key: key, value: value})
}

func (f fields) inline() string {
	pairs := make([]string, len(f))
	for i, field := range f {
		pairs[i] = field.key + ": " + field.value
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

// lines writes it as a block, with first before its first line and rest before the others.
func (f fields) lines(first, rest string) (lines []string) {
	for _, field := range f {
		for line := range strings.SplitSeq(field.key+": "+field.value, "\n") {
			lines = append(lines, first+line)
			first = rest
		}
	}
	return lines
}

// page is the text of a config.
type page struct{ strings.Builder }

func (p *page) line(depth int, text string) { fmt.Fprintln(p, strings.Repeat("  ", depth)+text) }

func (p *page) block(depth int, all fields) {
	for _, field := range all {
		p.line(depth, field.key+": "+field.value)
	}
}

// comment wraps cleaned text, in which nothing can end the comment.
func (p *page) comment(depth int, text string) {
	const width, longest = 100, 500
	line := "#"
	for word := range strings.FieldsSeq(plaintext.Line(text, longest)) {
		if line != "#" && 2*depth+len(line)+len(word) >= width {
			p.line(depth, line)
			line = "#"
		}
		line += " " + word
	}
	if line != "#" {
		p.line(depth, line)
	}
}

// draft is a config in the making.
type draft struct {
	heading, stateDir string
	name, about       string
	login, cluster    fields
	checks            []draftCheck
}

type draftCheck struct {
	name, about string
	keys        fields
	// steps are set for a journey, which is kept only if it passes.
	steps []fields
	// isGuess means that the cluster never said that it has what this tests, so a failure may only mean that it has not.
	// Any other check is kept even if it fails.
	isGuess bool
	// leftOut, if set, is why it is written only as a comment.
	leftOut string
}

func (d draft) text() string {
	var p page
	p.comment(0, d.heading)
	p.block(0, fields{}.with("state_dir", d.stateDir))
	p.line(0, "\nclusters:")
	p.comment(1, d.about)
	p.line(1, scalar(d.name)+":")
	p.line(2, "login:")
	p.block(3, d.login)
	p.block(2, d.cluster)
	p.line(0, "\nchecks:")
	for _, check := range d.checks {
		p.comment(1, check.about)
		prefix := ""
		if check.leftOut != "" {
			p.comment(1, "Left out: "+check.leftOut)
			prefix = "# "
		}
		for _, line := range check.lines() {
			p.line(1, prefix+line)
		}
	}
	return p.String()
}

func (c draftCheck) lines() []string {
	if c.steps == nil {
		return []string{scalar(c.name) + ": " + c.keys.inline()}
	}
	lines := append([]string{scalar(c.name) + ":"}, c.keys.lines("  ", "  ")...)
	lines = append(lines, "  steps:")
	for _, step := range c.steps {
		lines = append(lines, step.lines("    - ", "      ")...)
	}
	return lines
}

package batch

import (
	"regexp"
	"strconv"
	"strings"
)

// stanza is a job, queue, server, node or reservation in the long text form of PBS and Torque.
// PBS's JSON is not used: up to release 23.06 a job's own variables can make it invalid.
type stanza struct {
	name       string
	attributes []attribute
}

type attribute struct{ name, value string }

var (
	attributeLine = regexp.MustCompile(`^ *([\w.-]+) = ?(.*)$`)
	unwrap        = strings.NewReplacer("\r\n\t", "", "\n\t", "")
)

// readStanzas joins the values that were wrapped with a tab. It passes over a wrapper's banner.
func readStanzas(text, heading string) (stanzas []stanza) {
	var current stanza
	finish := func() {
		if current.name != "" && len(current.attributes) > 0 {
			stanzas = append(stanzas, current)
		}
	}
	for line := range strings.Lines(unwrap.Replace(text)) {
		line = strings.TrimRight(line, "\r\n")
		match := attributeLine.FindStringSubmatch(line)
		name, headed := strings.CutPrefix(line, heading)
		switch {
		case match != nil:
			current.attributes = append(current.attributes, attribute{match[1], match[2]})
		case headed && len(strings.Fields(name)) == 1 && line[0] != ' ':
			finish()
			current = stanza{name: strings.TrimSpace(name)}
		}
	}
	finish()
	return stanzas
}

func (s stanza) get(name string) string {
	for _, attribute := range s.attributes {
		if attribute.name == name {
			return strings.TrimSpace(attribute.value)
		}
	}
	return ""
}

func (s stanza) list(name string) []string {
	return strings.FieldsFunc(s.get(name), func(r rune) bool { return r == ',' || r == ' ' })
}

func (s stanza) holds(name string) bool { return strings.EqualFold(s.get(name), "true") }

// under lists the members of a family such as "Resource_List.", without that prefix.
func (s stanza) under(prefix string) (members []attribute) {
	for _, member := range s.attributes {
		if name, found := strings.CutPrefix(member.name, prefix); found {
			members = append(members, attribute{name, strings.TrimSpace(member.value)})
		}
	}
	return members
}

var pbsSize = regexp.MustCompile(`^(\d{1,18})([kmgtp]?)([bw]?)$`)

// pbsMebibytes reads a size such as 64mb or 2gw, and gives 0 for anything else.
func pbsMebibytes(text string) int {
	match := pbsSize.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return 0
	}
	bytes, _ := strconv.ParseFloat(match[1], 64)
	if match[2] != "" {
		bytes *= float64(int64(1024) << (10 * strings.Index("kmgtp", match[2])))
	}
	if match[3] == "w" {
		bytes *= 8
	}
	return int(min(bytes/(1<<20), 1<<31-1))
}

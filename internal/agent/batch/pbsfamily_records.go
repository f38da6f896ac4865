package batch

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// record is a job, queue, server, node or reservation in the long text form of PBS and Torque.
// PBS's JSON is not used, because up to release 23.06 a job's own variables can make it invalid.
type record struct {
	name       string
	attributes []attribute
}

type attribute struct{ name, value string }

var (
	attributeLine = regexp.MustCompile(`^ *([\w.-]+) = ?(.*)$`)
	// unwrap joins a long value, which the clients break with a newline and a tab.
	unwrap = strings.NewReplacer("\r\n\t", "", "\n\t", "")
)

// readRecords reads records that each start with the heading and a name. It passes over a wrapper's banner.
func readRecords(text, heading string) []record {
	var records []record
	var current record
	finish := func() {
		if current.name != "" && len(current.attributes) > 0 {
			records = append(records, current)
		}
	}
	for line := range strings.Lines(unwrap.Replace(text)) {
		line = strings.TrimRight(line, "\r\n")
		if match := attributeLine.FindStringSubmatch(line); match != nil {
			current.attributes = append(current.attributes, attribute{name: match[1], value: match[2]})
			continue
		}
		name, hasHeading := strings.CutPrefix(line, heading)
		isIndented := strings.HasPrefix(line, " ")
		if hasHeading && !isIndented && len(strings.Fields(name)) == 1 {
			finish()
			current = record{name: strings.TrimSpace(name)}
		}
	}
	finish()
	return records
}

// get gives "" for an attribute that the record lacks.
func (r record) get(name string) string {
	for _, attribute := range r.attributes {
		if attribute.name == name {
			return strings.TrimSpace(attribute.value)
		}
	}
	return ""
}

func (r record) list(name string) []string {
	return strings.FieldsFunc(r.get(name), func(letter rune) bool { return letter == ',' || letter == ' ' })
}

func (r record) number(name string) int { return leadingNumber(r.get(name)) }

func (r record) isTrue(name string) bool { return strings.EqualFold(r.get(name), "true") }

// withPrefix lists the attributes whose names start with a prefix such as "Resource_List.", without that prefix.
func (r record) withPrefix(prefix string) []attribute {
	var members []attribute
	for _, member := range r.attributes {
		if name, found := strings.CutPrefix(member.name, prefix); found {
			members = append(members, attribute{name: name, value: strings.TrimSpace(member.value)})
		}
	}
	return members
}

// pbsSize matches a number, a binary prefix, and b for bytes or w for words.
var pbsSize = regexp.MustCompile(`^(\d{1,18})([kmgtp]?)([bw]?)$`)

// pbsAmount reads a number, a time such as 1:00:00 in seconds, or a size such as 64mb or 2gw in bytes. It gives 0 for anything else.
func pbsAmount(text string) float64 {
	const bytesPerWord = 8
	match := pbsSize.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		fraction, _ := strconv.ParseFloat(text, 64)
		return cmp.Or(readClock(text).Seconds(), fraction)
	}
	amount, _ := strconv.ParseFloat(match[1], 64)
	if prefix := match[2]; prefix != "" {
		power := strings.Index("kmgtp", prefix) + 1
		amount *= float64(int64(1) << (10 * power))
	}
	if match[3] == "w" {
		amount *= bytesPerWord
	}
	return amount
}

// pbsMebibytes reads a size, and gives 0 for anything else.
func pbsMebibytes(text string) int {
	if !pbsSize.MatchString(strings.ToLower(text)) {
		return 0
	}
	return int(min(pbsAmount(text)/(1<<20), math.MaxInt32))
}

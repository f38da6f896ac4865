package yamlfile

import (
	"bytes"
	"regexp"
	"slices"
	"unicode/utf8"

	"hpcanary/internal/lib/plaintext"

	"go.yaml.in/yaml/v3"
)

var (
	lineEnd = regexp.MustCompile(`\r\n?`)
	// quotedOrSpace finds a no-break space, or else steps over a quoted value that may hold one on purpose.
	quotedOrSpace = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[\x{a0}\x{202f}]`)
)

// plain undoes what an editor or a web page does to a file, and keeps each line's number.
func plain(data []byte) []byte {
	data = lineEnd.ReplaceAll(plaintext.Decode(data), []byte("\n"))
	if !bytes.ContainsAny(data, "\u00a0\u202f") {
		return data
	}
	return quotedOrSpace.ReplaceAllFunc(data, func(found []byte) []byte {
		if found[0] == '"' || found[0] == '\'' {
			return found
		}
		return []byte(" ")
	})
}

var endsInDigit, startsWithDigit = regexp.MustCompile(`\d$`), regexp.MustCompile(`^\d`)

// withDecimalCommas returns a mapping's keys and values. It rejoins {at_least: 99,5 %}, which YAML cuts at the comma.
func withDecimalCommas(mapping *yaml.Node) (content []*yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if key, last := pair[0], len(content)-1; last > 0 && isNull(pair[1]) && pair[1].Value == "" && continues(content[last], key) {
			joined := *content[last]
			joined.Value = joined.Value + "," + key.Value
			joined.Tag = "!!str"
			content[last] = &joined
		} else {
			content = append(content, pair...)
		}
	}
	return content
}

// continues reports whether only a comma lies between two digits of unquoted text.
func continues(value, key *yaml.Node) bool {
	return value.Kind == yaml.ScalarNode && value.Style == 0 && key.Style == 0 && key.Line == value.Line &&
		key.Column == value.Column+utf8.RuneCountInString(value.Value)+1 && endsInDigit.MatchString(value.Value) && startsWithDigit.MatchString(key.Value)
}
